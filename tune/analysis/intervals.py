"""How far a mean over seeds and test frames can be trusted."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import stats


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, outcomes: np.ndarray, level: float = 0.95) -> "Estimate":
        """From (seeds, frames) hits, or differences of hits.

        Both another seed and another sample of frames would change the mean. All seeds meet the same frames, so
        their spread shows nothing of the second, and the variances are added. The chance of one seed on one frame
        is in both, which errs on the wide side. The degrees of freedom are Satterthwaite's.
        """
        counts = np.array(outcomes.shape)
        variances = np.array([outcomes.mean(1 - axis).var(ddof=1) for axis in (0, 1)]) / counts
        mean, margin = float(outcomes.mean()), 0.0
        if total := variances.sum():
            freedom = total**2 / (variances**2 / (counts - 1)).sum()
            margin = float(stats.t.ppf((1 + level) / 2, freedom)) * math.sqrt(total)
        return cls(mean, mean - margin, mean + margin)

    @property
    def within_noise(self) -> bool:
        """Of a difference."""
        return self.low <= 0 <= self.high
