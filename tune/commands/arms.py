"""Training a fixed list of named arms, for a confirmation or a paper's experiment."""

import re
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from amc.models.classifier import is_whole
from amc.runs.lock import claim
from amc.runs.run import SUMMARY, Run
from amc.runs.tables import write_trials
from amc.runs.winner import write_winner
from amc.storage import Folder
from amc.system.console import note
from amc.system.hangs import excused
from tune.execution import run_trials
from tune.execution.workload import Workload
from tune.execution.writer import RunWriter
from tune.strategies.fixed import Fixed
from tune.study.records import Record

Records = dict[str, Record]


def train_arms(
    workload: Workload, identity: dict[str, Any], about: dict[str, Any], to_test: Callable[[Records], Iterable[str]]
) -> tuple[Records, dict[str, Run]]:
    """Train those that are left, and write each arm that `to_test` picks as a run in runs/."""
    assert isinstance(workload.strategy, Fixed)

    def records() -> Records:
        return {record.arm: record for record in study.records if record.arm}

    def home(arm: str) -> Folder:
        return workload.folder / "runs" / re.sub(r"[^\w.-]+", "-", arm)

    def untested() -> list[str]:
        return [arm for arm in to_test(records()) if not home(arm).has(SUMMARY) or _damaged(home(arm) / "best")]

    with claim(workload.folder, identity, "runs", "tables", "figures") as check_claim:
        writer = RunWriter(workload, time.monotonic(), check_claim)
        study, missing = writer.study, workload.strategy.missing(writer.study)
        if missing or study.unfinished() or untested():
            note(f"{'Continuing' if study.records else 'Starting'} the trainings in {workload.folder}")
            writer.workload = replace(workload, trials=len(study.records) + len(missing))
            with run_trials(writer) as pool:
                from tune.execution.winner import score  # It imports Ray, which must wait until it is set up.

                note(f"Scoring {len(arms := untested())} models on test")
                for arm in arms:
                    record = workload.bound(replace(records()[arm], trial=0))
                    record, test = score(pool, record, checkpoint := workload.checkpoint(record), None)
                    details = about | {"split": str(record.spec.split), "hardware": sorted(pool.devices)}
                    with excused():
                        write_trials(home(arm), [record])
                        write_winner(home(arm), workload.dataset, record, checkpoint, test, details)
        if not study.leaders:
            raise writer.no_winner()
        return records(), {arm: Run.open(home(arm).location) for arm in to_test(records())}


def _damaged(model: Folder) -> bool:
    """An experiment deletes the models that it must not leave behind."""
    if damaged := bool(model.names()) and not is_whole(model):
        note(f"{model} is damaged, and is written anew.")
    return damaged
