"""A signal of a capture, as the front end finds it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

Read = Callable[[int, int], np.ndarray]
"""Picklable. Takes a start and a count, and returns complex samples."""
LINE = 0.007
"""The bandwidth below which a signal is a bare carrier."""
_SPUR = 0.1
CLEARANCE = 0.6
"""How far a signal reaches from its centre, in bandwidths."""
_WIDEST = 0.75
"""A wider signal has no edges to find its centre by."""


def wrapped(frequency: float) -> float:
    return (frequency + 0.5) % 1 - 0.5


@dataclass(frozen=True, kw_only=True)
class Signal:
    bursts: np.ndarray
    """(bursts, 2): the samples at which it starts and stops being on the air, in order."""
    centre: float
    bandwidth: float
    """Of the band that holds the middle 94% of its power."""
    power: float
    """Within its bursts."""
    noise: float
    """The power that the noise would have if it were everywhere as in this band."""
    edges: tuple[float, ...] = ()
    """The nearest frequencies below and above that other signals reach while it is on the air."""

    @property
    def start(self) -> int:
        return int(self.bursts[0, 0])

    @property
    def stop(self) -> int:
        return int(self.bursts[-1, 1])

    @property
    def busy(self) -> int:
        """The samples of its bursts."""
        return int(np.diff(self.bursts).sum())

    @property
    def snr(self) -> float:
        """In dB, within its band and its bursts."""
        return 10 * math.log10(self.power / (self.noise * self.bandwidth))

    @property
    def off_centre(self) -> bool:
        """By more than the error of measuring it, which is that of a mean over its independent samples."""
        return self.bandwidth < _WIDEST and abs(self.centre) > self.bandwidth / math.sqrt(self.busy * self.bandwidth)

    def covers(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """How many samples of each of those spans lie in its bursts."""
        before = np.concatenate([[0], np.diff(self.bursts).ravel().cumsum()]).repeat(2)[1:-1]
        return np.interp(stops, self.bursts.ravel(), before) - np.interp(starts, self.bursts.ravel(), before)

    def shares_band(self, other: Signal) -> bool:
        return abs(wrapped(self.centre - other.centre)) < (self.bandwidth + other.bandwidth) / 2

    def is_spur_beside(self, other: Signal) -> bool:
        """A bare carrier that is much weaker is the receiver's own."""
        return self.bandwidth <= LINE and self.power <= _SPUR * other.power

    def among(self, others: Iterable[Signal]) -> Signal:
        """With the `edges` that those give it."""
        apart = ((other, wrapped(other.centre - self.centre)) for other in others if not other.is_spur_beside(self))
        return self._within(
            self.centre + math.copysign(max(0, abs(offset) - CLEARANCE * other.bandwidth), offset)
            for other, offset in apart
        )

    def _within(self, edges: Iterable[float]) -> Signal:
        upwards = sorted(edges, key=lambda edge: (edge - self.centre) % 1)
        return replace(self, edges=(*upwards[-1:], *upwards[:1]))

    def followed_by(self, later: Signal) -> Signal:
        """The two as one."""
        share = later.busy / (self.busy + later.busy)
        weight = share * later.power / (power := (1 - share) * self.power + share * later.power)
        return Signal(
            bursts=np.concatenate([self.bursts, later.bursts]),
            centre=wrapped(self.centre + weight * wrapped(later.centre - self.centre)),
            bandwidth=(1 - weight) * self.bandwidth + weight * later.bandwidth,
            power=power,
            noise=(1 - share) * self.noise + share * later.noise,
        )._within(self.edges + later.edges)
