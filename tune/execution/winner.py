"""A finished trial's weights and its test, whatever has become of its checkpoint or its worker."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from amc.errors import HungError, UserError, WorkerLostError
from amc.evaluation.scoring import Predictions
from amc.runs.leaders import calibrate, drop_leaders, write_leader
from amc.runs.winner import score_on_test
from amc.system.console import note
from amc.system.hangs import excused
from amc.training.checkpoint import Checkpoint
from amc.training.report import Report
from amc.workers.retries import Retries
from tune.execution.pool import Pool
from tune.execution.workload import Workload
from tune.study.records import Record

_ATTEMPTS = 5


def score(pool: Pool, record: Record, checkpoint: Checkpoint, frames: int | None) -> tuple[Record, Predictions]:
    """Its predictions on test. If it had to be trained again, the record has the history of that training."""
    if not ((state := checkpoint.vetted()) and state.finished):
        note(f"The weights of {record.arm or f'trial {record.trial}'} are lost, so it is trained again.")
        record = replace(record, spec=record.whole_spec)
        report = _retrain(pool, record, checkpoint)
        record = replace(record, history=report.history, frames=report.frames, inherited_frames=0)
    elif state.history != record.history:  # An earlier start has trained it again.
        record = replace(record, history=state.history)
    test, hangs = partial(score_on_test, record.spec, checkpoint, frames=frames), 0
    for _ in range(_ATTEMPTS):
        member = pool.any_worker()
        try:
            return record, pool.answer(member, member.actor.call.remote(test))
        except WorkerLostError:
            pass
        except HungError as error:  # The first may be that of a pruned trial, which the worker was still in.
            pool.remove(member)
            if (hangs := hangs + 1) > 1:
                raise UserError(f"The winner could not be scored. {error}") from None
    raise UserError("The winner could not be scored: its worker died each time, most likely for lack of memory.")


def store_runners_up(pool: Pool, workload: Workload, records: Sequence[Record]) -> None:
    """One that cannot be stored costs the search nothing."""
    drop_leaders(workload.folder, kept=[record.trial for record in records])
    for record in map(workload.bound, records):
        checkpoint, member = workload.checkpoint(record), pool.any_worker()
        try:
            calibration = pool.answer(member, member.actor.call.remote(partial(calibrate, record.spec, checkpoint)))
            with excused():
                write_leader(workload.folder, record.trial, record.spec, checkpoint, workload.dataset, calibration)
        except (UserError, RuntimeError) as error:
            note(f"Trial {record.trial} is not stored as a model. {error}")
            if isinstance(error, HungError):
                pool.remove(member)
                return


def _retrain(pool: Pool, record: Record, checkpoint: Checkpoint) -> Report:
    retries = Retries()
    while True:
        member, key, report = pool.any_worker(), uuid.uuid4().hex, Report(outcome="running")
        member.actor.start.remote(key, retries.applied(record.spec), checkpoint)
        try:
            while report.outcome == "running":
                report = pool.answer(member, member.actor.report.remote(key, len(report.history), 2))
                retries.reached(len(report.history))
        except WorkerLostError:
            report = Report(outcome="lost")
        if report.outcome == "complete":
            return report
        pool.remove(member)  # One that has been told to stop starts nothing more, and answers `interrupted`.
        if report.outcome == "lost":
            report = retries.after_loss(report.error, alone=True)
        if report.outcome in ("failed", "halted"):
            raise UserError(f"The winner could not be trained again. {report.error}")
