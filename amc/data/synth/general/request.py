"""What a modulator of the general set is asked for, and the draws that they all need."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from amc.data.synth.modulators import Real

_PREAMBLES = 0.2
"""The share of binary signals that start with alternating bits, as packets do."""


@dataclass(frozen=True)
class Request:
    """For clean signals (frames, samples) that are centred on zero frequency. Each draw is (frames, 1)."""

    rng: Generator
    bandwidth: Real
    """(frames, 1), in cycles per sample."""
    samples: int
    kept: slice
    """The samples that become the frame."""

    def __len__(self) -> int:
        return len(self.bandwidth)

    @property
    def length(self) -> int:
        return self.kept.stop - self.kept.start

    @property
    def time(self) -> Real:
        return np.arange(self.samples, dtype=np.float32)

    def rows(self, chosen: NDArray[np.bool_]) -> Self:
        return replace(self, bandwidth=self.bandwidth[chosen])

    def uniform(self, low: float | Real, high: float | Real) -> Real:
        return (low + (high - low) * self.rng.random((len(self), 1))).astype(np.float32)

    def log_uniform(self, low: float | Real, high: float | Real) -> Real:
        """`low` wherever `high` is below it."""
        return np.exp(self.uniform(np.log(low), np.log(np.maximum(low, high))))

    def chance(self, share: float) -> NDArray[np.bool_]:
        return self.uniform(0, 1) < share

    def sign(self) -> Real:
        return np.sign(self.chance(0.5) - np.float32(0.5))

    def moment(self) -> Real:
        """A time in the first three quarters of the frame, at which to start a pulse that must be seen."""
        return self.kept.start + self.uniform(0, 0.75 * self.length)

    def symbols(self, order: int, count: int, rate: Real) -> NDArray[np.integer]:
        """`count` random symbols below `order` for each frame, to be sent at `rate` symbols a sample."""
        symbols, place = self.rng.integers(order, size=(len(self), count)), np.arange(count)
        if order > 2:
            return symbols
        preamble = self.chance(_PREAMBLES) * rate * (self.kept.start + self.uniform(0, 0.6 * self.length))
        return np.where(place < preamble, (place + symbols[:, :1]) % 2, symbols)
