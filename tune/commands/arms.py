"""Training fixed lists of named arms, for a confirmation or a paper's experiment."""

import re
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from amc.errors import HungError, WorkerLostError
from amc.models.classifier import is_whole
from amc.runs.lock import claim
from amc.runs.run import SUMMARY, Run
from amc.runs.tables import write_trials
from amc.runs.winner import write_winner
from amc.storage import Folder
from amc.system.console import note
from amc.system.hangs import excused
from tune.analysis.stored import STORED
from tune.commands.joint import JointWriter
from tune.execution import run_trials
from tune.execution.capacity import measure_capacity
from tune.execution.workload import Workload
from tune.execution.writer import RunWriter
from tune.strategies.budget import Capacity, Plan
from tune.strategies.fixed import Fixed
from tune.study.records import Record

if TYPE_CHECKING:
    from tune.execution.pool import Pool

Records = dict[str, Record]


@dataclass(frozen=True)
class Arms:
    """Each arm that `to_test` picks is written as a run in the workload's runs/."""

    workload: Workload
    identity: dict[str, Any]
    about: dict[str, Any]
    to_test: Callable[[Records], Iterable[str]]

    def home(self, arm: str) -> Folder:
        return self.workload.folder / "runs" / re.sub(r"[^\w.-]+", "-", arm)

    def untested(self, records: Records) -> list[str]:
        homes = {arm: self.home(arm) for arm in self.to_test(records)}
        return [arm for arm, home in homes.items() if not home.has(SUMMARY) or _damaged(home / "best")]


def train_arms(lists: Sequence[Arms], pool: Pool | None = None) -> list[tuple[Records, dict[str, Run]]]:
    """Train all that are left together, on the workers of `pool` or on new ones."""
    with ExitStack() as stack:
        writers, pending = [], []
        for arms in lists:
            workload = arms.workload
            assert isinstance(workload.strategy, Fixed)
            check_claim = stack.enter_context(
                claim(workload.folder, arms.identity, "runs", "tables", "figures", STORED)
            )
            writers.append(writer := RunWriter(workload, time.monotonic(), check_claim))
            study, missing = writer.study, workload.strategy.missing(writer.study)
            if missing or study.unfinished() or arms.untested(_records(writer)):
                note(f"{'Continuing' if study.records else 'Starting'} the trainings in {workload.folder}")
                writer.workload = replace(workload, trials=len(study.records) + len(missing))
                pending.append((arms, writer))
        if pending:
            joint = JointWriter([writer for _, writer in pending])
            if pool:
                from tune.execution.tuner import fit  # It imports Ray, which must wait until it is set up.

                fit(joint, pool)
            pool = pool or stack.enter_context(run_trials(joint))
            for arms, writer in pending:
                _test(arms, _records(writer), pool)
        for writer in writers:
            if not writer.study.leaders:
                raise writer.no_winner()
        return [
            (records, {arm: Run.open(arms.home(arm).location) for arm in arms.to_test(records)})
            for arms, records in zip(lists, map(_records, writers), strict=True)
        ]


def _records(writer: RunWriter) -> Records:
    return {record.arm: record for record in writer.study.records if record.arm}


def _test(arms: Arms, records: Records, pool: Pool) -> None:
    from tune.execution.winner import score

    workload, speeds = arms.workload, dict[object, Capacity | None]()
    note(f"Scoring {len(untested := arms.untested(records))} models on test")
    for arm in untested:
        record = workload.bound(replace(records[arm], trial=0))
        record, test = score(pool, record, checkpoint := workload.checkpoint(record), None)
        details = arms.about | {"split": str(record.spec.split), "hardware": sorted(pool.devices)}
        if (record.packed_trials or 1) > 1:
            if record.configuration not in speeds:
                speeds[record.configuration] = _speed_alone(record, pool)
            details["alone"] = _times(record, workload, speeds[record.configuration])
        with excused():
            write_trials(arms.home(arm), [record])
            write_winner(arms.home(arm), workload.dataset, record, checkpoint, test, details)


def _speed_alone(record: Record, pool: Pool) -> Capacity | None:
    """The clock of a training that shared its device says more about its neighbours than about itself."""
    member = pool.any_worker()
    try:
        speed = pool.answer(member, member.actor.call.remote(partial(measure_capacity, record.spec, 1, True, 1)))
    except WorkerLostError, HungError:
        pool.remove(member)
        return None
    return None if speed.train_speed == Capacity.train_speed else speed


def _times(record: Record, workload: Workload, speed: Capacity | None) -> dict[str, float | None]:
    if speed is None:
        return {"seconds": None, "seconds_per_step": None}
    spec, epochs = record.spec, len(record.history)
    validated = len(spec.scored(spec.split.ids(workload.dataset)["val"], workload.dataset))
    seconds = Plan(epochs, record.frames // epochs, validated, 0).trial_seconds(speed, 1)
    return {"seconds": seconds, "seconds_per_step": spec.config["batch_size"] / speed.train_speed}


def _damaged(model: Folder) -> bool:
    """An experiment deletes the models that it must not leave behind."""
    if damaged := bool(model.names()) and not is_whole(model):
        note(f"{model} is damaged, and is written anew.")
    return damaged
