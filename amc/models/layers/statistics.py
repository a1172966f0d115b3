"""Statistics of complex signals, in operations that ONNX has and that a CUDA graph can replay.

The exporter to ONNX drops an added constant of 1e-8 or less, so smaller floors must be clamps.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

LINE_FEATURES = 4


def squared(z: Tensor) -> Tensor:
    """|z|², without the root that `abs` takes."""
    return (z.real * z.real).addcmul_(z.imag, z.imag)


def resized(z: Tensor, length: int) -> Tensor:
    """(..., time), cut or filled with zeros. The exporter to ONNX does neither reliably to a complex tensor."""
    more = length - z.shape[-1]
    return torch.view_as_complex(F.pad(torch.view_as_real(z), (0, 0, 0, more))) if more else z


def turns(real: Tensor, imaginary: Tensor) -> Tensor:
    """The angle, from -1/2 to 1/2. It is 0 at the origin, in ONNX too."""
    return torch.atan2(imaginary, real.masked_fill(real == 0, 1e-12)) / (2 * math.pi)


def compressed(*values: Tensor) -> Tensor:
    """The logarithms of ratios, stacked on a new last axis. Values near zero count alike."""
    return (torch.stack(values, -1) + 0.03).log()


def lines(z: Tensor) -> Tensor:
    """How far the spectrum of (..., time) is from a flat one: (..., LINE_FEATURES)."""
    spectrum = squared(torch.fft.fft(z))
    mean = spectrum.mean(-1) + 1e-3
    peak, square, root = spectrum.amax(-1), (spectrum * spectrum).mean(-1), spectrum.sqrt().mean(-1)
    return compressed(peak / mean, spectrum[..., 0] / mean, square / (mean * mean), root * mean.rsqrt())


def soft_bins(values: Tensor, count: int) -> Tensor:
    """(batch, time) as (batch, count, time): each value shared between the two nearest of 0 to count - 1."""
    centres = torch.arange(count, device=values.device)[:, None]
    return (1 - (values.clamp(max=count - 1)[:, None] - centres).abs()).clamp(min=0)
