"""Running a classifier over frames of a dataset."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from amc.data.batches import Feed
from amc.data.source import Ids, spans
from amc.evaluation.metrics import Scores, confusion_matrix
from amc.models.classifier import Classifier
from amc.system.device import is_gpu

_GPU_BATCH_FACTOR = 8
"""Of the training batch, which keeps activations for its backward pass and so needs about as much memory."""
_CPU_BATCH_SAMPLES = 2**14
"""Small enough for the activations to stay in cache."""


def scoring_batch(classifier: Classifier, device: torch.device) -> int:
    if is_gpu(device):
        return _GPU_BATCH_FACTOR * classifier.config.batch_size
    return max(1, _CPU_BATCH_SAMPLES // classifier.length)


def batched_logits(classifier: Classifier, feed: Feed, ids: Ids) -> Iterator[Tensor]:
    """The logits for `ids`, a batch at a time, left on the device."""
    classifier.eval()
    size = scoring_batch(classifier, feed.device)
    for iq in feed.stream([np.ascontiguousarray(ids[span]) for span in spans(len(ids), size)]):
        with torch.no_grad():
            logits = classifier(iq)
        yield logits


@dataclass(frozen=True, kw_only=True)
class Predictions:
    """For each frame. `true` and `predicted` index `classes`."""

    classes: list[str]
    id: Ids
    snr: np.ndarray
    snr_bin: np.ndarray
    group: Ids
    true: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray
    temperature: float
    level: float
    """These two are the classifier's."""
    robustness: dict[str, list] | None = None
    probabilities: np.ndarray | None = None
    """(frames, classes), where they were asked for."""

    @property
    def scores(self) -> Scores:
        return Scores.of(confusion_matrix(self.true, self.predicted, len(self.classes)))

    def table(self) -> pa.Table:
        names = pa.array(self.classes)
        frames = {
            "id": self.id,
            "snr": self.snr,
            "true": names.take(self.true),
            "predicted": names.take(self.predicted),
        }
        chances = () if self.probabilities is None else zip(self.classes, self.probabilities.T, strict=True)
        by_class = {f"p_{name}": column for name, column in chances}
        return pa.table(frames | {"confidence": self.confidence, "group": self.group} | by_class)

    def by_snr(self) -> dict[str, np.ndarray]:
        """The columns `snr`, `accuracy` and `frames`; empty for a dataset without SNRs."""
        known = ~np.isnan(self.snr)
        snrs, level, frames = np.unique(self.snr_bin[known], return_inverse=True, return_counts=True)
        hits = np.bincount(level, (self.true == self.predicted)[known], minlength=len(snrs))
        return {"snr": snrs, "accuracy": hits / frames, "frames": frames}


def predict_frames(
    classifier: Classifier, feed: Feed, ids: Ids, names: list[str] | None = None, *, probabilities: bool = False
) -> Predictions:
    """In float32. `names` are the classifier's for the dataset's classes, where they differ."""
    dataset = feed.dataset
    chances = torch.cat([logits.softmax(1) for logits in batched_logits(classifier.to(feed.device), feed, ids)])
    confidence, predicted = (column.cpu().numpy() for column in chances.max(1))
    labels = np.array([classifier.classes.index(name) for name in names or dataset.classes])
    return Predictions(
        classes=classifier.classes,
        id=ids,
        snr=dataset.snrs[ids],
        snr_bin=dataset.snr_bins[ids],
        group=dataset.groups[ids],
        true=labels[dataset.labels[ids]],
        predicted=predicted,
        confidence=confidence,
        temperature=classifier.temperature,
        level=classifier.level,
        probabilities=chances.cpu().numpy() if probabilities else None,
    )
