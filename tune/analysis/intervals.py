"""How far a mean over seeds and test frames can be trusted."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import stats

from amc.data.dataset import Dataset
from amc.data.splits import Split
from amc.data.splits.balance import unbalanced

_UNSEEN = 0.4
"""A few groups may all be easy by luck. So one more is supposed, whose score is off by this much."""


@dataclass(frozen=True)
class Sample:
    """The test frames."""

    groups: np.ndarray
    """Frames with the same number are not independent."""
    weights: np.ndarray
    """They add up to one."""

    @classmethod
    def of(cls, groups: np.ndarray, labels: np.ndarray) -> Sample:
        """Unbalanced classes are weighed equally."""
        counts = np.bincount(labels)
        weights = 1 / counts[labels] if unbalanced(counts) else np.ones(len(labels))
        return cls(np.unique(groups, return_inverse=True)[1], weights / weights.sum())

    @classmethod
    def of_test(cls, dataset: Dataset, split: Split) -> Sample:
        test = split.ids(dataset)["test"]
        return cls.of(dataset.groups[test], dataset.labels[test])


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, outcomes: np.ndarray, level: float = 0.95, sample: Sample | None = None) -> Estimate:
        """From (seeds, frames) hits, or differences of hits. By default the frames are independent, and equal.

        Both another seed and another sample of groups would change the mean. All seeds meet the same frames, so
        their spread shows nothing of the second, and the variances are added. The chance of one seed on one frame
        is in both, which errs on the wide side. The degrees of freedom are Satterthwaite's.
        """
        seeds, frames = outcomes.shape
        sample = sample or Sample(np.arange(frames), np.full(frames, 1 / frames))
        mean, shares = float(outcomes.mean(0) @ sample.weights), np.bincount(sample.groups, sample.weights)
        if len(shares) < 2:
            return cls(mean, mean - 1, mean + 1)
        # The jackknife, which leaves out one group at a time. Unequal groups count for fewer, as Kish has it.
        moves = np.bincount(sample.groups, (outcomes.mean(0) - mean) * sample.weights) / (1 - shares)
        count = 1 / (shares**2).sum()
        by_group = (len(shares) - 1) * moves.var() + (len(shares) < frames) * (_UNSEEN / count) ** 2
        variances = np.array([(outcomes @ sample.weights).var(ddof=1) / seeds, by_group])
        margin = 0.0
        if (total := variances.sum()) > 1e-24:
            freedom = total**2 / (variances**2 / [seeds - 1, max(1, count - 1)]).sum()
            margin = float(stats.t.ppf((1 + level) / 2, freedom)) * math.sqrt(total)
        return cls(mean, mean - margin, mean + margin)

    @property
    def within_noise(self) -> bool:
        """Of a difference."""
        return self.low <= 0 <= self.high
