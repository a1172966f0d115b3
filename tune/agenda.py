"""A fixed list of trainings on the search's machinery, so that they run in parallel and can be resumed."""

import math
import re
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from amc.console import note
from amc.runs.claim import claim
from amc.runs.run import SUMMARY, Run
from amc.runs.tables import Task, TrialRecord, write_trials
from amc.runs.winner import write_winner
from amc.storage import Folder
from tune.experiment import Experiment, Limits, Placement
from tune.ledger import Ledger
from tune.sitting import sitting
from tune.strategy import Situation, Strategy
from tune.study import Study

Records = dict[str, TrialRecord]


class Agenda(Strategy):
    """A task is known by its role."""

    def __init__(self, tasks: list[Task]) -> None:
        self.tasks = sorted(
            tasks, key=lambda task: -(task.latency_ms or math.inf) * task.planned_epochs * task.epoch_frames
        )
        """The longest first, so that the last to end is a short one."""
        self.examples = [
            next(t for t in self.tasks if t.model == m) for m in dict.fromkeys(t.model for t in self.tasks)
        ]
        self.searched = ["role"]

    def missing(self, study: Study) -> list[Task]:
        started = {record.role for record in study.records}
        return [task for task in self.tasks if task.role not in started]

    def propose(self, study: Study, situation: Situation) -> int | None:
        return next((study.add(task, {}, {}) for task in self.missing(study)), None)

    def worth_keeping(self, study: Study) -> list[TrialRecord]:
        return study.leaders()


def carry_out(
    experiment: Experiment,
    identity: dict[str, Any],
    about: dict[str, Any],
    placement: Placement,
    to_test: Callable[[Records], Iterable[str]],
) -> tuple[Records, dict[str, Run]]:
    """Train what is left of the experiment's agenda, and write each role that `to_test` picks as a run in runs/."""
    agenda = experiment.strategy
    assert isinstance(agenda, Agenda)
    with claim(experiment.folder, identity, "runs", "tables", "figures") as check_claim:
        ledger = Ledger(experiment, time.monotonic(), check_claim)
        study = ledger.study

        def records() -> Records:
            return {record.role: record for record in study.records if record.role}

        def untested() -> list[str]:
            return [role for role in to_test(records()) if not _home(experiment, role).has(SUMMARY)]

        if agenda.missing(study) or study.unfinished() or untested():
            note(
                f"{'Continuing' if study.records else 'Starting'} {len(agenda.tasks)} trainings in {experiment.folder}"
            )
            limits = Limits(trials=len(study.records) + len(agenda.missing(study)), seconds=math.inf)
            with sitting(experiment, limits, placement, ledger) as pool:
                roles = untested()
                note(f"Scoring {len(roles)} models on test")
                for role in roles:
                    record, home = records()[role], _home(experiment, role)
                    job, checkpoint = experiment.job(record), experiment.checkpoint(record)
                    test, record = pool.score(job, checkpoint, None), replace(record, trial=0)
                    write_trials(home, [record])
                    details = about | {"split": str(job.split), "hardware": sorted(pool.devices)}
                    write_winner(home, experiment.dataset, job, checkpoint, record, test, details, report=False)
        if not study.leaders():
            raise ledger.no_winner()
        return records(), {role: Run.open(_home(experiment, role).location) for role in to_test(records())}


def _home(experiment: Experiment, role: str) -> Folder:
    return experiment.folder / "runs" / re.sub(r"[^\w.-]+", "-", role)
