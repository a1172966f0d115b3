"""Keeping a run's folder in step with its study."""

import time
from collections import Counter
from collections.abc import Callable, Collection

from amc.errors import UserError
from amc.runs.claim import CHECKPOINTS
from amc.runs.tables import write_trials
from tune.experiment import Experiment
from tune.study import Study

_LEAST_INTERVAL, _LONGEST_INTERVAL = 1.0, 30.0
_TIME_SHARE = 0.05
"""Of the driver's time, at most, goes to rewriting the tables."""
_CLOCK_INTERVAL = 5.0
_BOOT_SECONDS = 15 * 60.0


class Ledger:
    def __init__(self, experiment: Experiment, began: float, check_claim: Callable[[], None]) -> None:
        self._experiment, self._check_claim = experiment, check_claim
        self.study = Study(experiment.folder)
        self.seconds_before: float = self.study.get("seconds") or 0.0
        """What earlier sittings took."""
        self._began = began
        self._due = 0.0
        self._published: object = None

    @property
    def seconds(self) -> float:
        return self.seconds_before + time.monotonic() - self._began

    def deadline(self, limit: float) -> float:
        """When to stop waiting for workers, by `time.monotonic`: at the `limit` of the whole search.

        A search that is continued with little time left still gives a new cluster's nodes the time to start.
        """
        return self._began + max(limit - self.seconds_before, min(limit, _BOOT_SECONDS))

    def refund(self, seconds: float) -> None:
        """Leave that much of this sitting out of the search's time."""
        self._began += seconds

    def publish(self, running: Collection[int] = (), *, when_due: bool = False) -> None:
        """Commit the study, and only then rewrite the tables and delete checkpoints that it no longer needs."""
        started = time.monotonic()
        if when_due and started < self._due:
            return
        if not when_due or self.seconds - (self.study.get("seconds") or 0) > _CLOCK_INTERVAL:
            self.study.set("seconds", self.seconds)
        self._check_claim()
        self.study.commit()
        table = self.study.table(running)
        if table != self._published:
            write_trials(self._experiment.folder, table)
            self._published = table
            self._delete_spare_checkpoints()
        # A write that waited out an outage says nothing of what the next will cost.
        interval = min(_LONGEST_INTERVAL, (time.monotonic() - started) / _TIME_SHARE)
        self._due = time.monotonic() + max(_LEAST_INTERVAL, interval)

    def no_winner(self) -> UserError:
        causes = Counter(record.error for record in self.study.records if record.error).most_common(1)
        cause = f" {causes[0][1]} failed with: {causes[0][0]}" if causes else ""
        within = "" if all(record.eligible for record in self.study.records) else " within the constraints"
        return UserError(f"No trial{within} was completed.{cause} See {self._experiment.folder / 'trials.parquet'}.")

    def _delete_spare_checkpoints(self) -> None:
        experiment, study = self._experiment, self.study
        needed = experiment.strategy.worth_keeping(study) + [study.records[n] for n in study.unfinished()]
        folder = experiment.folder / CHECKPOINTS
        for name in set(folder.names()) - {experiment.checkpoint(record).name for record in needed}:
            if name.startswith("trial-") and name.endswith(".safetensors"):
                folder.delete(name)
