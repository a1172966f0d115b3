"""Fitting a search into `--time`."""

import math
import re
import socket
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from amc.errors import UserError
from amc.models import configure, network_class
from amc.models.base import Config

_PAPER_SHARE = 0.7
"""Of the time, for trial 0, which is never pruned and should finish."""
_TEST_SHARE = 0.15
_FEWEST_EPOCHS = 4
"""Fewer would leave nothing to prune, so epochs are shortened instead."""
_FEWEST_SCORED = 256
_WRITING_SECONDS = 8.0
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def parse_duration(duration: str | float) -> float:
    if not isinstance(duration, str):
        seconds = float(duration)
    elif re.fullmatch(r"(\d+(\.\d+)?[smhd])+", duration):
        seconds = sum(float(n) * _UNITS[unit] for n, unit in re.findall(r"([\d.]+)(\w)", duration))
    else:
        seconds = 0
    if not 0 < seconds < math.inf:
        raise UserError(f"--time {duration} is not a duration. Give a number with a unit: 90s, 10m or 2h.")
    return seconds


@dataclass(frozen=True, kw_only=True)
class Capacity:
    """What an engine measured, with the paper's configuration in each of its lanes."""

    device: str
    node: str = field(default_factory=socket.gethostname)
    lanes: int
    """Trials to run at once."""
    train_speed: float
    """Frames per second, in each lane."""
    score_speed: float
    """Frames per second, when scoring alone."""
    start_seconds: float = 0.0
    """What a trial takes to start."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    """How long every trial trains. It is settled once, so that all trials of a search are comparable."""

    epochs: int
    epoch_frames: int
    val_frames: int
    test_frames: int

    def fitted(self, seconds: float, capacity: Capacity, batch_size: int) -> "Plan":
        """As much of this plan as lets the paper's configuration finish, and be tested, within `seconds`."""
        if seconds == math.inf:
            return self
        scored = max(_FEWEST_SCORED, int(_TEST_SHARE * seconds * capacity.score_speed))
        test_frames = min(self.test_frames, scored)
        available = seconds - _closing_seconds(test_frames, capacity) - capacity.start_seconds
        affordable = _PAPER_SHARE * available / self._epoch_seconds(capacity)
        epochs = min(self.epochs, max(_FEWEST_EPOCHS, int(affordable)))
        share = min(1, affordable / epochs)
        return Plan(
            epochs=epochs,
            epoch_frames=min(self.epoch_frames, max(batch_size, int(share * self.epoch_frames))),
            val_frames=min(self.val_frames, max(_FEWEST_SCORED, int(share * self.val_frames))),
            test_frames=test_frames,
        )

    def trial_seconds(self, capacity: Capacity, cost: float) -> float:
        """For a trial that takes `cost` times as long as the paper's configuration."""
        return capacity.start_seconds + self.epochs * self._epoch_seconds(capacity) * cost

    def closing_seconds(self, capacity: Capacity, cost: float) -> float:
        """For testing a winner of that `cost` and writing its results."""
        return _closing_seconds(self.test_frames * cost, capacity)

    def _epoch_seconds(self, capacity: Capacity) -> float:
        return self.epoch_frames / capacity.train_speed + capacity.lanes * self.val_frames / capacity.score_speed


def _closing_seconds(frames: float, capacity: Capacity) -> float:
    return _WRITING_SECONDS + capacity.start_seconds + 1.25 * frames / capacity.score_speed


def relative_cost(model: str, config: dict[str, Any], paper: dict[str, Any], length: int) -> float:
    """About how many times as long `config` trains as `paper` does.

    Small networks reach less of a device's arithmetic rate, so time grows more slowly than operations do.
    """
    own, reference = (_operations(model, _network_settings(c), length) for c in (config, paper))
    return (own / reference) ** (0.7 if own < reference else 1)


def _network_settings(config: dict[str, Any]) -> tuple[tuple[str, Any], ...]:
    return tuple((name, value) for name, value in config.items() if name not in Config.model_fields)


@lru_cache(maxsize=4096)
def _operations(model: str, settings: tuple[tuple[str, Any], ...], length: int) -> int:
    try:
        with torch.random.fork_rng(devices=[]), torch.no_grad(), FlopCounterMode(display=False) as counter:
            network_class(model)(configure(model, dict(settings), length), length, 2).eval()(torch.zeros(1, 2, length))
    except Exception:  # The trial itself will meet this error, and report it.
        return 1
    return max(1, counter.get_total_flops())
