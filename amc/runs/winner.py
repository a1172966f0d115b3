"""The end of a run: the chosen model meets the test frames, and its results are written."""

import platform
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np

import amc
from amc.data.dataset import Dataset
from amc.data.splits import thin
from amc.errors import UserError
from amc.evaluation.calibration import calibrate_confidence
from amc.evaluation.classifier import Classifier
from amc.evaluation.scoring import Predictions, predict_frames
from amc.runs.run import SUMMARY, Run
from amc.runs.tables import TrialRecord, write_predictions
from amc.storage import Folder
from amc.training.checkpoint import Checkpoint
from amc.training.feed import Feed
from amc.training.job import Job


def load_winner(job: Job, checkpoint: Checkpoint, dataset: Dataset) -> Classifier:
    """The model of a finished job, with the weights of its best epoch."""
    state = checkpoint.load()
    if state is None:
        raise UserError(f"The winner's weights, {checkpoint.folder / checkpoint.name}, have been deleted.")
    classifier = Classifier.untrained(job, dataset)
    classifier.load_state_dict(state.tensors["best"])
    classifier.trained_on = {
        "name": dataset.name,
        "fingerprint": dataset.manifest["fingerprint"],
        "selection": asdict(dataset.selection),
        "split": str(job.split),
        "split_seed": job.split.seed,
    }
    return classifier


def score_on_test(job: Job, checkpoint: Checkpoint, feed: Feed, frames: int | None = None) -> Predictions:
    """The only place where a run reads test frames."""
    parts, classifier = feed.split(job.split), load_winner(job, checkpoint, feed.dataset)
    calibrate_confidence(classifier, feed, thin(parts["val"], job.val_frames or len(parts["val"])))
    return predict_frames(classifier, feed, thin(parts["test"], frames or len(parts["test"])))


def write_winner(
    folder: Folder,
    dataset: Dataset,
    job: Job,
    checkpoint: Checkpoint,
    winner: TrialRecord,
    test: Predictions,
    details: dict[str, Any],
    *,
    report: bool = True,
) -> Run:
    """The summary is written last: where it exists, the other files are whole and belong to it."""
    from amc.reports.runs import run_report

    folder.delete(SUMMARY)
    classifier = load_winner(job, checkpoint, dataset)
    classifier.temperature, classifier.level = test.temperature, test.level
    classifier.save(folder / "best")
    write_predictions(folder, test)
    parts = job.split.ids(dataset)
    val = job.scored(parts["val"], dataset.snrs)
    summary = {
        "model": job.model,
        "best_model": job.model,
        "best_trial": winner.trial,
        "config": winner.config,
        "parameters": winner.parameters,
        "val_accuracy": winner.val_accuracy,
        **{f"test_{name}": value for name, value in asdict(test.scores).items()},
        "dataset": dataset.info(),
        "split": str(job.split),
        "split_seed": job.split.seed,
        "split_frames": {name: len(ids) for name, ids in parts.items()},
        "epochs": job.epochs,
        "epoch_frames": job.epoch_frames or len(parts["train"]),
        "val_frames": len(val),
        "test_frames": len(test.id),
        "seed": job.seed,
        "warnings": _warnings(winner, dataset.labels[val]),
        "versions": {
            "amc-search": amc.__version__,
            "python": platform.python_version(),
            **{name: version(name) for name in ("torch", "ray", "optuna", "numpy")},
        },
        **details,
    }
    if report:
        folder.write("report.html", run_report(Run(folder, summary)).html().encode())
    folder.write_json(SUMMARY, summary)
    return Run.open(folder.location)


def _warnings(winner: TrialRecord, val_labels: np.ndarray) -> list[str]:
    chance = np.bincount(val_labels).max() / len(val_labels)
    if winner.val_accuracy > chance + 4 * np.sqrt(chance * (1 - chance) / len(val_labels)):
        return []
    if not winner.config["normalize"]:
        cause = "The frames are not normalised, and may be too weak to learn from: try --set normalize=true."
    elif winner.frames < 200 * winner.config["batch_size"]:
        cause = "Training took under 200 steps: try more --epochs, more --time or more data."
    else:
        cause = "The labels may not belong to the frames, or the learning rate may be far off."
    return [f"No model did clearly better than chance, which is {chance:.1%} here. {cause}"]
