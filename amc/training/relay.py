"""The actor through which the workers of a training and their caller talk. It imports no torch."""

from typing import Literal

from amc.training.job import Report

Order = Literal["continue", "stop", "drop"]
"""`stop` ends a training at a checkpoint, `drop` without one."""


class Relay:
    def __init__(self) -> None:
        self._report = Report(outcome="running")
        self._order: Order = "continue"

    def post(self, report: Report) -> Order:
        """For the workers. The first to fail gives the cause; the others only find it gone."""
        if self._report.outcome in ("running", "lost"):
            self._report = report
        return self._order

    def direct(self, order: Order) -> Report:
        """For the caller."""
        self._order = order
        return self._report
