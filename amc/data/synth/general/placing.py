"""A long signal of the general set, at a given place in a capture."""

from dataclasses import replace

import numpy as np

from amc.data.synth.general import IMPAIRMENTS, make_batch
from amc.dsp.draws import Range

_CHANNEL = replace(
    IMPAIRMENTS, carrier_offset=None, filter_width=None, iq_imbalance=None, dc_offset=None, clipping=None
)
"""Without what a receiver does to a whole capture."""


def white_noise(rng: np.random.Generator, samples: int) -> np.ndarray:
    """Of unit power."""
    return rng.standard_normal((samples, 2), np.float32).view(np.complex64)[:, 0] / 2**0.5


def transmission(
    rng: np.random.Generator, name: str, samples: int, centre: float, bandwidth: float, snr: float
) -> np.ndarray:
    """`snr` is in dB within its band, over noise of unit power."""
    seed, widths = int(rng.integers(2**32)), [Range(bandwidth, bandwidth)]
    made = make_batch(1, seed, length=samples, classes=[name], snrs=[np.inf], bandwidths=widths, impairments=_CHANNEL)
    ((i, q),) = made.iq
    return (10 ** (snr / 10) * bandwidth) ** 0.5 * (i + 1j * q) * np.exp(2j * np.pi * centre * np.arange(samples))
