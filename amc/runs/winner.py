"""The end of a run: the chosen model meets the test frames, and its results are written."""

import platform
from collections.abc import Callable
from dataclasses import asdict, replace
from importlib.metadata import version
from typing import Any

import numpy as np

import amc
from amc.data.batches import Feed
from amc.data.dataset import Dataset
from amc.data.source import Ids
from amc.data.splits import sides, thin
from amc.data.splits.balance import unbalanced, weighs_classes
from amc.dsp.front_end.feeding import Feeding
from amc.errors import UserError
from amc.evaluation.robustness import robustness
from amc.evaluation.scoring import Predictions, predict_frames
from amc.evaluation.temperature import fit_confidence
from amc.models.classifier import Classifier
from amc.runs.run import SUMMARY, Run
from amc.runs.tables import TrialRecord, write_predictions
from amc.storage import Folder
from amc.training.checkpoint import Checkpoint
from amc.training.harmless import describe_merging, merging_transforms
from amc.training.loop import untrained
from amc.training.spec import TrainingSpec

_MEASURED_FRAMES = 32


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
        **spec.split.description(),
        "init": spec.init,
    }
    return classifier


def score_on_test(spec: TrainingSpec, checkpoint: Checkpoint, feed: Feed, frames: int | None = None) -> Predictions:
    """The only place where a run reads test frames."""
    parts, classifier = feed.split(spec.split), load_winner(spec, checkpoint, feed.dataset)
    fit_confidence(classifier, feed, thin(parts["val"], spec.val_frames or len(parts["val"])))
    test = predict_frames(classifier, feed, thin(parts["test"], frames or len(parts["test"])))
    return replace(test, robustness=robustness(classifier, feed, test.id))


def store_model(
    folder: Folder, spec: TrainingSpec, checkpoint: Checkpoint, dataset: Dataset, temperature: float, level: float
) -> None:
    classifier = load_winner(spec, checkpoint, dataset)
    classifier.temperature, classifier.level = temperature, level
    classifier.feeding = feeding_of(dataset, spec.split.ids(dataset)["train"])
    classifier.save(folder)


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
    dataset.verify()
    folder.delete(SUMMARY)
    spec = winner.spec
    store_model(folder / "best", spec, checkpoint, dataset, test.temperature, test.level)
    parts = spec.split.ids(dataset)
    write_predictions(folder, test)
    val = spec.scored(parts["val"], dataset)
    summary = {
        "model": spec.model,
        "best_model": spec.model,
        "best_trial": winner.trial,
        "config": spec.config,
        "parameters": winner.parameters,
        "val_accuracy": winner.val_accuracy,
        **{f"test_{name}": value for name, value in asdict(test.scores).items()},
        "dataset": dataset.info(),
        "test_majority": float(np.bincount(test.true).max() / len(test.true)),
        **spec.split.description(),
        "epochs": winner.whole_spec.epochs,
        "epoch_frames": winner.whole_spec.epoch_frames or len(parts["train"]),
        "val_frames": len(val),
        "test_frames": len(test.id),
        "seed": spec.seed,
        "init": spec.init,
        "notes": _notes(spec, dataset, parts),
        "warnings": _warnings(winner, dataset.labels[val], test),
        "versions": {
            "amc-search": amc.__version__,
            "python": platform.python_version(),
            **{name: version(name) for name in ("torch", "ray", "optuna", "numpy")},
        },
        **details,
        **sides.measure(dataset, parts),
    }
    if report:
        folder.write("report.html", report(Run(folder, summary)).encode())
    folder.write_json(SUMMARY, summary)
    return Run.open(folder.location)


def feeding_of(dataset: Dataset, train: Ids) -> Feeding:
    """From each class's training frames of the highest SNRs."""
    steps = dataset.info()["front_end"]
    if steps and "resample" in steps:
        return Feeding(steps=steps)
    classes = np.split(train, np.flatnonzero(np.diff(dataset.labels[train])) + 1)
    clearest = (ids if np.isnan(dataset.snrs[ids[0]]) else ids[-len(ids) // 5 :] for ids in classes)
    return Feeding.of_frames((dataset.frames(thin(ids, _MEASURED_FRAMES)) for ids in clearest), steps)


def _notes(spec: TrainingSpec, dataset: Dataset, parts: dict[str, Ids]) -> list[str]:
    lines = describe_merging(merging_transforms(dataset, parts["train"]), spec.config) if spec.config["augment"] else []
    if spec.config.get("impair_validation"):
        lines.append("Validation frames were impaired as by real radios. Test frames were not.")
    if weighs_classes(dataset.labels, parts):
        lines.append("The classes are unbalanced, so training and validation accuracy weigh each of them equally.")
    return [began_from(spec.init), *lines] if spec.init else lines


def began_from(init: str | None) -> str:
    return f"Training began from the trained weights of {init}, not from scratch."


def _warnings(winner: TrialRecord, val_labels: np.ndarray, test: Predictions) -> list[str]:
    counts = np.unique(val_labels, return_counts=True)[1]
    chance = 1 / len(counts) if unbalanced(counts) else counts.max() / len(val_labels)
    if winner.val_accuracy > chance + 4 * np.sqrt(chance * (1 - chance) * np.mean(1 / counts) / len(counts)):
        return []
    if winner.val_accuracy > (1 + chance) / 2:
        return [f"Some class has only {counts.min()} validation frames, too few to choose a model by."]
    if not winner.spec.config["normalize"]:
        cause = "The frames are not normalised, and may be too weak to learn from: try --set normalize=true."
    elif winner.total_frames < 200 * winner.spec.config["batch_size"]:
        cause = "Training took under 200 steps: try more --epochs, more --time or more data."
    else:
        cause = "The labels may not belong to the frames, or the learning rate may be far off."
    constant = f"The winner always answers {test.classes[test.predicted[0]]}. " * (len(set(test.predicted)) == 1)
    return [f"No model did clearly better than chance, which is {chance:.1%} here. {constant}{cause}"]
