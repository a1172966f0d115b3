"""LagNet, this project's own model. It computes the statistics that tell modulations apart, with learned filters.

The carrier's phase is unknown and says nothing, and a network on raw I and Q spends its capacity on learning
that. Here the frame passes through pairs of complex filters, and the product of one with the other's conjugate
cancels the phase. A dilated CNN reads those products. Beside it, the spectral lines of the filtered frame's first,
second and fourth powers show what only a whole frame can: a carrier, and the order of a constellation's symmetry.
`BandStatistics` does the same with filters that find the signal, whatever its bandwidth and carrier offset.
No weight depends on the frame length.
"""

from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from amc.models.base import STRONG_RECIPE, Config, Network
from amc.models.layers.bands import BandStatistics
from amc.models.layers.common import as_real, as_sequence, normed_conv
from amc.models.layers.products import ConjugateProduct

_SIGMAS = (0.6, 1.2, 2.0, 2.8)
"""In samples. The filters start as Gaussian low-passes of these widths."""
_LAGS = (0, 0.25, 0.5, 1)
"""How far apart the filters of a pair start, as shares of half their taps."""
_SEGMENT = 128
"""The most samples in one spectrum of the learned filters. Over so few, even a drifting carrier holds still."""


class LagNetConfig(Config):
    TUNED_RECIPE: ClassVar[dict[str, Any]] = STRONG_RECIPE | {
        "optimizer": "muon",
        "lr": 1e-2,
        "batch_size": 64,
        "rotate": "none",
    }

    filters: int = Field(16, ge=1)
    """Pairs of them."""
    taps: int = Field(17, ge=3)
    """The samples that a learned filter reaches over."""
    step: int | None = Field(None, ge=1)
    """Samples between the outputs of a filter. None makes it 2, or 4 from 512 samples."""
    width: int = Field(48, ge=1)
    blocks: int = Field(3, ge=0, le=10)
    """Residual convolutions, each with twice the dilation of the last."""
    span: int | None = Field(None, ge=32)
    """The most samples in one spectrum of `BandStatistics`, over which a carrier is taken to hold still. None leaves
    those statistics out."""
    hidden: int | None = Field(None, ge=1)
    """The width of the head. None makes it twice `width`."""
    dropout: float = Field(0.1, ge=0, lt=1)

    @classmethod
    def defaults(cls, length: int) -> dict[str, Any]:
        return {"span": 1024}

    def step_at(self, length: int) -> int:
        return self.step or (4 if length >= 512 else 2)

    def check(self, length: int) -> None:
        if 4 * self.step_at(length) > length:
            raise ValueError(f"step={self.step} leaves under four outputs of a frame of {length} samples")


def _low_passes(shapes: list[tuple[float, float]], taps: int) -> Tensor:
    """Complex filters (2, filters, taps) of unit energy, for each (sigma, delay), with noise to tell them apart."""
    sigma, delay = torch.tensor(shapes).T.unsqueeze(2)
    real = F.normalize((-((torch.arange(taps) - taps // 2 - delay) / sigma).square() / 2).exp())
    return torch.stack([real, torch.zeros_like(real)]) + 0.03 * torch.randn(2, *real.shape)


def _square(real: Tensor, imaginary: Tensor) -> tuple[Tensor, Tensor]:
    return real * real - imaginary * imaginary, 2 * real * imaginary


class LagProducts(nn.Module):
    """Patches (batch, time, 2 * taps) to (batch, time, 4 * filters), whatever the carrier's phase."""

    def __init__(self, filters: int, taps: int) -> None:
        super().__init__()
        pairs = [(_SIGMAS[n % 4], _LAGS[n // 4 % 4] * (taps // 2) / 2) for n in range(filters)]
        self.early = nn.Parameter(_low_passes([(sigma, -half) for sigma, half in pairs], taps))
        self.late = nn.Parameter(_low_passes(pairs, taps))

    def forward(self, patches: Tensor) -> Tensor:
        # A product for each part leaves it contiguous, which the elementwise work needs to be vectorised.
        weights = (*as_real(self.early).chunk(2), *as_real(self.late).chunk(2))
        return ConjugateProduct.apply(*(F.linear(patches, weight) for weight in weights))


class SpectralLines(nn.Module):
    """Patches (batch, time, 2 * taps) to (batch, FEATURES)."""

    FEATURES = 11 * len(_SIGMAS)

    def __init__(self, segment: int, taps: int) -> None:
        super().__init__()
        self.segment = segment
        self.filters = nn.Parameter(_low_passes([(sigma, 0) for sigma in _SIGMAS], taps))
        angles = torch.outer(*[torch.arange(segment, dtype=torch.double)] * 2) * (2 * torch.pi / segment)
        self.dft: Tensor
        self.register_buffer("dft", as_real(torch.stack([angles.cos(), -angles.sin()]).float() / segment), False)

    def forward(self, patches: Tensor) -> Tensor:
        filtered = F.linear(patches, as_real(self.filters)).float().mT.contiguous()
        real, imaginary = filtered.unfold(2, self.segment, self.segment).chunk(2, 1)  # (batch, filter, segment, time)
        energy = real * real + imaginary * imaginary
        power = energy.mean((2, 3), keepdim=True) + 1e-6
        first = real * power.rsqrt(), imaginary * power.rsqrt()
        second = _square(*first)
        powers = torch.cat([torch.cat(pair, 3) for pair in (first, second, _square(*second))], 1)
        real, imaginary = F.linear(powers, self.dft).float().chunk(2, 3)
        spectrum = (real * real + imaginary * imaginary + 1e-6).sqrt()
        lines = torch.cat([spectrum.max(3).values, spectrum[..., 0], spectrum.mean(3)], 1).mean(2)
        kurtosis = (energy / power).square().mean((2, 3))
        return torch.cat([lines, kurtosis, power.flatten(1).log()], 1)


class LagNet(Network):
    Config = LagNetConfig

    def __init__(self, config: LagNetConfig, length: int, classes: int) -> None:
        super().__init__(config, length, classes)
        width, hidden = config.width, config.hidden or 2 * config.width
        self.step = config.step_at(length)
        self.products = LagProducts(config.filters, config.taps)
        self.lines = SpectralLines(max(2, min(length, _SEGMENT) // self.step), config.taps)
        self.bands = BandStatistics(length, config.span) if config.span else None
        self.stem = normed_conv(4 * config.filters, width, (1, 3), stride=2)
        self.blocks = nn.ModuleList(normed_conv(width, width, (1, 3), dilation=2**n) for n in range(config.blocks))
        features = 2 * width + SpectralLines.FEATURES + (BandStatistics.FEATURES if self.bands else 0)
        self.head = nn.Sequential(
            *(nn.BatchNorm1d(features), nn.Linear(features, hidden, bias=False), nn.BatchNorm1d(hidden)),
            *(nn.ReLU(), nn.Dropout(config.dropout), nn.Linear(hidden, classes)),
        )

    def forward(self, iq: Tensor) -> Tensor:
        taps = self.config.taps
        patches = F.pad(iq, (taps // 2, (taps - 1) // 2)).unfold(2, taps, self.step).transpose(1, 2).flatten(2)
        x = self.stem(self.products(patches).unsqueeze(1).permute(0, 3, 1, 2)).relu_()
        for block in self.blocks:
            x = x + block(x).relu_()
        x = as_sequence(x).float()
        mean = x.mean(1, keepdim=True)
        spread = ((x - mean).square().mean(1) + 1e-5).sqrt()
        features = [mean.squeeze(1), spread, self.lines(patches), *([self.bands(iq)] if self.bands else [])]
        return self.head(torch.cat(features, 1))
