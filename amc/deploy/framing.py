"""Cutting a recording of any length into frames, a bounded piece at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from amc.data.formats.captures.filters import MOST_PHASES, Resampled, nearest_ratio
from amc.data.formats.captures.recording import Read, Recording
from amc.errors import UserError

PIECE_SAMPLES = 2**20


def parse_ratio(ratio: str | float | Fraction) -> Fraction:
    """The nearest fraction whose terms are at most 1,000."""
    try:
        exact = Fraction(ratio)
    except (ValueError, ZeroDivisionError, OverflowError):
        exact = Fraction(0)
    if not (nearest := nearest_ratio(exact)):
        raise UserError(
            f"--resample must be from 1/{MOST_PHASES} to {MOST_PHASES}, not {ratio}. Give the model's samples per "
            "symbol over the capture's, such as 8/100."
        )
    return nearest


@dataclass(frozen=True, kw_only=True)
class Piece:
    """Some frames of an unbroken stretch of a recording."""

    recording: str
    read: Read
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
        count = self.places[-1] - self.places[0] + self.length
        samples = Resampled(self._finite, self.stretch, self.ratio)(self.places[0], count)
        windows = sliding_window_view(np.stack([samples.real, samples.imag]), self.length, axis=1)
        return windows[:, :: self.places.step].transpose(1, 0, 2).astype(np.float32, "C")

    def _finite(self, start: int, count: int) -> np.ndarray:
        samples = self.read(start, count)
        if not (finite := np.isfinite(samples)).all():
            raise UserError(
                f"Sample {start + finite.argmin():,} of {self.recording} is NaN or infinite. "
                "If the capture is raw and not damaged, it has another format: give --sample-format."
            )
        return samples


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
