"""`amc evaluate`: score a stored model."""

from dataclasses import asdict
from typing import Any

from amc.console import note
from amc.data.dataset import Dataset
from amc.data.options import Data, Selection
from amc.data.prepare import Location, open_dataset
from amc.data.splits import PARTS, Split
from amc.errors import UserError, unknown
from amc.evaluation.classifier import Classifier
from amc.evaluation.scoring import predict_frames
from amc.training.device import local_device
from amc.training.feed import Feed


def evaluate(model_dir: Location, data: Location | Data | Dataset, *, split: str = "test") -> dict[str, Any]:
    """`accuracy`, `f1`, `recall` and `by_snr` on one part of the split that the model was trained with."""
    if split not in (*PARTS, "all"):
        raise unknown("split", split, (*PARTS, "all"))
    classifier = Classifier.load(model_dir)
    dataset = open_dataset(data)
    origin = classifier.trained_on
    same_data = origin["fingerprint"] == dataset.manifest["fingerprint"]
    if same_data and not dataset.selection:
        dataset = dataset.select(Selection(**origin["selection"]))
    if dataset.length != classifier.length:
        raise UserError(
            f"The model takes frames of {classifier.length} samples, and {dataset.name} has {dataset.length}."
        )
    if strangers := [name for name in dataset.classes if name not in classifier.classes]:
        names = ", ".join(strangers)
        raise UserError(f"The model does not know these classes of {dataset.name}: {names}. Choose with --classes.")
    if not same_data:
        note(f"The model was trained on other data, {origin['name']}. Frames in both would inflate the score.")
    parts = Split.parse(origin["split"], origin["split_seed"])
    ids = dataset.ids if split == "all" else parts.ids(dataset)[split]
    predictions = predict_frames(classifier, Feed(dataset, local_device()), ids)
    by_snr = predictions.by_snr()
    return {
        **asdict(predictions.scores),
        "by_snr": {
            int(snr) if snr.is_integer() else snr: accuracy
            for snr, accuracy in zip(by_snr["snr"].tolist(), by_snr["accuracy"].tolist(), strict=True)
        },
        "frames": len(ids),
        "dataset": dataset.name,
    }
