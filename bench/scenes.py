"""Synthetic captures whose signals are known, for the benchmark of `identify` and for its tests."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

from amc.data.synth.general import CLASSES
from amc.data.synth.general.placing import transmission, white_noise
from amc.dsp.front_end.signal import Signal, wrapped

SIGNALS = tuple(name for name in CLASSES if name != "NOISE")
NOISES = ("white", "sloping", "filtered", "spike")
_GUARD = 0.02


@dataclass(frozen=True)
class Placed:
    name: str
    start: int
    samples: int
    centre: float
    bandwidth: float
    snr: float

    def matches(self, found: Signal) -> bool:
        """In its band, for at least half of the time that either lasts."""
        both = min(found.stop, self.start + self.samples) - max(found.start, self.start)
        near = abs(wrapped(found.centre - self.centre)) < self.bandwidth / 2 and found.bandwidth < 2 * self.bandwidth
        return near and 2 * both >= max(self.samples, found.stop - found.start)


def noise(rng: np.random.Generator, samples: int, kind: str = "white") -> np.ndarray:
    """Of unit power where its spectrum is flat."""
    x, frequency = white_noise(rng, samples), fft.fftfreq(samples)
    if kind == "spike":
        return (x + 3 + 1j + np.cumsum(x[::-1]) * 1e-3).astype(np.complex64)
    gains = {
        "white": 1,
        "sloping": 10 ** (rng.uniform(-1, 1) * frequency),
        "filtered": np.maximum(1 / (1 + ((frequency - rng.uniform(-0.1, 0.1)) / rng.uniform(0.05, 0.4)) ** 12), 0.01),
    }
    return np.asarray(fft.ifft(fft.fft(x) * gains[kind]), np.complex64)


def placed(rng: np.random.Generator, capture: np.ndarray, signal: Placed) -> None:
    """Add it to a capture whose noise has unit power."""
    sent = transmission(rng, signal.name, signal.samples, signal.centre, signal.bandwidth, signal.snr)
    capture[signal.start : signal.start + signal.samples] += sent


def scene(seed: int, samples: int = 2**16, classes: Sequence[str] = SIGNALS) -> tuple[np.ndarray, list[Placed]]:
    """One to five signals at 10 to 30 dB in band, in bands of their own. A quarter of them never pause."""
    rng = np.random.default_rng(seed)
    capture, widths = noise(rng, samples), np.exp(rng.uniform(np.log(0.02), np.log(0.15), rng.integers(1, 6)))
    gaps = _GUARD + rng.dirichlet(np.ones(len(widths))) * (1 - widths.sum() - _GUARD * len(widths))
    signals = []
    for centre, width in zip(rng.random() + np.cumsum(widths + gaps) - widths / 2, widths, strict=True):
        length = samples if rng.random() < 0.25 else int(rng.integers(samples // 8, samples * 3 // 4))
        start, name = int(rng.integers(samples - length + 1)), str(rng.choice(classes))
        signals.append(Placed(name, start, length, wrapped(centre), width, rng.uniform(10, 30)))
        placed(rng, capture, signals[-1])
    return capture, signals
