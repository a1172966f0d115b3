"""Clean complex baseband signals. Each modulator returns (frames, samples); frequencies are in cycles/sample."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import fft

from amc.data.synth.constellations import CONSTELLATIONS, Complex

SAMPLES_PER_SYMBOL = 8
ROLL_OFF = 0.35
AUDIO_BAND = (0.0015, 0.025)
"""300 Hz to 5 kHz at 200 kHz."""

Real = NDArray[np.floating]
Modulator = Callable[[Generator, int, int], Complex]


def root_raised_cosine(samples: int, per_symbol: int = SAMPLES_PER_SYMBOL, roll_off: float | Real = ROLL_OFF) -> Real:
    """The pulse's frequency response, at unit gain for the symbols' power. `roll_off` may be (frames, 1)."""
    offset = abs(fft.fftfreq(samples)).astype(np.result_type(roll_off)) * per_symbol - (1 - roll_off) / 2
    response = np.cos(np.pi / 2 * np.clip(offset / roll_off, 0, 1))
    return (per_symbol * response).astype(np.float32)


def shape_pulses(symbols: Complex, per_symbol: int = SAMPLES_PER_SYMBOL, roll_off: float | Real = ROLL_OFF) -> Complex:
    """Root-raised-cosine pulses, with symbol k centred on sample k * `per_symbol`."""
    spectrum = np.tile(fft.fft(symbols), per_symbol)  # that of the zero-stuffed symbols
    return fft.ifft(spectrum * root_raised_cosine(spectrum.shape[1], per_symbol, roll_off))


def _linear(alphabet: Complex, rng: Generator, frames: int, samples: int) -> Complex:
    return shape_pulses(rng.choice(alphabet, (frames, samples // SAMPLES_PER_SYMBOL)))


def _oqpsk(rng: Generator, frames: int, samples: int) -> Complex:
    qpsk = _linear(CONSTELLATIONS["QPSK"], rng, frames, samples)
    return qpsk.real + 1j * np.roll(qpsk.imag, SAMPLES_PER_SYMBOL // 2, axis=1)


def frequency_modulate(radians_per_sample: Real) -> Complex:
    phase = np.cumsum(radians_per_sample, axis=1, dtype=np.float32)
    return np.cos(phase) + 1j * np.sin(phase)


def gaussian_filter(x: Real, half_power: float | Real) -> Real:
    """A circular low-pass that is 3 dB down at the frequency `half_power`, which may be (frames, 1)."""
    frequency = fft.rfftfreq(x.shape[1]).astype(np.result_type(half_power))
    response = np.exp2(-0.5 * (frequency / half_power) ** 2).astype(np.float32)
    return fft.irfft(fft.rfft(x) * response, x.shape[1])


def _fsk(deviation: float, bandwidth_time: float | None, rng: Generator, frames: int, samples: int) -> Complex:
    """Binary continuous-phase FSK of `deviation` radians a sample, Gaussian-filtered if given a BT."""
    bits = rng.choice(np.float32([-1, 1]), (frames, samples // SAMPLES_PER_SYMBOL))
    frequency: Real = np.repeat(bits, SAMPLES_PER_SYMBOL, axis=1)
    if bandwidth_time:
        frequency = gaussian_filter(frequency, bandwidth_time / SAMPLES_PER_SYMBOL)
    return frequency_modulate(deviation * frequency)


def _audio(rng: Generator, frames: int, samples: int) -> Complex:
    """The analytic signal of a voice-like sound that is never silent. Its real part has unit mean power.

    It is Gaussian noise in the audio band, coloured by one resonance that differs from frame to frame.
    """
    period = max(1024, 2 * samples)  # long enough to resolve the band's lower edge
    low, high = AUDIO_BAND
    bins = np.arange(int(np.ceil(low * period)), int(high * period) + 1)
    colour = 1 / np.hypot(1, (bins / period - rng.uniform(low, high / 2, (frames, 1))) / (high / 8))
    lines = colour * rng.standard_normal((frames, 2 * len(bins))).view(complex)
    spectrum = np.zeros((frames, period), np.complex64)
    spectrum[:, bins] = lines * np.sqrt(2) / np.linalg.norm(lines, axis=1, keepdims=True)
    return fft.ifft(spectrum, norm="forward")[:, :samples]


def _am(single_sideband: bool, carrier: bool, rng: Generator, frames: int, samples: int) -> Complex:
    audio = _audio(rng, frames, samples)
    message = audio if single_sideband else audio.real.astype(np.complex64)
    if not carrier:
        return message
    return 1 + rng.uniform(0.15, 0.4, (frames, 1)).astype(np.float32) * message


def _fm(rng: Generator, frames: int, samples: int) -> Complex:
    rms_deviation = rng.uniform(0.1, 0.3, (frames, 1)).astype(np.float32)
    return frequency_modulate(rms_deviation * _audio(rng, frames, samples).real)


_MINIMUM_SHIFT = np.pi / 2 / SAMPLES_PER_SYMBOL  # modulation index 0.5

MODULATORS: dict[str, Modulator] = {
    **{name: partial(_linear, alphabet) for name, alphabet in CONSTELLATIONS.items()},
    "OQPSK": _oqpsk,
    "CPFSK": partial(_fsk, _MINIMUM_SHIFT, None),
    "GMSK": partial(_fsk, _MINIMUM_SHIFT, 0.3),
    "GFSK": partial(_fsk, 0.1, 0.35),
    "AM-DSB": partial(_am, False, True),
    "AM-DSB-WC": partial(_am, False, True),
    "AM-DSB-SC": partial(_am, False, False),
    "AM-SSB": partial(_am, True, False),
    "AM-SSB-WC": partial(_am, True, True),
    "AM-SSB-SC": partial(_am, True, False),
    "FM": _fm,
    "WBFM": _fm,
}
