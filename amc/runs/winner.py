"""The end of a run: the chosen model meets the test frames, and its results are written."""

import platform
from collections.abc import Callable
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np

import amc
from amc.data.batches import Feed
from amc.data.dataset import Dataset
from amc.data.splits import thin
from amc.errors import UserError
from amc.evaluation.scoring import Predictions, predict_frames
from amc.evaluation.temperature import fit_confidence
from amc.models.classifier import Classifier
from amc.runs.run import SUMMARY, Run
from amc.runs.tables import TrialRecord, write_predictions
from amc.storage import Folder
from amc.training.checkpoint import Checkpoint
from amc.training.loop import untrained
from amc.training.spec import TrainingSpec


def load_winner(spec: TrainingSpec, checkpoint: Checkpoint, dataset: Dataset) -> Classifier:
    """The model of a finished training, with the weights of its best epoch."""
    state = checkpoint.load()
    if state is None:
        raise UserError(f"The winner's weights, {checkpoint.folder / checkpoint.name}, have been deleted.")
    classifier = untrained(spec, dataset)
    classifier.load_state_dict(state.tensors["best"])
    classifier.trained_on = {
        "name": dataset.name,
        "fingerprint": dataset.manifest["fingerprint"],
        "selection": asdict(dataset.selection),
        "split": str(spec.split),
        "split_seed": spec.split.seed,
    }
    return classifier


def score_on_test(spec: TrainingSpec, checkpoint: Checkpoint, feed: Feed, frames: int | None = None) -> Predictions:
    """The only place where a run reads test frames."""
    parts, classifier = feed.split(spec.split), load_winner(spec, checkpoint, feed.dataset)
    fit_confidence(classifier, feed, thin(parts["val"], spec.val_frames or len(parts["val"])))
    return predict_frames(classifier, feed, thin(parts["test"], frames or len(parts["test"])))


def write_winner(
    folder: Folder,
    dataset: Dataset,
    winner: TrialRecord,
    checkpoint: Checkpoint,
    test: Predictions,
    details: dict[str, Any],
    report: Callable[[Run], str] | None = None,
) -> Run:
    """The summary is written last: where it exists, the other files are whole and belong to it."""
    folder.delete(SUMMARY)
    spec = winner.spec
    classifier = load_winner(spec, checkpoint, dataset)
    classifier.temperature, classifier.level = test.temperature, test.level
    classifier.save(folder / "best")
    write_predictions(folder, test)
    parts = spec.split.ids(dataset)
    val = spec.scored(parts["val"], dataset.snrs)
    summary = {
        "model": spec.model,
        "best_model": spec.model,
        "best_trial": winner.trial,
        "config": spec.config,
        "parameters": winner.parameters,
        "val_accuracy": winner.val_accuracy,
        **{f"test_{name}": value for name, value in asdict(test.scores).items()},
        "dataset": dataset.info(),
        "split": str(spec.split),
        "split_seed": spec.split.seed,
        "split_frames": {name: len(ids) for name, ids in parts.items()},
        "epochs": spec.epochs,
        "epoch_frames": spec.epoch_frames or len(parts["train"]),
        "val_frames": len(val),
        "test_frames": len(test.id),
        "seed": spec.seed,
        "warnings": _warnings(winner, dataset.labels[val]),
        "versions": {
            "amc-search": amc.__version__,
            "python": platform.python_version(),
            **{name: version(name) for name in ("torch", "ray", "optuna", "numpy")},
        },
        **details,
    }
    if report:
        folder.write("report.html", report(Run(folder, summary)).encode())
    folder.write_json(SUMMARY, summary)
    return Run.open(folder.location)


def _warnings(winner: TrialRecord, val_labels: np.ndarray) -> list[str]:
    chance = np.bincount(val_labels).max() / len(val_labels)
    if winner.val_accuracy > chance + 4 * np.sqrt(chance * (1 - chance) / len(val_labels)):
        return []
    if not winner.spec.config["normalize"]:
        cause = "The frames are not normalised, and may be too weak to learn from: try --set normalize=true."
    elif winner.frames < 200 * winner.spec.config["batch_size"]:
        cause = "Training took under 200 steps: try more --epochs, more --time or more data."
    else:
        cause = "The labels may not belong to the frames, or the learning rate may be far off."
    return [f"No model did clearly better than chance, which is {chance:.1%} here. {cause}"]
