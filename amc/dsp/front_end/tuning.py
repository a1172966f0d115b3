"""Centring and resampling a part of a capture. Each gives the same samples wherever a reading starts and ends."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

import numpy as np

from amc.dsp.front_end.signal import Read

MOST_PHASES = 1000
_FILTER_REACH = 10
"""Of the low-pass filter, to each side, in periods of twice its cutoff. It is `resample_poly`'s own."""
_READ_SAMPLES = 2**21
_TURN = 512


def nearest_ratio(exact: Fraction) -> Fraction | None:
    """The nearest fraction whose terms are at most 1,000, if it lies in their range."""
    if not Fraction(1, MOST_PHASES) <= exact <= MOST_PHASES:
        return None
    return exact.limit_denominator(MOST_PHASES) if exact <= 1 else 1 / (1 / exact).limit_denominator(MOST_PHASES)


@dataclass(frozen=True)
class Tuned:
    """An unbroken stretch at `ratio` times its rate, counted from its own start."""

    read: Read
    stretch: range
    ratio: Fraction = Fraction(1)
    centre: float = 0.0
    """The frequency that is moved to zero."""
    cutoff: float = 0.5
    """What lies further than this from `centre` is removed."""

    def __len__(self) -> int:
        return math.floor(len(self.stretch) * self.ratio)

    def __call__(self, start: int, count: int) -> np.ndarray:
        if self.ratio == 1 and self.cutoff >= 0.5:
            return self._centred(self.stretch.start + start, count)
        step = math.ceil(_READ_SAMPLES * self.ratio)
        ends = ((first, min(first + step, start + count)) for first in range(start, start + count, step))
        return np.concatenate([self._piece(*each) for each in ends])

    def frames(self, starts: np.ndarray, length: int) -> np.ndarray:
        """(frames, 2, length), from ascending `starts`. Long gaps between them are not read."""
        frames = np.empty((len(starts), 2, length), np.float32)
        for rows in np.split(np.arange(len(starts)), np.flatnonzero(np.diff(starts) > 2 * length) + 1):
            first = int(starts[rows[0]])
            samples = self(first, int(starts[rows[-1]]) - first + length)
            windows = np.lib.stride_tricks.sliding_window_view(np.stack([samples.real, samples.imag]), length, 1)
            frames[rows[0] : rows[-1] + 1] = windows[:, starts[rows] - first].swapaxes(0, 1)
        return frames

    def _centred(self, start: int, count: int) -> np.ndarray:
        samples = self.read(start, count)
        if not self.centre:
            return samples
        # The product of two short tables is far quicker than an exponential of each sample.
        places = np.arange(start, start + count, _TURN), np.arange(_TURN)
        coarse, fine = (np.exp(-2j * np.pi * (self.centre * each % 1)).astype(np.complex64) for each in places)
        return np.asarray(samples * np.outer(coarse, fine).ravel()[:count])

    def _piece(self, start: int, stop: int) -> np.ndarray:
        from scipy.signal import resample_poly

        up, down = self.ratio.as_integer_ratio()
        period = max(up, down, math.ceil(up / (2 * self.cutoff)))
        halo = _FILTER_REACH * period // up + 2
        # Reading from a multiple of `down` keeps the filter in phase with the stretch's start.
        first = max(0, start * down // up - halo) // down * down
        last = min(len(self.stretch), math.ceil(stop / self.ratio) + halo)
        samples = self._centred(self.stretch.start + first, last - first).astype(np.complex64, copy=False)
        parts = np.stack([samples.real, samples.imag])
        if up == down:  # resample_poly would not filter.
            from scipy.signal import oaconvolve

            i, q = oaconvolve(parts, _low_pass(period, 2 * self.cutoff)[None], "same", axes=1)
        else:
            i, q = resample_poly(parts, up, down, 1, _low_pass(period, min(1 / max(up, down), 2 * self.cutoff / up)))
        return (i + 1j * q)[start - first * up // down :][: stop - start]


@lru_cache(maxsize=64)
def _low_pass(period: int, cutoff: float) -> np.ndarray:
    from scipy.signal import firwin

    return np.asarray(firwin(2 * _FILTER_REACH * period + 1, cutoff, window=("kaiser", 5.0)), np.float32)
