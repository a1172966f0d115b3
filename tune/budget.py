"""Fitting a search into `--time`."""

import math
import re
import socket
from dataclasses import dataclass, field, replace

from amc.errors import UserError
from amc.evaluation.calibration import CALIBRATION_FRAMES

_PAPER_SHARE = 0.7
"""Of the time, for trial 0, which is never pruned and should finish."""
_TEST_SHARE = 0.15
_FEWEST_EPOCHS = 4
"""Fewer would leave nothing to prune, so epochs are shortened instead."""
_FEWEST_SCORED = 256
_WRITING_SECONDS = 12.0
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
    val_speed: float
    score_speed: float
    """Frames per second of a trial's validation and of the winner's test, each with the device to itself."""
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
        scored = self.scored_within(seconds, capacity, _TEST_SHARE)
        available = seconds - scored.closing_seconds(capacity, 1) - capacity.start_seconds
        affordable = _PAPER_SHARE * available / self._epoch_seconds(capacity)
        epochs = min(self.epochs, max(_FEWEST_EPOCHS, int(affordable)))
        share = min(1, affordable / epochs)
        return Plan(
            epochs=epochs,
            epoch_frames=min(self.epoch_frames, max(batch_size, int(share * self.epoch_frames))),
            val_frames=min(scored.val_frames, max(_FEWEST_SCORED, int(share * self.val_frames))),
            test_frames=scored.test_frames,
        )

    def scored_within(self, seconds: float, capacity: Capacity, val_share: float) -> "Plan":
        """With no more frames in the test, and in one validation, than their shares of `seconds` allow."""
        speeds = val_share * capacity.val_speed, _TEST_SHARE * capacity.score_speed
        val, test = (max(_FEWEST_SCORED, int(seconds * speed)) for speed in speeds)
        return replace(self, val_frames=min(self.val_frames, val), test_frames=min(self.test_frames, test))

    def trial_seconds(self, capacity: Capacity, cost: float) -> float:
        """For a trial that takes `cost` times as long as the paper's configuration."""
        return capacity.start_seconds + self.epochs * self._epoch_seconds(capacity) * cost

    def closing_seconds(self, capacity: Capacity, cost: float) -> float:
        """For calibrating and testing a winner of that `cost`, and writing its results."""
        frames = self.test_frames + min(self.val_frames, CALIBRATION_FRAMES)
        return _WRITING_SECONDS + capacity.start_seconds + 1.25 * cost * frames / capacity.score_speed

    def _epoch_seconds(self, capacity: Capacity) -> float:
        return self.epoch_frames / capacity.train_speed + capacity.lanes * self.val_frames / capacity.val_speed
