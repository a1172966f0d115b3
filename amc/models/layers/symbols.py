"""A blind demodulator's view of a frame: its symbols, and the shape of their constellation. It has no weights.

The symbol clock is the spectral line of the squared magnitude (Oerder and Meyr), and the carrier is that of the
symbols' fourth power (Viterbi and Viterbi). A signal that has neither gives features that say so.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from amc.dsp.signals import interpolate
from amc.models.layers.statistics import LINE_FEATURES, compressed, lines, resized, soft_bins, squared, turns

_RATES = (0.6, 1.6)
"""Where the symbol rate is looked for, as multiples of the bandwidth."""
_FEWEST_SAMPLES = 3
"""For each symbol. Of a faster signal, the last symbols are left out."""
_RINGS, _COARSE_RINGS, _HARMONICS = 16, 8, 3
FEATURES = 3 + _RINGS + 3 * LINE_FEATURES + _COARSE_RINGS * _HARMONICS


def symbol_statistics(iq: Tensor, bandwidth: Tensor) -> Tensor:
    """Centred and filtered frames (batch, 2, length) of unit power, and their bandwidths (batch, 1), to features."""
    length = iq.shape[2]
    rate, first, strength = symbol_clock(iq.square().sum(1), bandwidth)
    at = first + torch.arange(length // _FEWEST_SAMPLES, device=iq.device) / rate
    held = (length - 1 - at).clamp(1e-6, 1.0)
    real, imaginary = (interpolate(part, at.clamp(max=length - 1)) * held for part in iq.unbind(1))
    clock = compressed(rate / bandwidth, strength).flatten(1)
    return torch.cat([clock, _constellation(torch.complex(real, imaginary), held / held.sum(1, keepdim=True))], 1)


def symbol_clock(power: Tensor, bandwidth: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """From |x|² (batch, length): the symbols per sample, the time of the first, and the strength of their line."""
    length = power.shape[1]
    power = power - power.mean(1, keepdim=True)
    time = torch.arange(length, device=power.device)
    spectrum = torch.fft.rfft(power, norm="ortho")
    energy, reach = squared(spectrum), max(4, length // 64)
    around = F.avg_pool1d(energy.sqrt()[:, None], 2 * reach + 1, 1, reach, count_include_pad=False)[:, 0]
    relative = time[1 : length // 2] / (length * bandwidth)
    score = (energy / (around * around + 1e-4))[:, 1:-1] * ((relative > _RATES[0]) & (relative < _RATES[1]))
    strength, below = score.max(1, keepdim=True)

    # Jacobsen's estimate of where between two bins the line is.
    parts = [part.gather(1, below + time[:3]).split(1, 1) for part in (spectrum.real, spectrum.imag)]
    slope, curve = torch.cat([a - c for a, _, c in parts], 1), torch.cat([2 * b - a - c for a, b, c in parts], 1)
    between = (slope * curve).sum(1, keepdim=True) / (curve.square().sum(1, keepdim=True) + 1e-6)
    rate = (below + 1 + between.clamp(-0.5, 0.5)) / length

    angle = 2 * math.pi * rate * time
    late = turns((power * angle.cos()).sum(1, keepdim=True), (power * angle.sin()).sum(1, keepdim=True))
    return rate, (late - late.floor()) / rate, strength


def _constellation(symbols: Tensor, weights: Tensor) -> Tensor:
    """How the symbols (batch, count) spread over rings, and how near each ring's are to a grid of quarter turns."""
    power = squared(symbols)
    mean = (power * weights).sum(1, keepdim=True) + 1e-6
    symbols, power = symbols * mean.rsqrt(), power / mean
    size, second = power.sqrt(), symbols * symbols
    fourth = second * second
    eighth = fourth * fourth * (power * power * power + 1e-6).reciprocal()
    padded = 2 ** (2 * symbols.shape[1] - 1).bit_length()

    spectrum = torch.fft.fft(resized(fourth, padded))
    energy = squared(spectrum)
    peak = (energy / (energy.amax(1, keepdim=True) + 1e-6)).clamp(min=1e-4).square().square()
    # The band that is kept around the line lets the carrier wander.
    kept = F.avg_pool1d(torch.cat([peak[:, -4:], peak, peak[:, :4]], 1)[:, None], 9, 1)[:, 0]
    carrier = resized(torch.fft.ifft(spectrum * kept), symbols.shape[1])
    aligned = fourth.real * carrier.real + fourth.imag * carrier.imag
    once = aligned * (squared(fourth) * squared(carrier)).clamp(min=1e-8).rsqrt()
    twice = 2 * once * once - 1
    harmonics = torch.stack([once, twice, 2 * once * twice - once], 2) * weights[..., None]

    rings = soft_bins(size * ((_RINGS - 1) / 2), _RINGS) @ weights[..., None]
    features = [(power * power * weights).sum(1, keepdim=True), (rings[..., 0] + 1e-3).sqrt()]
    features += [lines(resized(each, padded)) for each in (second, fourth, eighth)]
    return torch.cat([*features, (soft_bins(size * (_COARSE_RINGS / 2), _COARSE_RINGS) @ harmonics).flatten(1)], 1)
