"""Where trainings leave their latest reports, and find their orders. It serves threads, and as an actor processes."""

import threading
from typing import Any, Literal

from amc.training.report import Report

Order = Literal["stop", "drop"]
"""`stop` ends a training at a checkpoint, `drop` without one."""

_NO_NEWS = Report(outcome="running")


class Mailbox:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._latest: dict[str, Report] = {}
        self._orders: dict[str, Order] = {}
        self._members: dict[str, list[Any]] = {}

    def post(self, key: str, report: Report) -> Order | None:
        """Of a team's workers, the first to fail gives the cause. The others only find it gone."""
        with self._changed:
            if self._latest.get(key, _NO_NEWS).outcome in ("running", "lost"):
                self._latest[key] = report
                self._changed.notify_all()
            return self._orders.get(key)

    def order(self, key: str, order: Order) -> None:
        self._orders[key] = order

    def collect(self, key: str, epochs_seen: int, timeout: float) -> Report:
        """The latest report, once the training has ended or is past `epochs_seen`, or else after `timeout`."""

        def news() -> bool:
            report = self._latest.get(key, _NO_NEWS)
            return report.outcome != "running" or len(report.history) > epochs_seen

        with self._changed:
            self._changed.wait_for(news, timeout)
            return self._latest.get(key, _NO_NEWS)

    def enlist(self, key: str, actor: Any) -> None:
        self._members.setdefault(key, []).append(actor)

    def enlisted(self, key: str) -> list[Any]:
        """The workers of a team that have started since the last call."""
        return self._members.pop(key, [])

    def forget(self, key: str) -> None:
        self._latest.pop(key, None)
