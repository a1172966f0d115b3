"""Modulations that send symbols: linear ones, FSK and OFDM."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import fft

from amc.data.synth.constellations import Complex
from amc.data.synth.general.request import Request
from amc.data.synth.modulators import Real, frequency_modulate, gaussian_filter, shape_pulses
from amc.dsp.signals import interpolate

ROLL_OFF = (0.1, 1.0)
_OVERSAMPLING = 4
"""Samples for each symbol or subcarrier, from which a cubic reaches any rate."""
_FEWEST_SYMBOLS = 4
"""For each tone of an FSK. A frame with fewer would not show the order, so the index is kept low enough."""


def linear(request: Request, alphabet: Complex, *, turn: float = 0, offset: bool = False, square: float) -> Complex:
    """Root-raised-cosine pulses that fill the bandwidth or, in the share `square`, square ones whose main lobe does.

    The alphabet turns by `turn` radians with each symbol. With `offset`, Q is half a symbol late.
    """
    x, squares = np.empty((len(request), request.samples), np.complex64), request.chance(square)[:, 0]
    for rows, shaped in ((squares, False), (~squares, True)):
        if rows.any():
            x[rows] = _pulse_train(request.rows(rows), alphabet, turn, offset, shaped)
    return x


def _pulse_train(request: Request, alphabet: Complex, turn: float, offset: bool, shaped: bool) -> Complex:
    roll_off = request.log_uniform(*ROLL_OFF)
    rate = request.bandwidth / (1 + roll_off if shaped else 2)
    position, count = _clock(request, rate)
    symbols = alphabet[request.symbols(len(alphabet), count, rate)]
    if alphabet[0] == 0:
        _end_silence(symbols, alphabet[-1], position[:, request.kept])
    if turn:
        symbols *= np.exp(1j * turn * np.arange(count))

    def train(values: Complex, at: Real) -> Complex:
        if shaped:
            return _at(shape_pulses(values, _OVERSAMPLING, roll_off), _OVERSAMPLING * at)
        return _hold(values, at, rate)

    if offset:
        return train(symbols.real + 0j, position + 0.5) + train(1j * symbols.imag, position)
    return train(symbols, position)


def _end_silence(symbols: Complex, on: complex, position: Real) -> None:
    """Turn the middle symbol on where either half of the frame would be silent, since a burst may keep only that."""
    first, middle, last = position[:, [0, position.shape[1] // 2, -1]].astype(np.intp).T
    rows, so_far = np.arange(len(symbols)), np.cumsum(symbols != 0, 1)
    silent = (so_far[rows, first] == so_far[rows, middle]) | (so_far[rows, middle] == so_far[rows, last])
    symbols[silent, middle[silent]] = on


def fsk(request: Request, order: int, index: tuple[float, float], bandwidth_time: tuple[float, float]) -> Complex:
    """Continuous-phase FSK, whose outer tones are one symbol rate less than the bandwidth apart."""
    widest = (request.bandwidth * request.length / (_FEWEST_SYMBOLS * order) - 1) / (order - 1)
    h = request.log_uniform(index[0], np.clip(widest, min(1, index[1]), index[1]))
    if index[0] < index[1]:
        h[request.chance(0.15)] = 1  # common, and the one index with a spectral line at each tone
        if order == 2:
            h[abs(h - 0.5) < 0.06] *= 1.3  # 0.5 belongs to MSK and GMSK.
    rate = request.bandwidth / (1 + (order - 1) * h)
    position, count = _clock(request, rate)
    levels = (2 * request.symbols(order, count, rate) - (order - 1)).astype(np.float32)
    frequency = gaussian_filter(_hold(levels, position, rate), rate * request.log_uniform(*bandwidth_time))
    return frequency_modulate(np.pi * h * rate * frequency)


def ofdm(request: Request) -> Complex:
    """QAM subcarriers that fill the bandwidth: few enough for a frame to hold a cyclic prefix and its original."""
    carriers = request.log_uniform(12, np.minimum(request.bandwidth * request.length / 2, 1024)).round()
    sizes = 2 ** np.ceil(np.log2(carriers[:, 0])).astype(int)
    x = np.empty((len(request), request.samples), np.complex64)
    for size in np.unique(sizes):
        x[sizes == size] = _ofdm(request.rows(sizes == size), carriers[sizes == size], int(size))
    return x


def _ofdm(request: Request, carriers: Real, size: int) -> Complex:
    stretch = 1 + request.uniform(1 / 16, 1 / 4)  # by the cyclic prefix
    position, count = _clock(request, request.bandwidth / carriers / stretch)
    side = 2 ** np.floor(request.uniform(1, 4))[:, :, None]
    parts = 2 * np.floor(side * request.rng.random((len(request), count, 2 * size), np.float32)) - (side - 1)
    number = np.arange(size) - size // 2
    used = (-carriers <= 2 * number) & (2 * number < carriers) & ((number != 0) | request.chance(0.5))
    period = _OVERSAMPLING * size
    grid = np.zeros((len(request), count, period), np.complex64)
    grid[:, :, number] = parts.view(np.complex64) * used[:, None]
    symbols = np.pad(fft.ifft(grid), ((0, 0), (0, 0), (1, 3)), "wrap")  # so that the cubic stays within a symbol
    symbol = np.floor(position)
    at = symbol * (period + 4) + 1 + period * ((position - symbol) * stretch % 1)
    return _at(symbols.reshape(len(request), -1), at)


def _clock(request: Request, rate: Real) -> tuple[Real, int]:
    """Each sample's time in symbols, from a random start, and how many symbols cover them all."""
    position = request.uniform(0, 1) + rate * request.time
    return position, int(fft.next_fast_len(int(position[:, -1].max()) + 3, real=True))


def _at(x: Complex, positions: Real) -> Complex:
    return interpolate(torch.from_numpy(x), torch.from_numpy(positions)).numpy()


def _hold(symbols: NDArray, position: Real, rate: Real) -> NDArray:
    """Square pulses. A sample that spans an edge is the mean over its span, so the edge keeps its exact time."""
    whole = np.floor(position)
    index = whole.astype(np.intp) + symbols.shape[1] * np.arange(len(symbols))[:, None]
    now = symbols.take(index)
    return now + (symbols.take(index + 1) - now) * np.maximum(0, 1 + (position - whole - 1) / rate)
