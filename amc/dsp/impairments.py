"""What a channel and a receiver do to complex frames (batch, length), with parameters (batch, 1) for each frame.

Each function names the value that turns it off, and returns such frames exactly as they were. Filters and the
resampler treat a frame as periodic: make frames longer and cut their ends off where that matters.
"""

import math

import torch
from torch import Tensor

from amc.dsp.signals import add_filtered, amplitude, interpolate, low_pass_response, phasor, tones


def offset_carrier(x: Tensor, offset: Tensor) -> Tensor:
    """Shift by `offset` cycles per sample. Off at 0."""
    return x * tones(torch.ones_like(x[:, :1]), offset, x.shape[1])


def offset_clock(x: Tensor, offset: Tensor) -> Tensor:
    """Play each frame 1 + `offset` times as fast, about its middle. Off at 0."""
    length = x.shape[1]
    # A cubic alone would dull the upper half of the band, so an FFT first gives the samples in between.
    half_a_sample = phasor(math.pi * torch.fft.fftfreq(length, device=x.device))
    between = torch.fft.ifft(torch.fft.fft(x).mul_(half_a_sample))
    time = torch.arange(0, 2 * length, 2, device=x.device, dtype=offset.dtype)
    return interpolate(torch.stack([x, between], 2).flatten(1), time + offset * (time - length))


def add_phase_noise(x: Tensor, step: Tensor, normal: Tensor) -> Tensor:
    """A random walk of `step` radians a sample, from the standard normal draws (batch, length). Off at 0."""
    return phasor((normal * step).cumsum(1)).mul_(x)


def add_echoes(x: Tensor, gains: Tensor, delays: Tensor) -> Tensor:
    """Copies with complex `gains`, late by `delays` samples, both (batch, echoes). Off at gains of 0."""
    length = x.shape[1]
    return add_filtered(x, torch.fft.ifftshift(tones(gains, -delays / length, length, -(length // 2)), 1))


def fade(x: Tensor, scattered: Tensor, gains: Tensor, dopplers: Tensor) -> Tensor:
    """Flat Rician fading, in which the share `scattered` of the power, 1 / (K + 1), takes moving paths. Off at 0.

    Their complex `gains`, of unit mean power, and their `dopplers` in cycles per sample are (batch, paths).
    """
    moving = tones(gains * (scattered / gains.shape[1]).sqrt(), dopplers, x.shape[1])
    return (moving + (1 - scattered).sqrt()).mul_(x)


def add_noise(x: Tensor, size: Tensor, noise: Tensor) -> Tensor:
    """Add complex `noise`, white or filtered, with its amplitude multiplied by `size`. Off at 0."""
    return (noise * size).add_(x)


def low_pass(x: Tensor, cutoff: Tensor, order: Tensor) -> Tensor:
    """A Butterworth filter's gain with no delay, 3 dB down at `cutoff` cycles per sample. Off at infinity."""
    return add_filtered(x, low_pass_response(x.shape[1], cutoff, order) - 1)


def unbalance_iq(x: Tensor, gain: Tensor, skew: Tensor) -> Tensor:
    """Make Q `gain` dB stronger than I, and `skew` radians off the right angle to it. Off at 0 and 0."""
    error = amplitude(gain) * phasor(skew)
    return (x * ((1 - error.conj()) / 2)).conj_physical_().add_(x * ((1 + error.conj()) / 2))


def add_dc(x: Tensor, size: Tensor, phase: Tensor) -> Tensor:
    """Add a constant of magnitude `size`, at `phase` radians. Off at a size of 0."""
    return x + size * phasor(phase)


def clip(x: Tensor, depth: Tensor) -> Tensor:
    """Limit I and Q, as a converter does, to `depth` dB below the frame's largest value. Off at 0."""
    parts = torch.view_as_real(x).flatten(1)
    limit = parts.abs().amax(1, keepdim=True) * amplitude(-depth)
    return torch.view_as_complex(parts.minimum(limit).maximum(-limit).unflatten(1, (-1, 2)))
