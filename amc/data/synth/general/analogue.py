"""Modulations that send sound, a bare carrier, and noise."""

import numpy as np
import torch
from scipy import fft

from amc.data.synth.constellations import Complex
from amc.data.synth.general.request import Request
from amc.data.synth.modulators import Real, frequency_modulate
from amc.dsp.chain import FILTER_ORDER
from amc.dsp.draws import Draws, Range
from amc.dsp.impairments import low_pass, offset_carrier

_FEWEST_LINES = 8


def double_sideband(request: Request, *, with_carrier: bool) -> Complex:
    sound = _sound(request, request.bandwidth / 2).real
    return (1 + request.uniform(0.15, 0.5) * sound if with_carrier else sound) + 0j


def single_sideband(request: Request, *, upper: float, with_carrier: bool) -> Complex:
    """The share `upper` of the frames hold the upper sideband. The band's middle, not the carrier, is at zero."""
    x = _sound(request, request.bandwidth)
    if with_carrier:
        x = 1 + request.uniform(0.15, 0.5) * x
    x = offset_carrier(torch.from_numpy(x), torch.from_numpy(-request.bandwidth / 2)).numpy()
    return np.where(request.chance(upper), x, x.conj())


def fm(request: Request) -> Complex:
    """It fills the bandwidth by Carson's rule, with the peak deviation taken as twice the root mean square."""
    index = request.log_uniform(1, np.minimum(request.bandwidth * request.length / 16, 10))
    highest = request.bandwidth / 2 / (1 + index)
    return frequency_modulate(np.pi * index * highest * _sound(request, highest).real)


def carrier(request: Request) -> Complex:
    return np.ones((len(request), request.samples), np.complex64)


def noise(request: Request) -> Complex:
    """Gaussian noise: in half of the frames white, and in the others filtered to the bandwidth."""
    draws = Draws(len(request), request.rng)
    cutoff = draws.within(Range(0.5, 0.5, share=0.5), off=np.inf) * torch.from_numpy(request.bandwidth)
    return low_pass(draws.noise(request.samples), cutoff, draws.within(FILTER_ORDER)).numpy()


def _sound(request: Request, highest: Real) -> Complex:
    """The analytic signal of a sound that is never silent. Its real part has about unit power.

    Its spectrum falls towards `highest`, which tells the sidebands apart. Half of the sounds have a voice's
    harmonics, and all swell and ebb.
    """
    period = max(request.samples, int(fft.next_fast_len(int(_FEWEST_LINES / highest.min()), real=True)))
    frequency = np.arange(1, int(highest.max() * period) + 1, dtype=np.float32) / period / highest
    colour = (frequency <= 1) * (frequency > request.uniform(0.01, 0.1)) / (request.uniform(0.05, 0.4) + frequency)
    sharpness = request.chance(0.5) * request.log_uniform(1, 10)
    colour *= np.exp(sharpness * (np.cos(2 * np.pi * frequency / request.uniform(0.05, 0.25)) - 1))
    lines = colour * request.rng.standard_normal((len(request), 2 * colour.shape[1]), np.float32).view(np.complex64)
    lines *= np.float32(2**0.5) / np.linalg.norm(lines, axis=1, keepdims=True)
    sound = fft.ifft(np.pad(lines, ((0, 0), (1, 0))), period, norm="forward")[:, : request.samples]
    swell = np.cos(2 * np.pi * (request.uniform(0, 1) + highest * request.uniform(0, 0.03) * request.time))
    return sound * (1 + request.uniform(0, 0.6) * swell)
