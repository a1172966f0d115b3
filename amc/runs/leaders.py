"""The best trials of a search, each stored as a model. None of them meets a test frame here."""

import shutil
from collections.abc import Collection

from amc.data.batches import Feed
from amc.data.dataset import Dataset
from amc.data.splits import thin
from amc.evaluation.temperature import fit_confidence
from amc.runs.run import LEADERS, leader_name
from amc.runs.winner import load_winner, store_model
from amc.storage import Folder
from amc.training.checkpoint import Checkpoint
from amc.training.spec import TrainingSpec

_CALIBRATION_FRAMES = 1000
"""Fewer than for the winner, since a search's time is spent by now."""

Calibration = tuple[float, float]
"""The temperature and the level."""


def calibrate(spec: TrainingSpec, checkpoint: Checkpoint, feed: Feed) -> Calibration:
    classifier = load_winner(spec, checkpoint, feed.dataset)
    frames = min(_CALIBRATION_FRAMES, spec.val_frames or _CALIBRATION_FRAMES)
    fit_confidence(classifier, feed, thin(feed.split(spec.split)["val"], frames))
    return classifier.temperature, classifier.level


def write_leader(
    run: Folder, trial: int, spec: TrainingSpec, checkpoint: Checkpoint, dataset: Dataset, calibration: Calibration
) -> None:
    store_model(run / LEADERS / leader_name(trial), spec, checkpoint, dataset, *calibration)


def drop_leaders(run: Folder, kept: Collection[int]) -> None:
    """Those that an extended search has overtaken."""
    for name in set((run / LEADERS).names()) - set(map(leader_name, kept)):
        if name.removeprefix("trial-").isdigit():
            _delete(run / LEADERS / name)


def _delete(folder: Folder) -> None:
    if not folder.remote:
        shutil.rmtree(folder.location)
        return
    for name in folder.names():
        folder.delete(name) if folder.has(name) else _delete(folder / name)
