"""Arithmetic on complex frames (batch, length). Frequencies are in cycles per sample.

Nothing here waits for the device or copies to it, so all of it can be captured in a CUDA graph.
"""

import math

import torch
from torch import Tensor


def as_complex(iq: Tensor) -> Tensor:
    """From (batch, 2, length)."""
    return torch.complex(*iq.unbind(1))


def as_iq(x: Tensor) -> Tensor:
    """To (batch, 2, length)."""
    return torch.stack([x.real, x.imag], 1)


def power(x: Tensor) -> Tensor:
    """Each frame's mean power, (batch, 1)."""
    return torch.view_as_real(x).flatten(1).square().sum(1, keepdim=True) / x.shape[1]


def amplitude(decibels: Tensor) -> Tensor:
    return (decibels * (math.log(10) / 20)).exp()  # `10 **` may first copy the 10 to the device.


def phasor(radians: Tensor) -> Tensor:
    return torch.complex(radians.cos(), radians.sin())  # On a CPU, `polar` and complex `exp` are not vectorised.


def tones(gains: Tensor, frequencies: Tensor, length: int, start: int = 0) -> Tensor:
    """The sum of complex sinusoids, given as (batch, tones), over `length` samples from sample `start`.

    A sinusoid is the outer product of one in long steps and one in short steps, so few sines are computed.
    """
    short = 2 ** (length.bit_length() // 2)
    radians = 2 * math.pi * frequencies
    coarse = phasor(radians[:, None] * torch.arange(start, start + length, short, device=gains.device)[:, None])
    fine = phasor(radians[:, :, None] * torch.arange(short, device=gains.device)) * gains[:, :, None]
    return (coarse * fine if gains.shape[1] == 1 else coarse @ fine).flatten(1)[:, :length]


def low_pass_response(length: int, cutoff: Tensor, order: Tensor) -> Tensor:
    """A Butterworth filter's gain in each bin of an FFT. It is 3 dB down at `cutoff`, and flat if that is infinite."""
    above = torch.fft.fftfreq(length, device=cutoff.device).abs().log() - cutoff.log()
    return (above * (-2 * order)).clamp_(-30, 30).sigmoid_().sqrt_()  # The limits keep out denormals, which are slow.


def add_filtered(x: Tensor, response: Tensor) -> Tensor:
    """`x` plus a circularly filtered copy, so that a response of zero leaves every bit as it is."""
    return torch.fft.ifft(torch.fft.fft(x).mul_(response)).add_(x)


def interpolate(x: Tensor, at: Tensor) -> Tensor:
    """Each frame at fractional positions, by a cubic through the four nearest samples. Frames wrap around.

    The error is under -40 dB up to an eighth of a cycle per sample, and falls by 24 dB an octave below that.
    """
    whole = at.floor()
    t = at - whole
    index = (whole - x.shape[1] * (whole / x.shape[1]).floor()).long()
    padded = torch.cat([x[:, -1:], x, x[:, :2]], 1)
    outer, inner = t * (t - 1) / 6, (t + 1) * (t - 2) / 2
    weights = outer * (2 - t), inner * (t - 1), inner * -t, outer * (t + 1)
    total = padded.gather(1, index).mul_(weights[0])
    for tap in (1, 2, 3):
        total += padded[:, tap:].gather(1, index).mul_(weights[tap])
    return total
