"""`amc evaluate`: score a stored model."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet

from amc.data.batches import Feed
from amc.data.dataset import Dataset
from amc.data.options import Data, Selection
from amc.data.prepare import Location, open_dataset
from amc.data.splits import PARTS, Split
from amc.errors import UserError, unknown
from amc.evaluation.scoring import predict_frames
from amc.models.class_names import match_classes
from amc.models.classifier import Classifier
from amc.storage import replacing
from amc.system.console import note
from amc.system.device import local_device


def evaluate(
    model_dir: Location,
    data: Location | Data | Dataset,
    *,
    split: str = "test",
    code: Location | None = None,
    out: Location | None = None,
) -> dict[str, Any]:
    """`accuracy`, `f1`, `recall`, `by_snr` and `by_class` on one part of the split that the model was trained with.

    Frames of the classes that the model does not know are left out, and those classes listed as `unmatched`.
    The Parquet file `out` gets each frame's prediction, with every class's probability.
    """
    if split not in (*PARTS, "all"):
        raise unknown("split", split, (*PARTS, "all"))
    if out is not None and (not str(out).endswith(".parquet") or "://" in str(out) or Path(out).is_dir()):
        raise UserError(f"--out must be a file on disk whose name ends in .parquet, not {out}.")
    classifier = Classifier.load(model_dir, code)
    dataset = open_dataset(data)
    origin = classifier.trained_on
    same_data = origin["fingerprint"] == dataset.manifest["fingerprint"]
    if same_data and not dataset.selection:
        dataset = dataset.select(Selection(**origin["selection"]))
    if dataset.length != classifier.length:
        raise UserError(
            f"The model takes frames of {classifier.length} samples, and {dataset.name} has {dataset.length}."
        )
    matched = match_classes(dataset.classes, classifier.classes)
    unmatched = [name for name in dataset.classes if name not in matched]
    if not matched:
        raise UserError(
            f"No class of {dataset.name} ({', '.join(unmatched)}) is one of the model's "
            f"({', '.join(classifier.classes)}). Name numbered classes with --class-names."
        )
    if unmatched:
        note(f"Left out, since the model has no class of that name: {', '.join(unmatched)}.")
    if not same_data:
        note(f"The model was trained on other data, {origin['name']}. Frames in both would inflate the score.")
    if origin.get("init"):
        note(f"The model's training began from the trained weights of {origin['init']}.")
    parts = Split.stored(origin) if same_data else replace(Split.stored(origin), mends=True)
    ids = dataset.ids if split == "all" else parts.ids(dataset)[split]
    ids = ids[np.isin(dataset.classes, list(matched))[dataset.labels[ids]]]
    if not len(ids):
        raise UserError(f"The {split} split of {dataset.name} has no frame of the model's classes. Try --split all.")
    names = [matched.get(name, classifier.classes[0]) for name in dataset.classes]  # No unmatched frame is left.
    predictions = predict_frames(classifier, Feed(dataset, local_device()), ids, names, probabilities=bool(out))
    if out:
        with replacing(Path(out).expanduser()) as partial:
            pyarrow.parquet.write_table(predictions.table(), partial)
    by_snr, hits = predictions.by_snr(), predictions.true == predictions.predicted
    present, counts = np.unique(predictions.true, return_counts=True)
    return {
        **asdict(predictions.scores),
        "by_snr": {
            int(snr) if snr.is_integer() else snr: accuracy
            for snr, accuracy in zip(by_snr["snr"].tolist(), by_snr["accuracy"].tolist(), strict=True)
        },
        "by_class": {classifier.classes[label]: float(hits[predictions.true == label].mean()) for label in present},
        "majority": float(counts.max() / len(ids)),
        "frames": len(ids),
        "groups": len(np.unique(predictions.group)),
        "dataset": dataset.name,
        "matched": matched,
        "unmatched": unmatched,
    }
