"""When a search stops: at its time, at a signal, or at an error."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ray.tune import Stopper

from amc.system.hangs import Stopwatch
from amc.system.signals import STOP_SECONDS
from tune.execution.pool import Pool
from tune.execution.writer import RunWriter

_GRACE_SECONDS = 5.0
"""A trial under the clock aims to end with the time. One that is a moment late must not be lost for that."""
_KILL_SECONDS = 2.0
"""For Tune to see that the trials which did not stop have been killed."""


class Unsaved:
    """Tune pickles what it is given into snapshots. They are never read, since two records disagree after a crash."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class SearchStopper(Unsaved, Stopper):
    def __init__(self, writer: RunWriter, pool: Pool, kill_trial: Callable[[str], None]) -> None:
        self._workload, self._writer, self._pool, self._kill_trial = writer.workload, writer, pool, kill_trial
        self.stopping: Stopwatch | None = None
        self.problem: BaseException | None = None
        """Why the search cannot go on to a winner."""

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        if not self.stopping and (self.problem or self._time_is_up()):
            self.stopping = Stopwatch()
            self._pool.stop()
        seconds = self.stopping.read() if self.stopping else 0
        with self.guard():
            silent = self._pool.oversee(STOP_SECONDS if self.stopping else math.inf)
            for key in silent + (self._pool.abandon() if seconds > STOP_SECONDS else []):
                self._kill_trial(key)
        return seconds > STOP_SECONDS + _KILL_SECONDS

    def _time_is_up(self) -> bool:
        """However short the time, a search ends with a finished winner."""
        study, busy = self._writer.study, any(member.trials for member in self._pool.ready)
        clocked = busy and any(study.records[number].spec.allowance for number in study.unfinished())
        return bool(study.leaders) and self.seconds_left() <= -_GRACE_SECONDS * clocked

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
