"""Which worker trains which trial, and where a trial goes when its worker is lost."""

import math
from collections.abc import Callable
from dataclasses import replace

from amc.system.console import note
from amc.system.hangs import Stopwatch
from amc.training.report import Outcome
from amc.workers.retries import Retries
from tune.execution.pool import Member, Pool
from tune.execution.workload import Workload
from tune.study.records import Record
from tune.study.study import Study


class Dispatcher:
    """A key is Tune's id for one attempt at a trial.

    Nothing tells which of a process's trials brought it down, so each of them runs alone for a while.
    """

    def __init__(self, workload: Workload, study: Study, pool: Pool) -> None:
        self._workload, self._study, self._pool = workload, study, pool
        self._waiting = study.unfinished()
        self.active: dict[str, tuple[int, Member]] = {}
        self._retries: dict[int, Retries] = {}
        self._accompanied: set[str] = set()
        self._uncapturable: dict[str, str] = {}
        """The models that spoiled a process, each with the cause."""

    @property
    def running(self) -> set[int]:
        return {number for number, _ in self.active.values()}

    @property
    def unfinished(self) -> int:
        return len(self.active) + len(self._waiting)

    def start(
        self, key: str, new: float, propose: Callable[[Member, int], int | None], seconds_left: float = math.inf
    ) -> tuple[Record, Member] | None:
        """A waiting trial, or else one of up to `new` that `propose` can add, if a worker has room for it."""
        self._pool.tend(self.unfinished + new)
        suspects = self._suspects()
        alone = self._pool.vacancy(empty=True) if suspects else None
        if not (member := alone or self._pool.vacancy()):
            return None
        number = suspects[0] if alone else next((n for n in self._waiting if n not in suspects), None)
        if number is not None:
            self._workload.checkpoint(self._study.records[number]).vetted()
            self._waiting.remove(number)
        elif (number := propose(member, self._pool.slots)) is None:
            return None
        record, self.active[key] = self._workload.bound(self._study.records[number]), (number, member)
        member.trials[key] = Stopwatch()
        member.closed = bool(alone)
        if len(member.trials) > 1:
            self._accompanied |= member.trials.keys()
        spec = self._retries.setdefault(number, Retries(epochs=len(record.history))).applied(record.spec)
        if cause := self._uncapturable.get(spec.model):
            spec = spec.limited("eager", cause)
        if spec.allowance and self._study.leaders:  # A trial that was stopped on its way has lost some of its time.
            spec = replace(spec, allowance=replace(spec.allowance, within=max(0, seconds_left)))
        member.actor.start.remote(key, spec, self._workload.checkpoint(record))
        return record, member

    def reached(self, key: str, epoch: int) -> None:
        """A suspect that is cleared makes way for the next, or else its worker takes other trials again."""
        number, member = self.active[key]
        member.trials[key].reset()
        self._retries[number].reached(epoch)
        if member.closed and not self._retries[number].suspect:
            if self._suspects() and member.capacity and member.capacity.lanes > 1:
                member.actor.stop.remote(key)
            else:
                member.closed = False

    def release(
        self, key: str, outcome: Outcome | None, cause: str | None, *, stopping: bool
    ) -> tuple[Outcome, str | None]:
        """Returns how the trial has ended. If that is `lost` or `interrupted`, it waits to continue.

        Without an `outcome`, it was the trial's own process that died, and not its worker.
        """
        number, member = self.active.pop(key)
        record, made_way = self._study.records[number], member.closed and not self._retries[number].suspect
        if outcome is None and self._retries[number].excuses_client():
            outcome, cause = "lost", "It was Tune's process for the trial, which trains nothing."
        elif outcome == "lost" or outcome is None:
            member.spent |= outcome == "lost"
            alone = key not in self._accompanied and not stopping  # Whoever stops the search may have ended it.
            report = self._retries[number].after_loss(cause or member.cause, alone=alone)
            outcome, cause = report.outcome, report.error
        elif outcome == "interrupted" and not (stopping or made_way):  # The worker stopped by itself.
            if not member.spent:
                note("A failed capture has spoiled a GPU's process. Its trials move to a new process.")
            member.spent = True
            if record.step_mode == "eager" and record.step_fallback:
                self._uncapturable[record.spec.model] = record.step_fallback
        if outcome == "lost" and not stopping:
            note(f"Trial {number} lost its process, and continues from its checkpoint. {cause}")
        if outcome in ("lost", "interrupted"):
            self._waiting.append(number)
        else:
            del self._retries[number]
        self._accompanied.discard(key)
        self._pool.free(member, key)
        return outcome, cause

    def _suspects(self) -> list[int]:
        return [number for number in self._waiting if number in self._retries and self._retries[number].suspect]
