"""`amc train`: one training, written as a run of one trial."""

import math
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from amc import cluster
from amc.console import Notices, note, progress
from amc.data.dataset import MANIFEST, Dataset
from amc.data.options import Data
from amc.data.prepare import Location, open_dataset
from amc.data.sharing import share
from amc.data.splits import Split
from amc.errors import UserError, require_counts
from amc.evaluation.scoring import Predictions
from amc.models import configure, own, parse_settings, short_name
from amc.runs.about import command, describe_run
from amc.runs.claim import CHECKPOINTS, IDENTITY, claim, identify
from amc.runs.run import ABOUT, SUMMARY, Run
from amc.runs.tables import Status, TrialRecord, check_names, write_trials
from amc.runs.winner import score_on_test, write_winner
from amc.signals import on_interrupt
from amc.storage import Folder
from amc.training.checkpoint import Checkpoint
from amc.training.device import DeviceKind, describe, local_device
from amc.training.failures import classify
from amc.training.feed import Feed
from amc.training.job import Job, Report
from amc.training.lane import Lane
from amc.training.loop import Training, training_pool
from amc.training.peers import check_batch_size
from amc.training.readiness import ready_for
from amc.training.relay import Order

if TYPE_CHECKING:
    from amc.training.distributed import Team

_ATTEMPTS = 3
_WAITING_NOTE_SECONDS = 30


def train(
    model: str,
    data: Location | Data | Dataset,
    out: Location,
    *,
    epochs: int | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    split: str = "60/20/20",
    split_seed: int = 0,
    workers: int = 1,
    device: DeviceKind = "auto",
    address: str | None = None,
) -> Run:
    """Train `model`, keep its best epoch on validation, and score that on test.

    Called again with the same arguments, it continues an interrupted training.
    """
    require_counts(epochs=epochs, workers=workers)
    given, model = model, own.adopt(model)
    fixed, parts, folder = parse_settings(model, settings or {}), Split.parse(split, split_seed), Folder.at(out)
    with cluster.session(address):
        dataset = open_dataset(data)
        config, train_ids = configure(model, fixed, dataset.length), parts.ids(dataset)["train"]
        training_pool(dataset, train_ids, config.min_train_snr)
        check_batch_size(config.batch_size, workers)
        epochs = epochs or config.default_epochs
        if code := own.source_of(model):
            check_names(config.model_dump())
            own.rehearse(model, config, dataset.length, len(dataset.classes))
        job = Job(
            model=model,
            config=config.model_dump(),
            seed=seed,
            split=parts,
            epochs=epochs,
            epoch_frames=len(train_ids),
            code=code,
        )
        options = {"set": fixed, "epochs": epochs, "seed": seed, "split": split, "split_seed": split_seed}
        about = describe_run(data, dataset, parts) | {
            "model": model,
            "command": command(["amc", "train", given], data, options | {"workers": workers, "out": f"{out}-again"}),
        }
        identity = identify("amc train", model, dataset, parts, set=job.config, epochs=epochs, seed=seed)
        with claim(folder, identity) as check_claim:
            if folder.has(SUMMARY):
                note(f"{folder} already holds this training, finished.")
                return Run.open(out)
            folder.write_json(ABOUT, about)
            checkpoint = Checkpoint(folder / CHECKPOINTS, "trial-0.safetensors")
            alone = workers == 1 and not (address or os.environ.get("RAY_ADDRESS"))
            with _here(dataset, device) if alone else _on_ray(dataset, folder, device, workers) as trainer:
                record = _follow(trainer, job, checkpoint, folder, check_claim)
                test, hardware = trainer.score(job, checkpoint, None)
            check_claim()
            details = about | {"hardware": [hardware], "workers": workers}
            return write_winner(folder, dataset, job, checkpoint, record, test, details)


class _Solo:
    """What a `Team` does, in this process and without Ray."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed

    def train(
        self, job: Job, checkpoint: Checkpoint, on_report: Callable[[Report], None], order: Callable[[], Order]
    ) -> Report:
        training = Training(ready_for(job, self._feed), self._feed, Lane(self._feed.device), checkpoint)

        def on_progress() -> None:
            on_report(training.report("running"))
            if order() != "continue":
                training.stop()

        try:
            training.run(on_progress)
        except Exception as error:
            return training.report(*classify(error))
        finally:
            with suppress(RuntimeError):  # The report has the error that made the GPU unusable.
                training.close()
        return training.report()

    def score(self, job: Job, checkpoint: Checkpoint, frames: int | None) -> tuple[Predictions, str]:
        return score_on_test(job, checkpoint, self._feed, frames), describe(self._feed.device)


@contextmanager
def _here(dataset: Dataset, kind: DeviceKind) -> Iterator["_Solo | Team"]:
    yield _Solo(Feed(dataset, local_device(kind)))


@contextmanager
def _on_ray(dataset: Dataset, folder: Folder, kind: DeviceKind, workers: int) -> Iterator["_Solo | Team"]:
    with cluster.connect():
        from amc.resources import check_nodes_reach, choose_device
        from amc.training.distributed import Team

        device = choose_device(kind, workers, at_once=1)
        team = Team(share(dataset, folder, other_machines=cluster.joined()), device, workers)
        while not team.gather(_WAITING_NOTE_SECONDS):
            note(device.waiting(workers))
        check_nodes_reach((folder, IDENTITY), (team.data.folder, MANIFEST))
        yield team


def _follow(
    trainer: "_Solo | Team", job: Job, checkpoint: Checkpoint, folder: Folder, check_claim: Callable[[], None]
) -> TrialRecord:
    """Train to the end, keeping the screen and the tables current."""
    interrupted, shown, notice = threading.Event(), -math.inf, Notices()
    assert job.epoch_frames
    epoch_frames = job.epoch_frames

    def publish(status: Status, report: Report) -> TrialRecord:
        check_claim()
        notice(report.step_fallback)
        record = TrialRecord(
            trial=0,
            status=status,
            model=job.model,
            config=job.config,
            seed=job.seed,
            planned_epochs=job.epochs,
            epoch_frames=epoch_frames,
            history=report.evaluations,
            error=report.error,
            **report.progress(),
        )
        write_trials(folder, [record])
        return record

    def on_report(report: Report) -> None:
        nonlocal shown
        check_claim()
        notice(report.step_fallback)
        advance(report.frames)
        if report.evaluations and (last := report.evaluations[-1]).epoch > shown:
            shown = last.epoch
            publish("running", report)
            note(
                f"epoch {last.epoch}/{job.epochs}: loss {last.train_loss:.4f}, "
                f"validation {last.val_accuracy:.2%}, {last.frames_per_second:,.0f} frames/s"
            )

    with (
        progress(f"Training {short_name(job.model)}", job.epochs * epoch_frames) as advance,
        on_interrupt(interrupted.set),
    ):
        for _ in range(_ATTEMPTS):
            report = trainer.train(job, checkpoint, on_report, lambda: "stop" if interrupted.is_set() else "continue")
            if report.outcome != "lost" or interrupted.is_set():
                break
            note("A worker was lost. The training continues from its checkpoint.")
    if report.outcome == "complete":
        return publish("complete", report)
    if report.outcome != "halted":
        publish("failed" if report.outcome == "failed" else "interrupted", report)
    raise KeyboardInterrupt if interrupted.is_set() else UserError(report.error)
