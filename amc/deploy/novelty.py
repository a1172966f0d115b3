"""How unlike every known signal a signal is.

A classifier is often sure of a class that it never saw, so its confidence does not tell. All its logits do, averaged
over a signal's frames: those of a new class lie where no known signal's lie. The score is the distance to the nearest
exemplars, set against how densely those lie themselves, much as in the local outlier factor (Breunig et al., 2000).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from amc.data.source import spans
from amc.errors import DamagedError
from amc.models.weights import decode, encode
from amc.storage import Folder

_FILE = "model.exemplars"
_NEIGHBOURS = 10
_DENSITY_POWER = 0.6
_SHRINKAGE = 0.1
_KNOWN = 0.965
"""The share of the exemplars that the others would take for known."""


def signature(chances: np.ndarray) -> np.ndarray:
    """Of a signal, from its frames' probabilities (frames, classes)."""
    logits = np.log(chances.clip(1e-30)).mean(0)
    return logits - logits.mean()


@dataclass(frozen=True)
class Exemplars:
    mean: np.ndarray
    whitening: np.ndarray
    """Of the variation within a class."""
    points: np.ndarray
    """(exemplars, classes), of unit length."""
    spacing: np.ndarray
    """Each one's distance from its nearest."""
    limit: np.ndarray
    """The score above which a signal is unknown."""

    @classmethod
    def fit(cls, signatures: np.ndarray, labels: np.ndarray) -> Self:
        within = np.concatenate([(own := signatures[labels == label]) - own.mean(0) for label in np.unique(labels)])
        covariance = within.T @ within / len(within)
        covariance += (_SHRINKAGE * covariance.diagonal().mean() + 1e-9) * np.eye(len(covariance))
        mean, whitening = signatures.mean(0), np.linalg.inv(np.linalg.cholesky(covariance)).T
        points = _unit((signatures - mean) @ whitening)
        spacing, nearest = _nearest(points, points, skipped=1)
        return cls(mean, whitening, points, spacing, np.quantile(_scores(spacing, spacing[nearest]), [_KNOWN]))

    def unknown(self, signatures: np.ndarray) -> np.ndarray:
        distance, nearest = _nearest(_unit((signatures - self.mean) @ self.whitening), self.points)
        return _scores(distance, self.spacing[nearest]) > self.limit

    def save(self, folder: Folder) -> None:
        tensors = {name: torch.tensor(value).float().contiguous() for name, value in vars(self).items()}
        folder.write(_FILE, encode(tensors, {"format_version": "1"}))

    @classmethod
    def load(cls, folder: Folder) -> Self | None:
        """Those of a MODEL_DIR, if it has any."""
        try:
            stored = decode(folder.read(_FILE))[0] if folder.has(_FILE) else {}
        except ValueError:
            raise DamagedError(f"{folder / _FILE} is damaged. Restore it.") from None
        return cls(**{name: value.numpy() for name, value in stored.items()}) if stored else None


def _unit(x: np.ndarray) -> np.ndarray:
    return (x / np.linalg.norm(x, axis=1, keepdims=True).clip(1e-9)).astype(np.float32)


def _nearest(x: np.ndarray, points: np.ndarray, skipped: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The mean cosine distance of each to its nearest points, and their numbers."""
    count = min(len(points), _NEIGHBOURS + skipped)
    tops = [torch.from_numpy(x[span] @ points.T).topk(count) for span in spans(len(x), 512)]
    alike, numbers = (torch.cat(parts)[:, skipped:] for parts in zip(*tops, strict=True))
    return 1 - alike.mean(1).numpy(), numbers.numpy()


def _scores(distance: np.ndarray, spacings: np.ndarray) -> np.ndarray:
    return distance / spacings.mean(1).clip(1e-9) ** _DENSITY_POWER
