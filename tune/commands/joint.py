"""Several runs as one run of Tune, so that their trials share the workers. Each keeps its own study and folder.

Tune numbers the trials of all of them in one sequence, which is stored nowhere.
"""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from amc.errors import UserError
from amc.runs.tables import Status
from amc.storage import Folder
from amc.training.report import Evaluation
from amc.training.spec import TrainingSpec
from tune.execution.workload import Workload
from tune.execution.writer import RunWriter
from tune.spaces.space import Space
from tune.strategies.base import Situation, Strategy
from tune.strategies.pruning import Pruner
from tune.study.records import Record
from tune.study.study import Study


@dataclass(frozen=True, kw_only=True)
class _Entry(Record):
    run: RunWriter
    number: int
    """In that run."""

    @classmethod
    def of(cls, run: RunWriter, record: Record, trial: int) -> _Entry:
        return cls(**vars(replace(record, trial=trial)), run=run, number=record.trial)

    @property
    def own(self) -> Record:
        return self.run.study.records[self.number]


class _Studies(Study):
    records: list[Any]

    def __init__(self, runs: Sequence[RunWriter]) -> None:
        self.records = []
        for run in runs:
            self.records += [_Entry.of(run, record, len(self.records) + record.trial) for record in run.study.records]
        self._rank()

    def add(self, record: Any, space: Space | None) -> Record:
        self.records.append(_Entry.of(record.run, record.run.study.add(record, space), len(self.records)))
        return self.records[-1]

    def evaluate(self, number: int, evaluation: Evaluation) -> None:
        (entry := self.records[number]).run.study.evaluate(entry.number, evaluation)
        self._refreshed(entry)

    def note_progress(self, number: int, progress: dict[str, Any]) -> None:
        (entry := self.records[number]).run.study.note_progress(entry.number, progress)
        self._refreshed(entry)

    def finish(self, number: int, status: Status, **details: Any) -> None:
        entry = self.records[number]
        entry.run.study.finish(entry.number, status, **details | {"ended": entry.run.seconds})
        self._refreshed(entry)
        self._rank()

    def _refreshed(self, entry: _Entry) -> _Entry:
        self.records[entry.trial] = entry = _Entry.of(entry.run, entry.own, entry.trial)
        return entry


class _OwnPruner(Pruner):
    """A trial's rivals are those of its own run."""

    def prunes(self, record: Any, records: Sequence[Any]) -> bool:
        pruner = record.run.workload.strategy.pruner
        return bool(pruner and pruner.prunes(record, [each for each in records if each.run is record.run]))


class _InTurn(Strategy):
    """The run that has started the fewest trials goes next, so that all see as many results before they propose."""

    def __init__(self, runs: Sequence[RunWriter]) -> None:
        self._runs, workloads = runs, [run.workload for run in runs]
        self.examples = [each.completed(spec) for each in workloads for spec in each.strategy.examples]
        self.spaces = {model: space for each in workloads for model, space in each.strategy.spaces.items()}
        self.shown = ["model", "role"] if runs[1:] else workloads[0].strategy.shown
        self.pruner = _OwnPruner()

    def propose(self, study: Study, situation: Situation) -> Record | None:
        for run in sorted(self._runs, key=lambda run: len(run.study.records)):
            if (left := run.workload.trials - len(run.study.records)) > 0 and (
                record := run.workload.strategy.propose(run.study, replace(situation, trials_left=left))
            ):
                return _Entry.of(run, record, len(study.records))
        return None


class _Workloads(Workload):
    def completed(self, spec: TrainingSpec, arm: str | None = None) -> TrainingSpec:
        return spec

    def bound(self, record: Any) -> Any:
        return record.run.workload.bound(record)

    def checkpoint(self, record: Any) -> Any:
        return record.run.workload.checkpoint(record)


class JointWriter(RunWriter):
    """The runs have one dataset and one placement, and no limit on their time."""

    study: _Studies

    def __init__(self, runs: Sequence[RunWriter], later_trials: int = 0) -> None:
        first, trials = runs[0].workload, sum(max(run.workload.trials, len(run.study.records)) for run in runs)
        common = first.folder, first.dataset, first.split, _InTurn(runs), first.placement
        self.workload = _Workloads(*common, trials=trials, later_trials=later_trials)
        self._runs, self.study, self.seconds_before, self._began = runs, _Studies(runs), 0.0, time.monotonic()

    def origin(self, number: int) -> tuple[Folder, Record]:
        entry = self.study.records[number]
        return entry.run.workload.folder, entry.own

    def publish(self, running: Collection[int] = (), *, when_due: bool = False) -> None:
        entries = [self.study.records[number] for number in running]
        for run in self._runs:
            run.publish({entry.number for entry in entries if entry.run is run}, when_due=when_due)

    def no_winner(self) -> UserError:
        return max(self._runs, key=lambda run: sum(bool(record.error) for record in run.study.records)).no_winner()
