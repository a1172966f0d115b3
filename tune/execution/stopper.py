"""When a search stops: at its time, at a signal, or at an error."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ray.tune import Stopper

from tune.execution.pool import Pool
from tune.execution.writer import RunWriter

_STOP_SECONDS = 10.0
"""For the trials to reach a checkpoint."""


class Unsaved:
    """Tune pickles what it is given into snapshots. They are never read, since two records disagree after a crash."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class SearchStopper(Unsaved, Stopper):
    def __init__(self, writer: RunWriter, pool: Pool) -> None:
        self._workload, self._writer, self._pool = writer.workload, writer, pool
        self.stopped_at: float | None = None
        self.problem: BaseException | None = None
        """Why the search cannot go on to a winner."""

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        # However short the time, a search ends with a finished winner.
        if self.stopped_at is None and (self.problem or (self.seconds_left() <= 0 and self._writer.study.leaders)):
            self.stopped_at = time.monotonic()
            self._pool.stop()
        return self.stopped_at is not None and time.monotonic() - self.stopped_at > _STOP_SECONDS

    def seconds_left(self) -> float:
        """For training: what remains of the time, less the winner's test and results."""
        left, capacity = self._workload.seconds - self._writer.seconds, self._pool.capacity
        if left == math.inf or not capacity:
            return left
        return left - self._workload.strategy.closing_seconds(self._writer.study, capacity)

    def abort(self, problem: BaseException) -> None:
        """Safe in a signal handler: Tune's next step does the stopping."""
        self.problem = self.problem or problem

    @contextmanager
    def guard(self) -> Iterator[None]:
        """An error within it stops the search in good order, and is raised once Tune has returned."""
        try:
            yield
        except Exception as error:
            self.abort(error)
