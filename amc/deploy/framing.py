"""Cutting a recording of any length into frames, a bounded piece at a time."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise

import numpy as np

from amc.data.formats.captures.recording import Recording
from amc.dsp.front_end.feeding import Feeding
from amc.dsp.front_end.finding import FEWEST_SAMPLES, find_signals
from amc.dsp.front_end.signal import Signal
from amc.dsp.front_end.tuning import MOST_PHASES, Tuned, nearest_ratio
from amc.errors import UserError

PIECE_SAMPLES = 2**20


def parse_ratio(ratio: str | float | Fraction) -> Fraction:
    """The nearest fraction whose terms are at most 1,000."""
    try:
        exact = Fraction(ratio)
    except ValueError, ZeroDivisionError, OverflowError:
        exact = Fraction(0)
    if not (nearest := nearest_ratio(exact)):
        raise UserError(
            f"--resample must be from 1/{MOST_PHASES} to {MOST_PHASES}, not {ratio}. Give the model's samples per "
            "symbol over the capture's, such as 8/100."
        )
    return nearest


@dataclass(frozen=True, kw_only=True)
class Piece:
    """Some rows of the table, from an unbroken stretch of a recording."""

    recording: str
    bare: Tuned
    places: range
    """Where the rows start in `bare`."""
    length: int
    signals: tuple[tuple[Signal, Tuned], ...] = ()
    """The strongest first."""
    gated: bool = False
    """Whether rows outside those have no frame."""

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each row starts and ends, in the recording's samples."""
        places = np.arange(self.places.start, self.places.stop, self.places.step)
        (up, down), first = self.bare.ratio.as_integer_ratio(), self.bare.stretch.start
        return first + places * down // up, first + (places + self.length) * down // up

    def frames(self) -> np.ndarray:
        """(frames, 2, length), the same wherever the pieces were divided."""
        parts = [tuned.frames(starts, self.length) for tuned, starts in self._plan()[0] if len(starts)]
        return np.concatenate(parts) if parts else np.empty((0, 2, self.length), np.float32)

    def frame_numbers(self) -> np.ndarray:
        """For each row, its place in `frames`; -1 if it has no signal."""
        return self._plan()[1]

    def _plan(self) -> tuple[list[tuple[Tuned, np.ndarray]], np.ndarray]:
        start, end = self.bounds()
        numbers, sources = np.full(len(start), -1), list[tuple[Tuned, np.ndarray]]()
        for signal, tuned in (*self.signals, *[(None, self.bare)] * (not self.gated)):
            rows = numbers < 0
            if signal:
                rows &= signal.covers(start, end) >= np.minimum(end - start, signal.busy) / 2
            starts = self.places.start + self.places.step * np.flatnonzero(rows)
            if signal and tuned.ratio != self.bare.ratio:  # A row gets the frame around it, within the signal.
                scale, step = float(tuned.ratio), max(1, self.length // 4)
                first, last = ((each - tuned.stretch.start) * scale for each in (signal.start, signal.stop))
                around = ((start + end)[rows] / 2 - tuned.stretch.start) * scale - self.length / 2
                starts = np.minimum(np.maximum(around // step * step, first), last - self.length)
                starts = starts.clip(0, len(tuned) - self.length).astype(int)
            starts, which = np.unique(starts, return_inverse=True)
            numbers[rows] = sum(len(earlier) for _, earlier in sources) + which
            sources.append((tuned, starts))
        return sources, numbers


def pieces(
    recording: Recording, length: int, hop: int, ratio: Fraction, feeding: Feeding, steps: Collection[str]
) -> Iterator[Piece]:
    """No frame spans a break, and a tail that fills no frame is dropped. `steps` are those of the front end."""
    count, read = max(1, PIECE_SAMPLES // max(length, hop, math.ceil(hop / ratio))), recording.finite()
    for start, stop in pairwise(recording.edges):
        bare = Tuned(read, range(start, stop), ratio)
        found = _signals(bare) if steps else []
        spans = np.array([(signal.start, signal.stop) for signal in found]).reshape(-1, 2)
        gated = "gate" in steps and (stop - start >= FEWEST_SAMPLES or not read(start, stop - start).any())
        places = range(0, len(bare) - length + 1, hop)
        for first in range(0, len(places), count):
            piece = Piece(recording=recording.name, bare=bare, places=places[first : first + count], length=length)
            begins, ends = piece.bounds()
            signals = []
            for signal in (found[n] for n in np.flatnonzero((spans[:, 0] < ends[-1]) & (spans[:, 1] > begins[0]))):
                tuned = feeding.tuned(read, bare.stretch, signal, steps)
                resampled = "resample" in steps and len(tuned) >= length
                signals.append((signal, tuned if resampled else replace(tuned, ratio=ratio)))
            yield replace(piece, signals=tuple(signals), gated=gated)


def _signals(bare: Tuned) -> list[Signal]:
    found = sorted(find_signals(bare.read, bare.stretch), key=lambda signal: -signal.power)
    return [signal for signal in found if not signal.is_spur_beside(found[0])]
