"""Learning-rate schedules."""

import math

from amc.models.base import Config

_WARM_UP = 0.05


def learning_rate(config: Config, step: int, steps_per_epoch: int, epochs: int) -> float:
    """The rate for `step`, counted from 0."""
    match config.schedule:
        case "constant":
            return config.lr
        case "step":  # AvgNet's, which CTGNet builds on
            return config.lr * 0.8 ** (step // steps_per_epoch // 10)
        case "cosine":
            steps = steps_per_epoch * epochs
            return config.lr * min(1, (step + 1) / (_WARM_UP * steps)) * (1 + math.cos(math.pi * step / steps)) / 2
