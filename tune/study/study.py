"""The one record of a search: an Optuna study. Every table is derived from it."""

from collections.abc import Collection
from dataclasses import asdict, replace
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from amc.runs.tables import Status
from amc.storage import Folder
from amc.training.report import Evaluation
from tune.spaces.space import Space
from tune.study.journal import Journal
from tune.study.records import Record

optuna.logging.set_verbosity(optuna.logging.ERROR)

STATES: dict[Status, TrialState] = {
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "failed": TrialState.FAIL,
}


class Study:
    """Nothing reaches the folder before `commit`."""

    def __init__(self, folder: Folder) -> None:
        journal = Journal(folder)
        self.commit = journal.commit
        self._storage = optuna.storages.JournalStorage(journal)
        self._study = optuna.create_study(
            storage=self._storage, study_name="search", direction="maximize", load_if_exists=True
        )
        self._id = self._storage.get_study_id_from_name("search")
        self.set = self._study.set_user_attr
        self.records = [_record(trial) for trial in self._study.get_trials(deepcopy=False)]
        """By trial number. An unfinished trial is `interrupted` here; `table` knows which are running."""
        self._rank()

    def get(self, name: str) -> Any:
        return self._storage.get_study_user_attrs(self._id).get(name)

    def add(self, record: Record, space: Space | None) -> Record:
        """A new trial, as one line of the journal, so that it is recorded whole or not at all."""
        params = space.params(record.spec.config) if space else {}
        trial = optuna.trial.create_trial(
            state=TrialState.RUNNING,
            params={space.prefix + name: value for name, value in params.items() if space},
            distributions={space.prefix + name: space.distributions[name] for name in params if space},
            user_attrs={"task": record.task()},
        )
        self._study.add_trial(trial)
        self.records.append(Record.of_task(len(self.records), record.task()))
        return self.records[-1]

    def evaluate(self, number: int, evaluation: Evaluation) -> None:
        """An epoch that is trained again, after a crash, replaces the earlier one. `Trial.report` would refuse that."""
        trial_id, history = self._trial_id(number), list(self.records[number].history)
        self._storage.set_trial_user_attr(trial_id, f"epoch {evaluation.epoch}", asdict(evaluation))
        self._storage.set_trial_intermediate_value(trial_id, evaluation.epoch, evaluation.val_accuracy)
        history[evaluation.epoch - 1 : evaluation.epoch] = [evaluation]
        self.records[number] = replace(self.records[number], history=history)

    def note_progress(self, number: int, progress: dict[str, Any]) -> None:
        self.records[number] = record = replace(self.records[number], **progress)
        self._storage.set_trial_user_attr(self._trial_id(number), "progress", record.progress())

    def finish(self, number: int, status: Status, **details: Any) -> None:
        """`details` are fields of the record."""
        self.records[number] = record = replace(self.records[number], status=status, **details)
        self._storage.set_trial_user_attr(self._trial_id(number), "end", details)
        self._study.tell(number, record.val_accuracy if status == "complete" else None, STATES[status])
        self._rank()

    def unfinished(self) -> list[int]:
        return [record.trial for record in self.records if record.status == "interrupted"]

    def table(self, running: Collection[int]) -> list[Record]:
        return [replace(r, status="running") if r.trial in running else r for r in self.records]

    def _rank(self) -> None:
        complete = (r for r in self.records if r.status == "complete" and r.eligible)
        self.leaders = sorted(complete, key=lambda record: -record.val_accuracy)
        """The trials that may win, best first. A pruned score is never ranked against them."""

    def _trial_id(self, number: int) -> int:
        return self._storage.get_trial_id_from_study_id_trial_number(self._id, number)


def _record(trial: FrozenTrial) -> Record:
    attributes = trial.user_attrs
    return replace(
        Record.of_task(trial.number, attributes["task"]),
        status=next((status for status, state in STATES.items() if state == trial.state), "interrupted"),
        history=[
            # Format version 1 did not count an epoch's frames.
            Evaluation(**{"frames": epoch * (attributes["task"]["epoch_frames"] or 0)} | attributes[f"epoch {epoch}"])
            for epoch in sorted(trial.intermediate_values)
        ],
        **attributes.get("end", {}),
        **attributes.get("progress", {}),
    )
