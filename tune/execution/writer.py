"""Keeping a run's folder in step with its study."""

import io
import time
from collections import Counter
from collections.abc import Callable, Collection

import pyarrow as pa
import pyarrow.parquet

from amc.errors import DamagedError, StorageError, UserError
from amc.runs.lock import CHECKPOINTS
from amc.runs.tables import write_trials
from amc.storage import Folder
from amc.system.hangs import excused
from tune.execution.workload import Workload
from tune.study.journal import JOURNAL
from tune.study.records import Record
from tune.study.study import Study

_LEAST_INTERVAL, _LONGEST_INTERVAL = 1.0, 30.0
_TIME_SHARE = 0.05
"""Of the driver's time, at most, goes to rewriting the tables."""
_CLOCK_INTERVAL = 5.0
_BOOT_SECONDS = 15 * 60.0


class RunWriter:
    def __init__(self, workload: Workload, began: float, check_claim: Callable[[], None]) -> None:
        self.workload, self._check_claim = workload, check_claim
        self.study = Study(workload.folder)
        self._check_nothing_is_lost()
        self.seconds_before: float = self.study.get("seconds") or 0.0
        """What the search took before this start."""
        self._began = began
        self._due = 0.0
        self._published: object = None

    @property
    def seconds(self) -> float:
        return self.seconds_before + time.monotonic() - self._began

    def deadline(self) -> float:
        """When to stop waiting for workers, by `time.monotonic`: at the limit of the whole search.

        A search that is continued with little time left still gives a new cluster's nodes the time to start.
        """
        limit = self.workload.seconds
        return self._began + max(limit - self.seconds_before, min(limit, _BOOT_SECONDS))

    def origin(self, number: int) -> tuple[Folder, Record]:
        """The run that a trial belongs to, and the trial as that run numbers it."""
        return self.workload.folder, self.study.records[number]

    def refund(self, seconds: float) -> None:
        """Leave that much of the wait out of the search's time."""
        self._began += seconds

    @excused()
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
            write_trials(self.workload.folder, table)
            self._published = table
            self._delete_spare_checkpoints()
        # A write that waited out an outage says nothing of what the next will cost.
        interval = min(_LONGEST_INTERVAL, (time.monotonic() - started) / _TIME_SHARE)
        self._due = time.monotonic() + max(_LEAST_INTERVAL, interval)

    def publish_last(self, problem: BaseException | None) -> None:
        """Then raise what ended the search, if anything did."""
        try:
            self.publish()
        except StorageError:
            if problem is None:
                raise
        if problem:
            raise problem

    def no_winner(self) -> UserError:
        causes = Counter(record.error for record in self.study.records if record.error).most_common(1)
        cause = f" {causes[0][1]} failed with: {causes[0][0]}" if causes else ""
        within = "" if all(record.eligible for record in self.study.records) else " within the constraints"
        return UserError(f"No trial{within} was completed.{cause} See {self.workload.folder / 'trials.parquet'}.")

    def _check_nothing_is_lost(self) -> None:
        """A journal that has lost its end looks like an earlier one. But the table is never ahead of it."""
        folder, name = self.workload.folder, "trials.parquet"
        try:
            listed = pa.parquet.ParquetFile(io.BytesIO(folder.read(name))).read(["status"])["status"].to_pylist()
        except OSError, pa.ArrowException:  # It is written anew.
            return
        ended = sum(status not in ("running", "interrupted") for status in listed)
        if (known := len(self.study.records) - len(self.study.unfinished())) < ended:
            raise DamagedError(
                f"{folder / JOURNAL} is damaged: it has {known} of the {ended} finished trials that {name} lists. "
                f"Restore it, or delete {name} to continue with those."
            )

    def _delete_spare_checkpoints(self) -> None:
        study = self.study
        needed = self.workload.strategy.worth_keeping(study) + [study.records[n] for n in study.unfinished()]
        folder = self.workload.folder / CHECKPOINTS
        for name in set(folder.names()) - {record.checkpoint for record in needed}:
            if name.startswith("trial-") and name.endswith(".safetensors"):
                folder.delete(name)
