"""Radar waveforms, from a generator that shares nothing with `amc synth`. No design has been chosen on them."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.random import Generator

LENGTH, SNRS, PER_CELL = 256, range(-12, 12, 2), 100
_TIME = np.arange(LENGTH) / LENGTH
_BARKER = {7: "+++--+-", 11: "+++---+--+-", 13: "+++++--++-+-+"}
_COSTAS = ((1, 3, 4, 2, 5), (3, 2, 6, 4, 5, 1), (2, 4, 8, 5, 10, 9, 7, 3, 6, 1))


def _chips(values: np.ndarray) -> np.ndarray:
    return np.asarray(values).ravel()[(_TIME * np.size(values)).astype(int)]


def _swept(rng: Generator, shape: np.ndarray) -> np.ndarray:
    return np.asarray(2 * np.pi * np.cumsum(rng.uniform(0.05, 0.2) * shape))


def _square(rng: Generator, phase: Callable[[np.ndarray, np.ndarray, int], np.ndarray]) -> np.ndarray:
    size = int(rng.choice([4, 6, 8]))
    group, chip = np.mgrid[:size, :size]
    return _chips(phase(group, chip, size))


def _linear(rng: Generator, centred: bool) -> np.ndarray:
    chip = np.arange(size := int(rng.choice([16, 36, 64])))
    return _chips(np.pi * chip * (chip - size * centred) / size)


PHASES: dict[str, Callable[[Generator], np.ndarray]] = {
    "pulse": lambda rng: 0 * _TIME,
    "LFM-up": lambda rng: _swept(rng, _TIME - 0.5),
    "LFM-down": lambda rng: _swept(rng, 0.5 - _TIME),
    "NLFM": lambda rng: _swept(rng, np.tan(2.6 * (_TIME - 0.5)) / 7.2),
    "sine-FM": lambda rng: _swept(rng, np.sin(2 * np.pi * (rng.uniform(1, 3) * _TIME + rng.random())) / 2),
    "Costas": lambda rng: _swept(rng, (hops := _chips(np.array(_COSTAS[rng.integers(3)]))) / hops.max() - 0.5),
    "Barker": lambda rng: _chips(np.array([np.pi * (c == "-") for c in _BARKER[int(rng.choice(list(_BARKER)))]])),
    "Frank": lambda rng: _square(rng, lambda group, chip, size: 2 * np.pi * group * chip / size),
    "P1": lambda rng: _square(rng, lambda group, chip, n: -np.pi / n * (n - 2 * group - 1) * (group * n + chip)),
    "P2": lambda rng: _square(rng, lambda group, chip, n: -np.pi / 2 / n * (2 * chip + 1 - n) * (2 * group + 1 - n)),
    "P3": lambda rng: _linear(rng, centred=False),
    "P4": lambda rng: _linear(rng, centred=True),
}


def write(out: Path, seed: int = 0) -> None:
    """Each frame is one pulse with a random phase, a carrier offset and one echo, in white noise."""
    rng, rows = np.random.default_rng(seed), []
    for name, snr in [(name, snr) for name in PHASES for snr in SNRS] * PER_CELL:
        x = np.exp(1j * (PHASES[name](rng) + 2 * np.pi * (rng.uniform(-0.05, 0.05) * np.arange(LENGTH) + rng.random())))
        x += rng.uniform(0, 0.5) * np.exp(2j * np.pi * rng.random()) * np.roll(x, rng.integers(1, 8))
        rows.append(
            (np.stack([x.real, x.imag]) + rng.normal(0, (10 ** (-snr / 10) / 2) ** 0.5, (2, LENGTH)), name, snr)
        )
    frames, names, snrs = map(np.array, zip(*rows, strict=True))
    np.savez(out, X=frames.astype(np.float32), mod=names, snr=snrs)
