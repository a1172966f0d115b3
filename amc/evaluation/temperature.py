"""Temperature scaling (Guo et al., 2017): one number that makes confidence match accuracy, and changes no answer."""

import numpy as np
import torch
from torch import Tensor

from amc.data.batches import Feed
from amc.data.source import Ids
from amc.data.splits import thin
from amc.evaluation.scoring import batched_logits
from amc.models.classifier import Classifier

TEMPERATURE_FRAMES = 5000
_LEVEL_FRAMES = 500


def fit_temperature(logits: Tensor, labels: Tensor) -> float:
    """The one of highest likelihood.

    Each label is doubted by one part in their number. Otherwise a model that made no mistake on them would be
    sharpened without end.
    """
    from scipy.optimize import minimize_scalar  # Every worker imports this module, and one comes here.

    def loss(log_temperature: float) -> float:
        scaled = logits.double() / np.exp(log_temperature)
        return torch.nn.functional.cross_entropy(scaled, labels, label_smoothing=1 / (len(labels) + 1)).item()

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 5), method="bounded").x))


def fit_confidence(classifier: Classifier, feed: Feed, val: Ids) -> None:
    """Set the temperature and level of a classifier that has none yet, from validation frames."""
    dataset, ids = feed.dataset, thin(val, TEMPERATURE_FRAMES)
    logits = torch.cat(list(batched_logits(classifier.to(feed.device), feed, ids))).cpu()
    classifier.temperature = fit_temperature(logits, torch.from_numpy(dataset.labels[ids]))
    frames = dataset.frames(thin(ids, _LEVEL_FRAMES)).astype(np.float64)
    classifier.level = float(np.median(np.sqrt(2 * np.mean(frames**2, axis=(1, 2))))) or 1.0
