"""Accuracy, and F1 and recall as macro averages."""

from dataclasses import dataclass

import numpy as np


def confusion_matrix(true: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Counts of frames, (true, predicted)."""
    return np.bincount(true * classes + predicted, minlength=classes**2).reshape(classes, classes)


@dataclass(frozen=True)
class Scores:
    accuracy: float
    f1: float
    recall: float

    @classmethod
    def of(cls, confusion: np.ndarray) -> Scores:
        """The averages are over the classes that have frames."""
        present = confusion.sum(1) > 0
        hits, actual, claimed = (v[present] for v in (confusion.diagonal(), confusion.sum(1), confusion.sum(0)))
        return cls(
            accuracy=float(hits.sum() / actual.sum()),
            f1=float(np.mean(2 * hits / (actual + claimed))),
            recall=float(np.mean(hits / actual)),
        )
