"""Power spectra, scaled so that white noise has its own power in every bin."""

from functools import cache

import numpy as np
from scipy import fft

from amc.dsp.front_end.signal import Read

BINS, AVERAGED = 256, 4
ROW = BINS * AVERAGED
"""The samples of one row of the spectrogram in which signals are looked for."""
_PIECE = 2**16
"""Samples that stay in the processor's cache."""


@cache
def _window(size: int) -> np.ndarray:
    hann = np.hanning(size + 1)[:-1]
    return (hann / np.sqrt((hann**2).sum())).astype(np.float32)


def spectra(segments: np.ndarray) -> np.ndarray:
    """Of complex (segments, size), in the FFT's order."""
    transformed = fft.fft(segments * _window(segments.shape[1]), overwrite_x=True)
    return np.asarray(transformed.real**2 + transformed.imag**2)


def spectrogram(read: Read, start: int, rows: int, scale: float) -> np.ndarray:
    """(rows, AVERAGED, BINS), of the samples from `start` times `scale`."""
    power, step = np.empty((rows, AVERAGED, BINS), np.float32), _PIECE // ROW
    for first in range(0, rows, step):
        samples = read(start + first * ROW, min(step, rows - first) * ROW) * np.float32(scale)
        power[first : first + step] = spectra(samples.reshape(-1, BINS)).reshape(-1, AVERAGED, BINS)
    return power


def band_of(samples: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """What lies in those of the `BINS` bins, for each row of `samples`, at the rate that they need."""
    size = samples.shape[-1]
    fine = (bins[:, None] * (size // BINS) + np.arange(size // BINS) - size // BINS // 2).ravel() % size
    return np.asarray(fft.ifft(fft.fft(samples)[..., fine]))


def runs(mask: np.ndarray, gap: int = 0) -> np.ndarray:
    """(runs, 2): where a mask starts and stops being true. Gaps of up to `gap` places are bridged."""
    places = np.flatnonzero(mask)
    breaks = np.flatnonzero(np.diff(places) > gap + 1)
    return (
        np.stack([places[np.r_[0, breaks + 1]], places[np.r_[breaks, -1]] + 1], 1) if len(places) else places[:, None]
    )
