"""The analytic signal of a real capture, the same wherever a reading starts and ends."""

from dataclasses import dataclass

import numpy as np

from amc.dsp.front_end.signal import Read

_HILBERT_REACH = 255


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
