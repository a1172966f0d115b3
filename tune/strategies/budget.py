"""Fitting a search into `--time`."""

import math
import socket
from dataclasses import dataclass, field, replace
from typing import Any

from amc.evaluation.robustness import scored_frames
from amc.evaluation.temperature import TEMPERATURE_FRAMES
from amc.training.spec import TrainingSpec

_DEFAULT_SHARE = 0.7
"""Of the time, for trial 0, which is never pruned and should finish."""
_TEST_SHARE = 0.15
_FEWEST_EPOCHS = 4
"""Fewer would leave nothing to prune, so epochs are shortened instead."""
_FEWEST_SCORED = 256
_WRITING_SECONDS = 7.0
_UNMEASURED = 1e9


@dataclass(frozen=True, kw_only=True)
class Capacity:
    """What a worker measured, with the strategy's first example in each of its lanes."""

    device: str
    node: str = field(default_factory=socket.gethostname)
    lanes: int
    """Trials to run at once."""
    train_speed: float = _UNMEASURED
    """Frames per second, in each lane."""
    val_speed: float = _UNMEASURED
    score_speed: float = _UNMEASURED
    """Frames per second of a trial's validation and of the winner's test, each with the device to itself."""
    start_seconds: float = 0.0
    """What a trial takes to start."""

    @property
    def validation_cost(self) -> float:
        """The training frames of one lane that take as long as a validation frame."""
        return self.lanes * self.train_speed / self.val_speed


@dataclass(frozen=True)
class Plan:
    """How long every trial trains. It is settled once, so that all trials of a search are comparable."""

    epochs: int
    epoch_frames: int
    val_frames: int
    test_frames: int

    def spec(self, model: str, config: dict[str, Any], seed: int) -> TrainingSpec:
        lengths: dict[str, Any] = {
            "epochs": self.epochs,
            "epoch_frames": self.epoch_frames,
            "val_frames": self.val_frames,
        }
        return TrainingSpec(model=model, config=config, seed=seed, **lengths)

    def fitted(self, seconds: float, capacity: Capacity, batch_size: int) -> Plan:
        """As much of this plan as lets the default configuration finish, and be tested, within `seconds`."""
        if seconds == math.inf:
            return self
        scored = self.scored_within(_TEST_SHARE * seconds * capacity.lanes, seconds, capacity)
        available = seconds - scored.closing_seconds(capacity, 1) - capacity.start_seconds
        affordable = _DEFAULT_SHARE * available / self._epoch_seconds(capacity)
        epochs = min(self.epochs, max(_FEWEST_EPOCHS, int(affordable)))
        share = min(1, affordable / epochs)
        epoch_frames = min(self.epoch_frames, max(batch_size, int(share * self.epoch_frames)))
        val_frames = min(scored.val_frames, max(_FEWEST_SCORED, int(share * self.val_frames)))
        return Plan(epochs, epoch_frames, val_frames, scored.test_frames)

    def scored_within(self, val_seconds: float, seconds: float, capacity: Capacity) -> Plan:
        """With no more frames in a validation than `val_seconds` allow, nor in the test than its share of `seconds`."""
        counts = val_seconds * capacity.val_speed / capacity.lanes, _TEST_SHARE * seconds * capacity.score_speed
        val, test = (max(_FEWEST_SCORED, int(count)) for count in counts)
        return replace(self, val_frames=min(self.val_frames, val), test_frames=min(self.test_frames, test))

    def trial_seconds(self, capacity: Capacity, cost: float) -> float:
        """For a trial that takes `cost` times as long as the default configuration."""
        return capacity.start_seconds + self.epochs * self._epoch_seconds(capacity) * cost

    def closing_seconds(self, capacity: Capacity, cost: float) -> float:
        """For calibrating and testing a winner of that `cost`, and writing its results."""
        frames = self.test_frames + scored_frames(self.test_frames) + min(self.val_frames, TEMPERATURE_FRAMES)
        return _WRITING_SECONDS + capacity.start_seconds + 1.25 * cost * frames / capacity.score_speed

    def _epoch_seconds(self, capacity: Capacity) -> float:
        return (self.epoch_frames + self.val_frames * capacity.validation_cost) / capacity.train_speed
