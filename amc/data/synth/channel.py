"""What happens to a signal between the transmitter and the frame, drawn anew for each frame."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import fft

from amc.data.synth.constellations import Complex
from amc.data.synth.modulators import SAMPLES_PER_SYMBOL, Real

_GUARD = 32
"""Samples dropped at each end, where filtering by FFT wraps around."""


@dataclass(frozen=True, kw_only=True)
class Channel:
    """The defaults follow RML2016.10a, which is sampled at 200 kHz."""

    clock_offset: float = 50 / 200e3
    """The largest relative error of the sample rate."""
    carrier_offset: float = 500 / 200e3
    """The largest error of the carrier, in cycles per sample."""
    rician_k: float = 4.0
    """Each path's steady power over its scattered power."""
    delays: tuple[float, ...] = (0.0, 0.9, 1.7)
    magnitudes: tuple[float, ...] = (1.0, 0.8, 0.3)

    def samples_needed(self, length: int) -> int:
        """How long a clean signal `receive` needs for frames of `length` samples."""
        samples = length * (1 + self.clock_offset) + 2 * _GUARD + SAMPLES_PER_SYMBOL
        return SAMPLES_PER_SYMBOL * int(fft.next_fast_len(int(samples / SAMPLES_PER_SYMBOL) + 1))

    def receive(self, rng: Generator, signal: Complex, length: int) -> Complex:
        """Fade, resample and detune `signal`. Returns (frames, length), each frame at unit power."""
        frames = len(signal)
        time = np.arange(length, dtype=np.float32)

        def uniform(low: float, high: float) -> Real:
            return rng.uniform(low, high, (frames, 1)).astype(np.float32)

        rate = 1 + uniform(-self.clock_offset, self.clock_offset)
        x = _interpolate(self._fade(rng, signal), _GUARD + uniform(0, SAMPLES_PER_SYMBOL) + rate * time)
        phase = 2 * np.pi * (uniform(0, 1) + uniform(-self.carrier_offset, self.carrier_offset) * time)
        return unit_power(x * (np.cos(phase) + 1j * np.sin(phase)))

    def _fade(self, rng: Generator, signal: Complex) -> Complex:
        """Rician multipath. The Doppler shift of 1 Hz is too slow to change a path within one frame."""
        paths = (len(signal), len(self.delays))
        steady = np.sqrt(self.rician_k) * np.exp(2j * np.pi * rng.random(paths))
        gains = (steady + _noise(rng, paths)) * self.magnitudes
        ramps = np.exp(-2j * np.pi * np.outer(self.delays, fft.fftfreq(signal.shape[1])))
        return fft.ifft(fft.fft(signal) * (gains.astype(np.complex64) @ ramps.astype(np.complex64)))


def add_noise(rng: Generator, signal: Complex, snr: float) -> Complex:
    """White Gaussian noise, `snr` dB below a unit-power signal over the whole sampled band."""
    return signal + np.float32(10 ** (-snr / 20)) * _noise(rng, signal.shape)


def unit_power(x: Complex) -> Complex:
    return x / np.sqrt(np.mean(x.real**2 + x.imag**2, axis=1, keepdims=True))


def _noise(rng: Generator, shape: tuple[int, ...]) -> Complex:
    pairs = rng.standard_normal((shape[0], 2 * shape[1]), dtype=np.float32) * np.float32(0.5**0.5)
    return pairs.view(np.complex64)


def _interpolate(x: Complex, at: Real) -> Complex:
    """Each row of `x` at fractional positions, by a cubic through the four nearest samples."""
    whole = np.floor(at)
    t = at - whole
    index = whole.astype(np.intp) + x.shape[1] * np.arange(len(x))[:, None]
    before, start, end, after = (x.take(index + k) for k in (-1, 0, 1, 2))
    outer = (after * (t + 1) - before * (t - 2)) * (t * (t - 1) / 6)
    return outer + (start * (t - 1) - end * t) * ((t + 1) * (t - 2) / 2)
