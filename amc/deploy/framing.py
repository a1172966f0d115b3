"""Cutting a recording of any length into frames, a bounded piece at a time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from amc.data.formats.captures import Recording
from amc.errors import UserError

PIECE_SAMPLES = 2**20
_MOST_PHASES = 1000
_FILTER_REACH = 10
"""Of `resample_poly`'s filter, to each side, in samples at the lower of the two rates."""


def parse_ratio(ratio: str | float | Fraction) -> Fraction:
    """The nearest fraction whose terms are at most 1,000."""
    try:
        exact = Fraction(ratio)
    except (ValueError, ZeroDivisionError, OverflowError):
        exact = Fraction(0)
    if not Fraction(1, _MOST_PHASES) <= exact <= _MOST_PHASES:
        raise UserError(
            f"--resample must be from 1/{_MOST_PHASES} to {_MOST_PHASES}, not {ratio}. Give the model's samples per "
            "symbol over the capture's, such as 8/100."
        )
    return exact.limit_denominator(_MOST_PHASES) if exact <= 1 else 1 / (1 / exact).limit_denominator(_MOST_PHASES)


@dataclass(frozen=True, kw_only=True)
class Piece:
    """Some frames of an unbroken stretch of a recording."""

    recording: str
    read: Callable[[int, int], np.ndarray]
    stretch: range
    """In the recording's samples."""
    places: range
    """Where the frames start, in resampled samples from the stretch's start."""
    length: int
    ratio: Fraction

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each frame starts and ends, in the recording's samples."""
        places = np.arange(self.places.start, self.places.stop, self.places.step)
        up, down = self.ratio.as_integer_ratio()
        return self.stretch.start + places * down // up, self.stretch.start + (places + self.length) * down // up

    def frames(self) -> np.ndarray:
        """(frames, 2, length), the same wherever the pieces were divided."""
        up, down = self.ratio.as_integer_ratio()
        halo = 0 if up == down else _FILTER_REACH * max(up, down) // up + 2
        # Reading from a multiple of `down` keeps the filter in phase with the stretch's start.
        first = max(0, self.places[0] * down // up - halo) // down * down
        last = min(len(self.stretch), math.ceil((self.places[-1] + self.length) / self.ratio) + halo)
        samples = self.read(self.stretch.start + first, last - first).astype(np.complex64, copy=False)
        if not (finite := np.isfinite(samples)).all():
            raise UserError(
                f"Sample {self.stretch.start + first + finite.argmin():,} of {self.recording} is NaN or infinite. "
                "If the capture is not damaged, it has another format: give --sample-format."
            )
        iq = np.stack([samples.real, samples.imag])
        if up != down:
            from scipy.signal import resample_poly

            iq = resample_poly(iq, up, down, axis=1)
        windows = sliding_window_view(iq[:, self.places[0] - first * up // down :], self.length, axis=1)
        return windows[:, :: self.places.step][:, : len(self.places)].transpose(1, 0, 2).astype(np.float32, "C")


def pieces(recording: Recording, length: int, hop: int, ratio: Fraction) -> Iterator[Piece]:
    """No frame spans a break, and a tail that fills no frame is dropped."""
    count = max(1, PIECE_SAMPLES // max(length, hop, math.ceil(hop / ratio)))
    for start, stop in pairwise(recording.edges):
        places = range(0, math.floor((stop - start) * ratio) - length + 1, hop)
        for first in range(0, len(places), count):
            yield Piece(
                recording=recording.name,
                read=recording.read,
                stretch=range(start, stop),
                places=places[first : first + count],
                length=length,
                ratio=ratio,
            )
