"""Statistics of a frame through a bank of filters, some of which find the signal by themselves. It has no weights.

A spectral line of a signal's second or fourth power stands out only once the noise beside the signal is filtered
away, and where the signal lies differs from frame to frame. Frequencies are in cycles per sample.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amc.dsp.signals import as_complex, phasor
from amc.models.layers import symbols
from amc.models.layers.statistics import LINE_FEATURES, compressed, lines, resized, squared, turns

_BINS = 64
"""Of the smoothed spectrum, and of the filters' gains."""
_FLOOR_BINS = 26
"""How many of them are taken to hold noise alone."""
_FIXED = ((0, 0.025), (0, 0.06), (0, 0.13), (-0.07, 0.06), (0.07, 0.06))
"""The centres and widths of Gaussian filters. They serve where the signal is too weak to be found."""
_TUNED = (0.025, 0.05, 0.1)
"""The widths of Gaussian filters on the signal's centre."""
_CLOSELY_READ = 2
"""The last filters, the widest tuned one and the matched one, give further statistics."""
_SHAPE_POINTS, _AMPLITUDE_HARMONICS, _LEVEL_BLOCK = 13, 8, 16


class Band(NamedTuple):
    """Where the signal of each frame is. Tensors are (batch, 1) or (batch, _BINS)."""

    spectrum: Tensor
    floor: Tensor
    height: Tensor
    """Of the signal's spectrum above the floor."""
    matched: Tensor
    """The power gains of a filter that has the shape of the signal's spectrum."""
    middle: Tensor
    """Of that filter."""
    width: Tensor
    centre: Tensor
    """Of the strongest part of the spectrum. Where nothing stands out, it stays near zero."""


class BandStatistics(nn.Module):
    """Frames (batch, 2, length) to (batch, FEATURES), whatever the carrier's phase.

    A frame longer than `span` is cut into equal segments, whose features are averaged.
    """

    FEATURES = (
        (len(_FIXED) + len(_TUNED) + 1) * (4 * LINE_FEATURES + 3)
        + _CLOSELY_READ * (2 * LINE_FEATURES + _AMPLITUDE_HARMONICS)
        + (5 + _SHAPE_POINTS + _BINS // 2)
        + 2
        + symbols.FEATURES
    )

    def __init__(self, length: int, span: int) -> None:
        super().__init__()
        self.segments = -(-length // span)
        self.samples = length // self.segments
        self.padded = _BINS * -(-self.samples // _BINS)
        frequency = (torch.arange(_BINS) + 0.5) / _BINS - 0.5 / self.padded
        centre, width = torch.tensor(_FIXED).T.unsqueeze(2)
        kernel = _bell(frequency[:, None] - frequency, max(0.009, 1.8 / self.samples))
        self.frequency = nn.Buffer(frequency, persistent=False)
        self.smoothing = nn.Buffer(kernel / kernel.sum(0), persistent=False)
        self.fixed = nn.Buffer(_bell(frequency - centre, width), persistent=False)
        self.widths = nn.Buffer(torch.tensor(_TUNED)[:, None], persistent=False)
        self.points = nn.Buffer(torch.linspace(-1.2, 1.2, _SHAPE_POINTS), persistent=False)

    def forward(self, iq: Tensor) -> Tensor:
        iq = iq[..., : self.segments * self.samples].unflatten(2, (self.segments, -1)).transpose(1, 2).flatten(0, 1)
        with torch.autocast(iq.device.type, enabled=False):
            return self._features(iq).unflatten(0, (-1, self.segments)).mean(1)

    def find(self, fine: Tensor) -> Band:
        """From the power in each bin of an FFT, as (batch, _BINS, bins in one of those)."""
        spectrum = (fine.sqrt().mean(2) @ self.smoothing).square()  # Magnitudes let a carrier count less.
        floor = spectrum.topk(_FLOOR_BINS, largest=False).values[:, -1:] + 1e-4
        excess = (spectrum - floor).clamp(min=1e-6)
        height = excess.square().sum(1, keepdim=True) / excess.sum(1, keepdim=True)
        matched = (excess / height).clamp(max=1)
        middle, width = self._mean_frequency(matched.square()), matched.mean(1, keepdim=True)
        centre = self._mean_frequency(spectrum.square() * (_bell(self.frequency, 0.075) + 0.02))
        return Band(spectrum, floor, height, matched, middle, width, centre)

    def _features(self, iq: Tensor) -> Tensor:
        raw, level = (torch.fft.fft(resized(as_complex(x), self.padded), norm="ortho") for x in (iq, _levelled(iq)))
        fine = squared(level).unflatten(1, (_BINS, -1))
        band = self.find(fine)
        near = band.matched * _bell(self.frequency - band.centre, 0.15)
        tuned = torch.cat([_bell(self.frequency - band.centre[..., None], self.widths), near.sqrt()[:, None]], 1)
        features = [
            *_moments(self._filtered(raw, self.fixed), closely=0),
            *_moments(self._filtered(level, tuned), closely=_CLOSELY_READ),
            *self._shape(band),
            _repetition(fine / (band.spectrum[..., None] + 1e-6), near),
            symbols.symbol_statistics(self._matched(raw, band), band.width),
        ]
        return torch.cat([each.flatten(1) for each in features], 1)

    def _mean_frequency(self, weights: Tensor) -> Tensor:
        angle = 2 * math.pi * self.frequency
        return turns((weights * angle.cos()).sum(1, keepdim=True), (weights * angle.sin()).sum(1, keepdim=True))

    def _filtered(self, spectrum: Tensor, gains: Tensor) -> Tensor:
        """Every other sample through each of the filters ([batch,] filters, _BINS): (batch, filters, time)."""
        lower, upper = torch.view_as_real(spectrum).flatten(1).unflatten(1, (2, 1, _BINS // 2, -1)).unbind(1)
        below, above = gains[..., None].chunk(2, -2)
        folded = (lower * below).addcmul_(upper, above).flatten(2).unflatten(2, (-1, 2))
        return resized(torch.fft.ifft(torch.view_as_complex(folded), norm="ortho"), self.samples // 2)

    def _matched(self, spectrum: Tensor, band: Band) -> Tensor:
        """Through the matched filter, centred and at unit power: (batch, 2, samples)."""
        gains = band.matched.sqrt()[..., None].expand(-1, -1, self.padded // _BINS).flatten(1)
        angle = -2 * math.pi * band.middle * torch.arange(self.samples, device=gains.device)
        z = resized(torch.fft.ifft(spectrum * gains, norm="ortho"), self.samples) * phasor(angle)
        return torch.stack([z.real, z.imag], 1) * (squared(z).mean(1) + 1e-6).rsqrt()[:, None, None]

    def _shape(self, band: Band) -> list[Tensor]:
        """The spectrum as it is, and as it would be at a standard centre and width."""
        weights = _bell(self.frequency - (band.middle + band.width * self.points)[..., None], 0.008)
        shape = (weights * band.spectrum[:, None]).sum(2) / weights.sum(2) / (band.height + band.floor)
        ratios = torch.cat([band.width, band.height / band.floor, shape, band.spectrum[:, ::2]], 1)
        return [(ratios + 1e-3).log(), band.middle, band.centre, band.centre.abs()]


def _bell(offset: Tensor, width: Tensor | float) -> Tensor:
    """A Gaussian that wraps around the band. Its floor keeps out denormals, which are slow."""
    return (((2 * math.pi * offset).cos() - 1) / (2 * math.pi * width) ** 2).clamp(min=-20).exp()


def _levelled(iq: Tensor) -> Tensor:
    """Without the slow changes of gain that fading and a receiver's gain control make."""
    length = iq.shape[2]
    blocks = F.avg_pool1d(iq.square().sum(1, keepdim=True), min(length, _LEVEL_BLOCK))
    level = F.avg_pool1d(F.pad(blocks, (2, 2), "replicate"), 5, 1)
    return iq * F.interpolate((level + 1e-3).rsqrt(), length, mode="linear")


def _moments(z: Tensor, closely: int) -> list[Tensor]:
    """The spectral lines of the powers of (batch, filters, time), and the moments of its magnitude."""
    power = squared(z)
    mean = power.mean(2, keepdim=True) + 1e-6
    z, power = z * mean.rsqrt(), power / mean + 1e-6
    size, second = power.sqrt(), z * z
    fourth = second * second * size.reciprocal()  # Less than the full power of the magnitude gives a clearer line.
    features = [lines(each) for each in (z, second, fourth, power - 1)]
    features += [compressed((power * power).mean(2), 300 * mean[..., 0]), size.mean(2)]
    if closely:
        z, power, size, fourth = (each[:, -closely:] for each in (z, power, size, fourth))
        features += [lines(fourth * fourth * (power * power).reciprocal()), _swings(z * size.rsqrt()), _spread(size)]
    return features


def _swings(z: Tensor) -> Tensor:
    """The spectral lines of the step in phase from one sample to the next: a sweep's rate, or the symbols' of FSK."""
    real, imaginary = z.real, z.imag
    earlier = torch.complex(real.roll(1, 2), -imaginary.roll(1, 2))
    steps = torch.view_as_real(z * earlier)
    return lines(torch.complex(*(part - part.mean(2, keepdim=True) for part in steps.unbind(3))))


def _spread(size: Tensor) -> Tensor:
    """The cosine series of the magnitude's distribution."""
    first = (1.3 * size).clamp(max=math.pi).cos()
    terms = [first, 2 * first * first - 1]
    while len(terms) < _AMPLITUDE_HARMONICS:
        terms.append(2 * first * terms[-1] - terms[-2])
    return torch.stack([term.mean(2) for term in terms], 2)


def _repetition(whitened: Tensor, gains: Tensor) -> Tensor:
    """How much the signal resembles itself a long time later, as OFDM's prefix and a repeated sweep do."""
    whitened = whitened.clamp(max=6)
    ripple = ((whitened - whitened.mean((1, 2), keepdim=True)) * gains[..., None]).flatten(1)
    correlation = squared(torch.fft.rfft(ripple))[:, ripple.shape[1] // 16 :]
    correlation = correlation / (correlation.mean(1, keepdim=True) + 1e-3)
    return compressed(correlation.amax(1), correlation.square().mean(1))
