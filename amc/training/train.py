"""`amc train`: one training, written as a run of one trial."""

from collections.abc import Mapping
from typing import Any

from amc.console import note, progress
from amc.data.dataset import Dataset
from amc.data.prepare import Location, open_dataset
from amc.data.splits import Split
from amc.errors import require_counts
from amc.models import configure, parse_settings
from amc.runs.claim import CHECKPOINTS, claim, identify
from amc.runs.run import SUMMARY, Run
from amc.runs.tables import Status, TrialRecord, write_trials
from amc.runs.winner import score_on_test, write_winner
from amc.signals import on_interrupt
from amc.storage import Folder
from amc.training.checkpoint import Checkpoint
from amc.training.device import Lane, default_device, describe
from amc.training.feed import Feed
from amc.training.job import Job
from amc.training.loop import DivergedError, Training, training_pool


def train(
    model: str,
    data: Location | Dataset,
    out: Location,
    *,
    epochs: int | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    split: str = "60/20/20",
    split_seed: int = 0,
) -> Run:
    """Train `model`, keep its best epoch on validation, and score that on test.

    Called again with the same arguments, it continues an interrupted training.
    """
    require_counts(epochs=epochs)
    fixed, parts, folder = (
        parse_settings(model, settings or {}),
        Split.parse(split, split_seed),
        Folder.at(out),
    )
    dataset = open_dataset(data)
    config = configure(model, fixed, dataset.length)
    training_pool(dataset, parts.ids(dataset)["train"], config.min_train_snr)
    job = Job(
        model=model,
        config=config.model_dump(),
        seed=seed,
        split=parts,
        epochs=epochs or config.default_epochs,
    )
    with claim(folder, identify("amc train", model, dataset, parts, set=job.config, epochs=job.epochs, seed=seed)):
        if folder.has(SUMMARY):
            note(f"{folder} already holds this training, finished.")
            return Run.open(out)
        feed = Feed(dataset, default_device())
        checkpoint = Checkpoint(folder / CHECKPOINTS, "trial-0.safetensors")
        record = _run(Training(job, feed, Lane(feed.device), checkpoint), folder)
        test = score_on_test(job, checkpoint, feed)
        return write_winner(folder, dataset, job, checkpoint, record, test, {"hardware": [describe(feed.device)]})


def _run(training: Training, folder: Folder) -> TrialRecord:
    job, shown = training.job, len(training.history)

    def publish(status: Status, error: str | None = None) -> TrialRecord:
        record = TrialRecord(
            trial=0,
            status=status,
            config=job.config,
            history=training.history,
            frames=training.frames_done,
            seconds=training.seconds,
            parameters=training.classifier.parameter_count,
            error=error,
        )
        write_trials(folder, [record])
        return record

    def on_progress() -> None:
        nonlocal shown
        advance(training.frames_done)
        for evaluation in training.history[shown:]:
            shown += 1
            publish("running")
            note(
                f"epoch {evaluation.epoch}/{job.epochs}: loss {evaluation.train_loss:.4f}, "
                f"validation {evaluation.val_accuracy:.2%}, {evaluation.frames_per_second:,.0f} frames/s"
            )

    with (
        progress(f"Training {job.model}", job.epochs * training.epoch_frames) as advance,
        on_interrupt(training.stop),
    ):
        try:
            training.run(on_progress)
        except DivergedError as error:
            publish("failed", str(error))
            raise
    if not training.finished:
        publish("interrupted")
        raise KeyboardInterrupt
    return publish("complete")
