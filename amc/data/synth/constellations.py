"""Symbol alphabets of the linear modulations, at unit mean power."""

import numpy as np
from numpy.typing import NDArray

Complex = NDArray[np.complexfloating]


def _psk(order: int) -> Complex:
    return np.exp(2j * np.pi * np.arange(order) / order)


def _levels(order: int) -> Complex:
    return np.arange(1 - order, order, 2).astype(complex)


def _qam(side: int, corner: int = 0) -> Complex:
    """A square grid, less a square of `corner` points a side at each corner for the cross shapes."""
    grid = (_levels(side)[:, None] + 1j * _levels(side)).ravel()
    return grid[np.minimum(abs(grid.real), abs(grid.imag)) < side - 2 * corner]


def _apsk(*rings: tuple[int, float]) -> Complex:
    """Concentric rings, each given as (points, radius)."""
    return np.concatenate([radius * _psk(points) * np.exp(1j * np.pi / points) for points, radius in rings])


_POINTS = {
    "OOK": np.arange(2.0),
    "4ASK": np.arange(4.0),
    "8ASK": np.arange(8.0),
    "PAM4": _levels(4),
    "PAM8": _levels(8),
    "BPSK": _psk(2),
    "QPSK": _qam(2),
    "8PSK": _psk(8),
    "16PSK": _psk(16),
    "32PSK": _psk(32),
    "16APSK": _apsk((4, 1), (12, 2.85)),
    "32APSK": _apsk((4, 1), (12, 2.84), (16, 5.27)),
    "64APSK": _apsk((4, 1), (12, 2.4), (20, 4.3), (28, 7)),
    "128APSK": _apsk((16, 1), (16, 1.715), (16, 2.118), (16, 2.681), (16, 2.75), (48, 3.819)),
    "8QAM": (_levels(4)[:, None] + 1j * _levels(2)).ravel(),
    "16QAM": _qam(4),
    "QAM16": _qam(4),
    "32QAM": _qam(6, corner=1),
    "64QAM": _qam(8),
    "QAM64": _qam(8),
    "128QAM": _qam(12, corner=2),
    "256QAM": _qam(16),
}

CONSTELLATIONS: dict[str, Complex] = {
    name: (points / np.sqrt(np.mean(np.abs(points) ** 2))).astype(np.complex64) for name, points in _POINTS.items()
}
