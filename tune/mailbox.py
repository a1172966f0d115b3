"""Where an engine leaves each trial's latest report for the trial to collect."""

import threading
from dataclasses import replace

from amc.training.job import Report


class Mailbox:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._latest: dict[str, Report] = {}

    def open(self, key: str) -> None:
        with self._changed:
            self._latest[key] = Report(outcome="running")

    def close(self, key: str) -> None:
        with self._changed:
            self._latest.pop(key, None)
            self._changed.notify_all()

    def post(self, key: str, report: Report) -> None:
        with self._changed:
            if key in self._latest:
                self._latest[key] = report
                self._changed.notify_all()

    def post_to_all(self, report: Report) -> None:
        """To those that have not ended."""
        with self._changed:
            for key, latest in self._latest.items():
                if latest.outcome == "running":
                    self.post(key, report)

    def collect(self, key: str, epochs_seen: int) -> Report:
        """Wait until the trial has ended or has evaluations beyond `epochs_seen`."""
        with self._changed:
            while report := self._latest.get(key):
                if report.outcome != "running" or len(report.evaluations) > epochs_seen:
                    return replace(report, evaluations=report.evaluations[epochs_seen:])
                self._changed.wait()
        return Report(outcome="interrupted")
