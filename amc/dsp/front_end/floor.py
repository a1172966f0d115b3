"""The noise floor of each frequency.

A bin's quietest moments give its floor, with the receiver's slopes and its spike at the centre. A signal that never
pauses is part of those too. So each hump in them is examined, and counts as floor only if its samples are noise.
"""

import numpy as np
from scipy import fft, ndimage, special

from amc.dsp.front_end.signal import Read
from amc.dsp.front_end.spectra import AVERAGED, BINS, ROW, band_of, runs

_QUIET, _MOST_ROWS = 0.15, 384
_WIDTHS = (21, 51, 101, 171)
"""Of the humps that are looked for, in bins."""
_FOOT, _TOP = 1.8, 3.5
"""A hump's power over that beside it, at its edges and at its highest."""
_EMISSION = 8
"""No receiver makes so high a hump that is narrow and off centre. It is a signal, however like noise."""
_SKIRTS = 10
_SPIKE = 2
"""Bins to each side of the centre."""
_CHUNK_ROWS, _CHUNKS = 8, 16
_DEEPEST = 1e-7
"""Of the strongest bin. Only a simulation has less noise."""


def noise_floor(power: np.ndarray, read: Read, start: int) -> np.ndarray:
    """From the spectrogram (rows, BINS) of the samples from `start`, not all zero."""
    live = np.flatnonzero(power.any(1))
    sample = power[live[:: -(-len(live) // _MOST_ROWS)]]
    rank = int(_QUIET * len(sample))
    expected = special.gammaincinv(AVERAGED, (rank + 0.7) / (len(sample) + 0.4)) / AVERAGED
    quiet = np.maximum(np.partition(sample, rank, 0)[rank] / expected, _DEEPEST * power.max())
    level = ndimage.uniform_filter1d(quiet, 3 if len(sample) > 32 else 7, mode="wrap")
    floor, spike = np.maximum(level, quiet), quiet[0] > 3 * quiet[[-_SPIKE - 1, _SPIKE + 1]].max()
    taken = spike & (np.abs(fft.fftfreq(BINS, 1 / BINS)) <= _SPIKE)
    for width in _WIDTHS:
        beside = 1.1 * ndimage.grey_opening(level, width, mode="wrap")
        for bins in _humps(level / beside):
            own = bins[~taken[bins]]
            if len(own) <= _SKIRTS < len(bins) - len(own):  # The top of this hump is a signal already.
                floor[bins] = beside[bins]
            elif len(own) > 1 and (
                (len(bins) <= _WIDTHS[0] and 0 not in bins and (level / beside)[bins].max() > _EMISSION)
                or _modulated(_quiet_chunks(power, own, read, start), own, len(bins) <= _WIDTHS[1])
            ):
                floor[bins], taken[bins] = beside[bins], True
    return floor


def share_of_a_flat_signal(power: np.ndarray, read: Read, start: int) -> float:
    """Of the power. One as wide as the band makes no hump, but has a steadier envelope than noise."""
    bins = np.arange(_SPIKE + 1, BINS - _SPIKE)
    chunks = _quiet_chunks(power, bins, read, start)[:4]
    kurtosis = _kurtosis(band_of(chunks, bins))
    # So has faint noise that a converter has rounded to a few levels.
    return float(np.sqrt(np.clip(2 - kurtosis, 0, 0.99))) if kurtosis < 1.7 and len(np.unique(chunks[0])) > 64 else 0


def _humps(height: np.ndarray) -> list[np.ndarray]:
    order = np.roll(np.arange(BINS), -int(height.argmin()))
    humps = (order[first:last] for first, last in runs(height[order] > _FOOT))
    return [bins for bins in humps if height[bins].max() > _TOP]


def _quiet_chunks(power: np.ndarray, bins: np.ndarray, read: Read, start: int) -> np.ndarray:
    """(chunks, samples), from where no burst adds to those bins."""
    size = min(_CHUNK_ROWS, len(power))
    series = power[: len(power) // size * size, bins].sum(1).reshape(-1, size)
    peaks = np.where(series.all(1), series.max(1), np.inf)
    quiet = np.flatnonzero(peaks <= 2 * np.quantile(peaks, _QUIET, method="lower"))
    chosen = quiet[:: -(-len(quiet) // _CHUNKS)]
    chunks = np.stack([read(start + int(number) * size * ROW, size * ROW) for number in chosen])
    return np.asarray(chunks / (abs(chunks).max() or 1))


def _kurtosis(x: np.ndarray) -> float:
    return float(np.mean(_unit_power(x) ** 2))


def _unit_power(x: np.ndarray) -> np.ndarray:
    power = abs(x) ** 2
    return np.asarray(power / (power.mean(1, keepdims=True) + 1e-30))


def _without_lines(x: np.ndarray) -> np.ndarray:
    """A spur in noise must not make it a signal."""
    spectrum = (abs(transformed := fft.fft(x)) ** 2).mean(0)
    usual = ndimage.median_filter(spectrum, 33, mode="wrap")
    return np.asarray(fft.ifft(transformed * (spectrum < usual * (2 + 6 / len(x)))))


def _has_line(x: np.ndarray) -> bool:
    """In the square of a signal, at twice its carrier or at its symbol rate."""
    spectrum = (abs(fft.fft(x - x.mean(1, keepdims=True))) ** 2).mean(0)
    height = spectrum / (ndimage.uniform_filter1d(spectrum, 65, mode="wrap") + 1e-30)
    return bool(height[8:-8].max(initial=0) > 1.3 * special.gammainccinv(len(x), 1e-8) / len(x))


def _modulated(chunks: np.ndarray, bins: np.ndarray, narrow: bool) -> bool:
    """Noise has Rayleigh amplitudes and no rhythm. OFDM has such amplitudes too, but repeats its prefix."""
    ramp = np.minimum(np.arange(chunks.shape[1]), np.arange(chunks.shape[1])[::-1]) * 20 / chunks.shape[1]
    x = band_of(chunks * np.sin(np.pi / 2 * ramp.clip(0, 1), dtype=np.float32) ** 2, bins)
    x = x[:, x.shape[1] // 16 : -(x.shape[1] // 16)]
    size, spectrum = x.shape[1], (abs(fft.fft(x, 2 * x.shape[1])) ** 2).mean(0)
    smooth = ndimage.uniform_filter1d(spectrum, max(1, len(spectrum) // len(bins)), mode="wrap")
    independent = x.size * smooth.mean() ** 2 / ((smooth**2).mean() + 1e-30)
    error = 5.5 / np.sqrt(independent + 1e-9)
    if abs(np.sqrt(_unit_power(x)).mean() - np.sqrt(np.pi) / 2) > 0.01 + 0.135 * error:
        return True
    if _kurtosis(x) < 1.9 - 2 * error:
        return True
    if narrow and any(map(_has_line, ((plain := _without_lines(x)) ** 2, abs(plain) ** 2))):
        return True
    echoes = abs(fft.ifft(spectrum))[: size // 2] / (spectrum.mean() + 1e-30)
    valley = np.minimum.accumulate(ndimage.maximum_filter1d(echoes, 5))
    return bool((echoes - valley)[8:].max(initial=0) > 0.025 + 0.8 * error)
