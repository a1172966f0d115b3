"""The decisions of a running search: what starts, what stops, and when all of it does."""

import math
import pickle
import time
from collections import Counter, deque
from typing import Any

from amc.console import Notices, note
from amc.errors import StorageError
from amc.runs.tables import Status
from amc.training.job import Report
from tune.budget import Capacity
from tune.experiment import Experiment, Limits
from tune.ledger import Ledger
from tune.pool import Member, Pool
from tune.strategy import Situation
from tune.view import View

_MAX_LOSSES = 3
"""A trial fails when its process dies this often, with no other trial in it and without getting any further."""
_MAX_FAILURES = 8
"""The search stops when this many trials fail and no other has got through an epoch."""
_STOP_SECONDS = 10.0


class Coordinator:
    def __init__(self, experiment: Experiment, limits: Limits, ledger: Ledger, pool: Pool, view: View) -> None:
        self._experiment, self._limits, self._ledger, self._pool, self._view = (
            experiment,
            limits,
            ledger,
            pool,
            view,
        )
        self._study = ledger.study
        self._queue = deque(self._study.unfinished())
        self._active: dict[str, tuple[int, Member]] = {}
        self._losses: Counter[int] = Counter()
        self._suspects: set[int] = set()
        """Trials whose process died. Each runs alone until it ends another epoch."""
        self._accompanied: set[str] = set()
        self._eager: dict[int | str, str] = {}
        """The trials and the models that must take eager steps, with the cause."""
        self._notice = Notices()
        self._failures = 0
        self._exhausted = self._last_refused = False
        self._stopped_at: float | None = None
        self._capacity: Capacity | None = None
        self.problem: BaseException | None = None
        """Why the search cannot go on to a winner."""

    @property
    def done(self) -> bool:
        """Whether nothing more will start."""
        return self._stopped_at is not None or not (self._active or self._queue or self._new_trials())

    @property
    def idle(self) -> bool:
        return not self._active

    @property
    def overdue(self) -> bool:
        """Whether the trials have had their time to reach a checkpoint."""
        return self._stopped_at is not None and time.monotonic() - self._stopped_at > _STOP_SECONDS

    def abort(self, problem: BaseException) -> None:
        """Safe in a signal handler: the next `tick` does the stopping."""
        self.problem = self.problem or problem

    def tick(self) -> None:
        if self._stopped_at is None:
            # However short the time, a search ends with a finished winner.
            if self.problem or (self._seconds_left() <= 0 and self._study.leaders()):
                self._stopped_at = time.monotonic()
                self._pool.stop()
            else:
                # Until the strategy gives a trial again, new engines would only keep idle nodes from being released.
                new = min(self._new_trials(), 1 if self._last_refused else math.inf)
                self._pool.tend(len(self._active) + len(self._queue) + new)
        running = {number for number, _ in self._active.values()}
        self._view.update(running, self._ledger.seconds)
        if not isinstance(self.problem, StorageError):
            self._ledger.publish(running, when_due=True)

    def start(self, key: str) -> dict[str, Any] | None:
        """The config of Tune's next trial, if one can start now."""
        suspect = next((n for n in self._queue if n in self._suspects), None)
        member = self._pool.vacancy(empty=True) if suspect is not None else None
        if not member:
            member, suspect = self._pool.vacancy(), None
        if self._stopped_at is not None or self.problem or not (member and member.capacity):
            return None
        self._capacity = member.capacity
        number = suspect if suspect is not None else next((n for n in self._queue if n not in self._suspects), None)
        if number is not None:
            self._queue.remove(number)
        elif (number := self._propose(member.capacity)) is None:
            return None
        record = self._study.records[number]
        member.trials.add(key)
        self._active[key] = number, member
        member.closed = suspect is not None
        if len(member.trials) > 1:
            self._accompanied |= member.trials
        job = self._experiment.job(record)
        if cause := self._eager.get(number) or self._eager.get(record.model):
            job = job.limited("eager", cause)
        work = job, self._experiment.checkpoint(record)
        return {"engine": member.name, "key": key, "work": pickle.dumps(work)}

    def receive(self, key: str, report: Report) -> bool:
        """Record a trial's report. Returns whether the trial goes on."""
        number, member = self._active[key]
        before = len(self._study.records[number].history)
        self._study.note_progress(number, report)
        self._notice(report.step_fallback)
        for evaluation in report.evaluations:
            if evaluation.epoch > before and number in self._suspects:
                self._clear(key)
            self._study.evaluate(number, evaluation)
            record = self._study.records[number]
            if evaluation.epoch == len(record.history) and self._experiment.strategy.prunes(self._study, record):
                self._finish(key, "pruned")
                return False
        match report.outcome:
            case "running":
                return True
            case "complete" | "failed":
                self._finish(key, report.outcome, report.error)
            case "lost":
                self._pool.remove(member)
                self.lose(key, report.error)
            case "halted":
                self.abort(StorageError(report.error))
                self._release(key)
            case "interrupted":
                if self._stopped_at is None and not member.closed:
                    self._notice("A failed capture has spoiled a GPU's process. Its trials move to a new process.")
                    member.spent = True
                    if report.step_mode == "eager" and report.step_fallback:
                        self._eager[self._study.records[number].model] = report.step_fallback
                self._queue.append(self._release(key))
        return False

    def lose(self, key: str, cause: str | None = None) -> None:
        """A process of this trial died. It continues elsewhere, from its checkpoint."""
        if key not in self._active:
            return
        number, cause = self._active[key][0], cause or "It most likely ran out of memory."
        self._suspects.add(number)
        self._losses[number] += key not in self._accompanied
        if self._losses[number] >= _MAX_LOSSES:
            self._finish(key, "failed", f"Its process died {_MAX_LOSSES} times. {cause}")
            return
        if self._losses[number] == _MAX_LOSSES - 1:
            self._eager[number] = "A trial takes eager steps, since its process died twice."
        self._queue.append(self._release(key))
        if self._stopped_at is None:
            note(f"Trial {number} lost its process, and continues from its checkpoint. {cause}")

    def _clear(self, key: str) -> None:
        """It makes way for the next suspect, or else its engine takes other trials again."""
        number, member = self._active[key]
        self._suspects.remove(number)
        self._losses.pop(number)
        if self._suspects.intersection(self._queue) and member.capacity and member.capacity.lanes > 1:
            member.actor.stop.remote(key)
        else:
            member.closed = False

    def _finish(self, key: str, status: Status, error: str | None = None) -> None:
        capacity = self._active[key][1].capacity
        number = self._release(key)
        self._study.finish(number, status, ended=self._ledger.seconds, node=capacity and capacity.node, error=error)
        self._view.finished(self._study.records[number])
        self._exhausted = False  # Its result may make another trial worth starting.
        self._failures += status == "failed"
        if self._failures >= _MAX_FAILURES and not any(r.history and not r.error for r in self._study.records):
            self.abort(self._ledger.no_winner())

    def _release(self, key: str) -> int:
        number, member = self._active.pop(key)
        member.trials.discard(key)
        member.actor.drop.remote(key)
        member.closed = False
        self._accompanied.discard(key)
        if member.spent and not member.trials:
            self._pool.remove(member)
        return number

    def _new_trials(self) -> float:
        return 0 if self._exhausted else max(0, self._limits.trials - len(self._study.records))

    def _seconds_left(self) -> float:
        """For training: what remains of the time, less the winner's test and results."""
        left = self._limits.seconds - self._ledger.seconds
        if left == math.inf or not self._capacity:
            return left
        return left - self._experiment.strategy.closing_seconds(self._study, self._capacity)

    def _propose(self, capacity: Capacity) -> int | None:
        if not self._new_trials():
            return None
        running = (self._study.records[number] for number, _ in self._active.values())
        situation = Situation(
            capacity=capacity,
            slots=self._pool.slots,
            seconds=self._limits.seconds,
            seconds_left=self._seconds_left(),
            trials_left=self._new_trials(),
            winner_in_sight=bool(self._study.leaders()) or any(record.eligible for record in running),
        )
        number = self._experiment.strategy.propose(self._study, situation)
        self._exhausted = self._last_refused = number is None
        return number
