"""How a signal is brought to a model, in training and ever after."""

import math
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np

from amc.dsp.front_end.measuring import occupied
from amc.dsp.front_end.signal import CLEARANCE, Read, Signal, wrapped
from amc.dsp.front_end.spectra import spectra
from amc.dsp.front_end.tuning import Tuned
from amc.errors import UserError

STEPS = ("gate", "centre", "resample")
BANDWIDTH = 0.15
"""That of signals in frames that the front end resamples. Eight samples per symbol come to about that."""
_RATIO_TERM = 24
"""Fractions with about this denominator come within 2% of any ratio, and need only short filters."""
_MOST_PLACES = 64


def parse_steps(words: Collection[str]) -> tuple[str, ...]:
    words = [words] if isinstance(words, str) else words
    steps = {word.replace("center", "centre") for each in words for word in each.split(",")}
    if steps != {"none"} and not steps <= set(STEPS):
        raise UserError(f"--front-end takes none, or some of {','.join(STEPS)}, not {','.join(words)}.")
    return tuple(step for step in STEPS if step in steps)


@dataclass(frozen=True, kw_only=True)
class Feeding:
    """What a model knows of its training frames."""

    bandwidth: float = BANDWIDTH
    """Of a typical signal in them."""
    places: list[tuple[float, float]] = field(default_factory=list)
    """The centre and bandwidth of each class that lies off centre. A signal at such a place is left there."""
    steps: Collection[str] | None = None
    """Those that made the frames, if they were cut from captures."""

    @classmethod
    def of_frames(cls, classes: Iterable[np.ndarray], steps: Collection[str] | None) -> Feeding:
        """From some of the clearest frames (frames, 2, length) of each class."""
        bands = np.array([np.median([_band(spectrum) for spectrum in _spectra(frames)], 0) for frames in classes])
        places = [(centre, width) for centre, width in bands.tolist() if abs(centre) > width / 4 and width < 0.5]
        return cls(bandwidth=float(np.median(bands[:, 1])), places=places[:_MOST_PLACES], steps=steps)

    def description(self) -> dict[str, Any]:
        return asdict(self)

    def tuned(self, read: Read, stretch: range, signal: Signal, steps: Collection[str]) -> Tuned:
        """`stretch` as a model should see that signal: without the others that are on the air beside it."""
        known = any(abs(wrapped(signal.centre - centre)) < max(width / 2, 0.005) for centre, width in self.places)
        centre = signal.centre if "centre" in steps and signal.off_centre and not known else 0.0
        fewer = Fraction(self.bandwidth / signal.bandwidth if "resample" in steps and not known else 1)
        tuned = Tuned(read, stretch, 1 / fewer.limit_denominator(math.ceil(_RATIO_TERM / fewer)), centre)
        if not signal.edges or "centre" not in steps:
            return tuned
        least = abs(wrapped(signal.centre - centre)) + CLEARANCE * signal.bandwidth
        room = min(abs(wrapped(edge - centre)) for edge in signal.edges)
        return replace(tuned, cutoff=min(0.5, max(least, 0.9 * room)))


def frame_starts(signal: Signal, tuned: Tuned, length: int) -> np.ndarray:
    """Those of the frames that do not overlap and hold the signal. Of short pulses, a frame must hold one."""
    starts = np.arange(0, len(tuned) - length + 1, length)
    first, span = tuned.stretch.start + starts / float(tuned.ratio), length / float(tuned.ratio)
    typical = np.quantile(lengths := np.diff(signal.bursts).ravel(), 0.5, method="inverted_cdf", weights=lengths)
    return starts[signal.covers(first, first + span) >= 0.8 * min(span, typical)]


def _spectra(frames: np.ndarray) -> np.ndarray:
    """(frames, bins), from the lowest frequency up."""
    x = frames[:, 0].astype(float) + 1j * frames[:, 1]
    size = min(x.shape[1], 256)
    segments = np.lib.stride_tricks.sliding_window_view(x, size, 1)[:, :: size // 2][:, :16]
    return np.fft.fftshift(spectra(segments.reshape(-1, size)).reshape(len(x), -1, size).mean(1), 1)


def _band(spectrum: np.ndarray) -> tuple[float, float]:
    size = len(spectrum)
    smooth = np.convolve(spectrum, np.full(5, 0.2), "same")
    floor = 1.5 * np.quantile(smooth, 0.25)
    excess = np.where(smooth > 4 * floor, spectrum - floor, 0)
    centre, width = occupied(excess) if excess.any() else (size // 2, size)
    return (centre - size // 2) / size, width / size
