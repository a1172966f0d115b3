"""The one record of a search: an Optuna study. Every table is derived from it."""

from collections.abc import Collection
from dataclasses import asdict, replace
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from amc.runs.tables import Status, Task, TrialRecord
from amc.storage import Folder
from amc.training.job import Evaluation, Report
from tune.journal import Journal

optuna.logging.set_verbosity(optuna.logging.ERROR)

_STATES: dict[Status, TrialState] = {
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "failed": TrialState.FAIL,
}
_STATUSES = {state: status for status, state in _STATES.items()}


class Study:
    def __init__(self, folder: Folder) -> None:
        journal = Journal(folder)
        self.commit = journal.commit
        self._storage = optuna.storages.JournalStorage(journal)
        self._study = optuna.create_study(
            storage=self._storage, study_name="search", direction="maximize", load_if_exists=True
        )
        self._id = self._storage.get_study_id_from_name("search")
        self.records = [_record(trial) for trial in self._study.get_trials(deepcopy=False)]
        """By trial number. An unfinished trial is `interrupted` here; `table` knows which are running."""
        self._rank()

    def snapshot(self) -> optuna.Study:
        """For a sampler. An Optuna study caches its trials until its next `ask`, which is never called here."""
        return optuna.load_study(study_name="search", storage=self._storage)

    def get(self, name: str) -> Any:
        return self._storage.get_study_user_attrs(self._id).get(name)

    def set(self, name: str, value: Any) -> None:
        self._study.set_user_attr(name, value)

    def add(self, task: Task, params: dict[str, Any], space: dict[str, BaseDistribution]) -> int:
        """A new trial, as one line of the journal, so that it is recorded whole or not at all."""
        trial = optuna.trial.create_trial(
            state=TrialState.RUNNING,
            params=params,
            distributions={name: space[name] for name in params},
            user_attrs={"task": asdict(task)},
        )
        self._study.add_trial(trial)
        self.records.append(replace(_record(trial), trial=len(self.records)))
        return len(self.records) - 1

    def evaluate(self, number: int, evaluation: Evaluation) -> None:
        trial_id = self._trial_id(number)
        self._storage.set_trial_user_attr(trial_id, f"epoch {evaluation.epoch}", asdict(evaluation))
        self._storage.set_trial_intermediate_value(trial_id, evaluation.epoch, evaluation.val_accuracy)
        self._refresh(number)

    def note_progress(self, number: int, report: Report) -> None:
        if report.parameters is not None:
            before = self._storage.get_trial_user_attrs(self._trial_id(number)).get("progress", {})
            self._storage.set_trial_user_attr(self._trial_id(number), "progress", before | report.progress())
            self._refresh(number)

    def finish(self, number: int, status: Status, **details: Any) -> None:
        """`details` are fields of `TrialRecord`."""
        trial_id, record = self._trial_id(number), self.records[number]
        self._storage.set_trial_user_attr(trial_id, "end", details)
        values = None if status == "failed" else [record.val_accuracy]
        self._storage.set_trial_state_values(trial_id, _STATES[status], values)
        self._refresh(number)
        self._rank()

    def unfinished(self) -> list[int]:
        return [record.trial for record in self.records if record.status == "interrupted"]

    def leaders(self) -> list[TrialRecord]:
        """The trials that may win, best first. A pruned score is never ranked against them."""
        return self._leaders

    def table(self, running: Collection[int]) -> list[TrialRecord]:
        return [replace(r, status="running") if r.trial in running else r for r in self.records]

    def _rank(self) -> None:
        complete = (r for r in self.records if r.status == "complete" and r.eligible)
        self._leaders = sorted(complete, key=lambda record: -record.val_accuracy)

    def _trial_id(self, number: int) -> int:
        return self._storage.get_trial_id_from_study_id_trial_number(self._id, number)

    def _refresh(self, number: int) -> None:
        self.records[number] = _record(self._storage.get_trial(self._trial_id(number)))


def _record(trial: FrozenTrial) -> TrialRecord:
    attributes = trial.user_attrs
    return TrialRecord(
        trial=trial.number,
        status=_STATUSES.get(trial.state, "interrupted"),
        **attributes["task"],
        history=[Evaluation(**attributes[f"epoch {epoch}"]) for epoch in sorted(trial.intermediate_values)],
        **attributes.get("end", {}),
        **attributes.get("progress", {}),
    )
