"""Filters over a capture that give the same samples wherever a reading starts and ends."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from amc.data.formats.captures.recording import Read
from amc.data.source import spans

MOST_PHASES = 1000
_FILTER_REACH = 10
"""Of `resample_poly`'s filter, to each side, in samples at the lower of the two rates."""
_HILBERT_REACH = 255
_READ_SAMPLES = 2**21


def nearest_ratio(exact: Fraction) -> Fraction | None:
    """The nearest fraction whose terms are at most 1,000, if it lies in their range."""
    if not Fraction(1, MOST_PHASES) <= exact <= MOST_PHASES:
        return None
    return exact.limit_denominator(MOST_PHASES) if exact <= 1 else 1 / (1 / exact).limit_denominator(MOST_PHASES)


@dataclass(frozen=True)
class Resampled:
    """An unbroken stretch at `ratio` times its rate, counted from its own start."""

    read: Read
    stretch: range
    ratio: Fraction

    def __call__(self, start: int, count: int) -> np.ndarray:
        if self.ratio == 1:
            return self.read(self.stretch.start + start, count)
        pieces = spans(count, math.ceil(_READ_SAMPLES * self.ratio))
        return np.concatenate([self._piece(start + span.start, start + span.stop) for span in pieces])

    def _piece(self, start: int, stop: int) -> np.ndarray:
        from scipy.signal import resample_poly

        up, down = self.ratio.as_integer_ratio()
        halo = _FILTER_REACH * max(up, down) // up + 2
        # Reading from a multiple of `down` keeps the filter in phase with the stretch's start.
        first = max(0, start * down // up - halo) // down * down
        last = min(len(self.stretch), math.ceil(stop / self.ratio) + halo)
        samples = self.read(self.stretch.start + first, last - first).astype(np.complex64, copy=False)
        i, q = resample_poly(np.stack([samples.real, samples.imag]), up, down, axis=1)
        return (i + 1j * q)[start - first * up // down :][: stop - start]


@dataclass(frozen=True)
class Analytic:
    """A real signal of `total` samples, with its Hilbert transform as Q."""

    read: Read
    total: int

    def __call__(self, start: int, count: int) -> np.ndarray:
        from scipy.signal import oaconvolve

        lags = np.arange(-_HILBERT_REACH, _HILBERT_REACH + 1)
        taps = np.divide(2 / np.pi, lags, where=lags % 2 == 1, out=np.zeros(len(lags))) * np.kaiser(len(lags), 8)
        first, last = max(0, start - _HILBERT_REACH), min(self.total, start + count + _HILBERT_REACH)
        real = self.read(first, last - first)
        imag = oaconvolve(real, taps.astype(np.float32))[_HILBERT_REACH:-_HILBERT_REACH]
        return (real + 1j * imag)[start - first :][:count].astype(np.complex64)
