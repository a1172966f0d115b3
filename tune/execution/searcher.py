"""Ray Tune's `Searcher`: it suggests the strategy's trials, and tells the study what became of them."""

import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import fields, replace
from typing import Any

from ray.tune.search import Searcher

from amc.errors import StorageError
from amc.models.own import is_own
from amc.runs.tables import Status
from amc.system.console import notices
from amc.system.hangs import Patience, guard, is_hang
from amc.training.report import Evaluation
from tune.execution.dispatch import Dispatcher
from tune.execution.pool import Member
from tune.execution.stopper import SearchStopper, Unsaved
from tune.execution.trainable import WORKER
from tune.execution.writer import RunWriter
from tune.spaces.cost import latency_ms
from tune.strategies.base import Situation

_MAX_FAILURES = 8
"""The search stops when this many trials fail and no other has got through an epoch."""


def evaluation_in(result: dict[str, Any]) -> Evaluation:
    return Evaluation(**{each.name: result[each.name] for each in fields(Evaluation)})


class StudySearcher(Unsaved, Searcher):
    def __init__(self, writer: RunWriter, trials: Dispatcher, stopper: SearchStopper, idle: Callable[[], None]) -> None:
        """It calls `idle` while it keeps Tune waiting."""
        super().__init__(metric="val_accuracy", mode="max")
        self._workload, self._writer, self._study = writer.workload, writer, writer.study
        self._trials, self._stopper, self._idle = trials, stopper, idle
        self._notice, self._failures = notices(), 0
        self._exhausted = self._last_refused = self._has_hung = False

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        while not self._stopper.stopping and (self._trials.unfinished or self._new_trials()):
            with self._stopper.guard():
                if not self._stopper.problem and (config := self._start(trial_id)):
                    return config
            if self._trials.running:
                return None
            time.sleep(0.02)  # With nothing running, Tune itself would ask only once a second.
            self._idle()
        return str(Searcher.FINISHED)

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        with self._stopper.guard():
            number = self._trials.active[trial_id][0]
            if result["progress/parameters"] is not None:
                progress = {key.removeprefix("progress/"): result[key] for key in result if key.startswith("progress/")}
                self._study.note_progress(number, progress)
                self._notice(progress.get("step_fallback"))
            if result["epoch"]:
                self._study.evaluate(number, evaluation_in(result))
                self._trials.reached(trial_id, result["epoch"])

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        """Without a result, the trial's own process has died. With one that is running, the scheduler stopped it."""
        if result:
            self.on_trial_result(trial_id, result)
        with self._stopper.guard():
            number, member = self._trials.active[trial_id]
            ending = (result["outcome"], result["error"]) if result else (None, None)
            outcome, cause = self._trials.release(trial_id, *ending, stopping=bool(self._stopper.stopping))
            if outcome == "halted":
                raise StorageError(cause)
            if outcome != "lost" and outcome != "interrupted":
                self._finish(number, "pruned" if outcome == "running" else outcome, member, cause)

    def save(self, checkpoint_path: str) -> None:
        raise NotImplementedError  # which is how a searcher tells Tune that it has no state to save

    def _start(self, trial_id: str) -> dict[str, Any] | None:
        # Until the strategy gives a trial again, new workers would only keep idle nodes from being released.
        new = min(self._new_trials(), 1 if self._last_refused else math.inf)
        if not (started := self._trials.start(trial_id, new, self._propose, self._stopper.seconds_left())):
            return None
        record, member = started
        return record.spec.config | {"model": record.spec.model, "trial": record.trial, WORKER: member.name}

    def _propose(self, member: Member, slots: int) -> int | None:
        study, strategy = self._study, self._workload.strategy
        if not (self._new_trials() and member.capacity):
            return None
        situation = Situation(
            capacity=member.capacity,
            slots=slots,
            seconds=self._workload.seconds,
            seconds_left=self._stopper.seconds_left(),
            trials_left=self._new_trials(),
            winner_in_sight=bool(study.leaders) or any(study.records[n].eligible for n in self._trials.running),
            notify=self._notice,
        )
        # Networks are costed in this process. One that hangs gets no cost, and is left to its trial.
        with guard(Patience.within(situation.seconds)) if any(map(is_own, strategy.spaces)) else nullcontext():
            record = strategy.propose(study, situation)
            self._exhausted = self._last_refused = record is None
            if record is None:
                return None
            if space := strategy.spaces.get(record.spec.model):
                record = replace(record, latency_ms=latency_ms(space.shape(record.spec.config)))
        return study.add(record, space).trial

    def _finish(self, number: int, status: Status, member: Member, cause: str | None) -> None:
        if status == "pruned" and (history := self._study.records[number].history):  # Its worker has run on meanwhile.
            self._study.note_progress(number, {"frames": history[-1].frames})
        node = member.capacity and member.capacity.node
        self._study.finish(number, status, ended=self._writer.seconds, node=node, error=cause)
        self._exhausted = False  # Its result may make another trial worth starting.
        self._failures += status == "failed"
        self._has_hung |= is_hang(cause)
        if self._failures >= _MAX_FAILURES and not any(r.history and not r.error for r in self._study.records):
            raise self._writer.no_winner()

    def _new_trials(self) -> float:
        # A search with no winner yet goes on past its time, but not to wait out one hang after another.
        over = self._exhausted or (self._has_hung and self._stopper.seconds_left() <= 0)
        return 0 if over else max(0, self._workload.trials - len(self._study.records))
