"""Fitting a training's schedule to an allowance of time, however fast its steps turn out to be."""

import math

from amc.training.spec import Allowance

_VALIDATION_COST = 0.5
"""Of a frame, against training on it. It stands in until a validation has been timed."""
_JUDGED_STEPS, _OVERRUN = 3, 2


class Clock:
    """Each reading is the training's age in seconds."""

    def __init__(self, allowance: Allowance, val_steps: float, restored: float, share: float) -> None:
        """`val_steps` is the number of batches that the validation frames would fill."""
        self._end = min(allowance.seconds, restored + allowance.within)
        self._expendable, self._val_steps = allowance.expendable, val_steps
        self.share = min(1, max(share, restored / allowance.seconds))
        """Of the schedule, that lies behind."""
        self._read_at: float | None = None
        self._steps, self._step_seconds, self._val_seconds = 0, math.inf, 0.0

    def stepped(self, now: float, steps: int, validations_left: int) -> None:
        """What is left of the schedule is spread over what is left of the time, less that of the validations."""
        before, self._read_at = self._read_at, now
        if before is None:
            return
        self._steps += steps
        self._step_seconds = min(self._step_seconds, (now - before) / steps)
        reserved = min(validations_left * self._validation(), self._end / 2)
        left = self._end - reserved - before
        self.share = 1 if left <= now - before else self.share + (1 - self.share) * (now - before) / left

    def validated(self, now: float) -> None:
        self._val_seconds, self._read_at = now - (self._read_at or now), now

    def gives_up(self, now: float) -> bool:
        """Whether even one validation would take it far beyond its allowance."""
        foreseen = self._validation() if self._steps >= _JUDGED_STEPS else 0
        expected = max(now, (self._read_at or now) + foreseen)
        return self._expendable and not self._val_seconds and expected > _OVERRUN * self._end + 1

    def _validation(self) -> float:
        return self._val_seconds or _VALIDATION_COST * self._val_steps * self._step_seconds
