"""LagNet, this project's own model. It computes the statistics that tell modulations apart, with learned filters.

The carrier's phase is unknown and says nothing, and a network on raw I and Q spends its capacity on learning
that. Here the frame passes through pairs of complex filters, and the product of one with the other's conjugate
cancels the phase. A dilated CNN reads those products. Beside it, the spectral lines of the filtered frame's first,
second and fourth powers show what only a whole frame can: a carrier, and the order of a constellation's symmetry.
"""

from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from amc.models.base import STRONG_RECIPE, Config, Network
from amc.models.layers.common import as_real, as_sequence, normed_conv

_TAPS = 17
_SIGMAS, _LAGS = (0.6, 1.2, 2.0, 2.8), (0, 2, 4, 8)
"""In samples. The filters start as Gaussian low-passes of these widths, those of a pair this far apart."""
_SEGMENT = 128
"""The most samples over which the carrier is taken to hold still."""


class LagNetConfig(Config):
    TUNED_RECIPE: ClassVar[dict[str, Any]] = STRONG_RECIPE | {"lr": 1e-2, "batch_size": 64}

    filters: int = Field(16, ge=1)
    """Pairs of them."""
    step: int = Field(2, ge=1)
    """Samples between the outputs of a filter."""
    width: int = Field(48, ge=1)
    blocks: int = Field(3, ge=0, le=10)
    """Residual convolutions, each with twice the dilation of the last."""
    dropout: float = Field(0.1, ge=0, lt=1)

    @classmethod
    def defaults(cls, length: int) -> dict[str, Any]:
        return {"step": 4} if length >= 512 else {}

    def check(self, length: int) -> None:
        if 4 * self.step > length:
            raise ValueError(f"step={self.step} leaves under four outputs of a frame of {length} samples")


def _low_passes(shapes: list[tuple[float, float]]) -> Tensor:
    """Complex filters (2, filters, taps) of unit energy, for each (sigma, delay), with noise to tell them apart."""
    sigma, delay = torch.tensor(shapes).T.unsqueeze(2)
    taps = F.normalize((-((torch.arange(_TAPS) - _TAPS // 2 - delay) / sigma).square() / 2).exp())
    return torch.stack([taps, torch.zeros_like(taps)]) + 0.03 * torch.randn(2, *taps.shape)


def _square(real: Tensor, imaginary: Tensor) -> tuple[Tensor, Tensor]:
    return real * real - imaginary * imaginary, 2 * real * imaginary


class LagProducts(nn.Module):
    """Patches (batch, time, 2 * taps) to (batch, time, 4 * filters), whatever the carrier's phase."""

    def __init__(self, filters: int) -> None:
        super().__init__()
        pairs = [(_SIGMAS[n % 4], _LAGS[n // 4 % 4] / 2) for n in range(filters)]
        self.early = nn.Parameter(_low_passes([(sigma, -half) for sigma, half in pairs]))
        self.late = nn.Parameter(_low_passes(pairs))

    def forward(self, patches: Tensor) -> Tensor:
        # A product for each part leaves it contiguous, which the elementwise work needs to be vectorised.
        weights = (*as_real(self.early).chunk(2), *as_real(self.late).chunk(2))
        a, b, c, d = (F.linear(patches, weight).float() for weight in weights)
        real, imaginary = a * c + b * d, b * c - a * d
        power = real * real + imaginary * imaginary + 1e-6
        scale = power.rsqrt().sqrt()
        size = power * scale * scale * scale  # the root of the product's magnitude, which grows as the signal does
        # The cosines of twice and four times the angle are constant where it moves in half or quarter turns.
        twice = 2 * real * real / power - 1
        return torch.cat([real * scale, imaginary * scale, size * twice, size * (2 * twice * twice - 1)], 2)


class SpectralLines(nn.Module):
    """Patches (batch, time, 2 * taps) to (batch, FEATURES)."""

    FEATURES = 11 * len(_SIGMAS)

    def __init__(self, segment: int) -> None:
        super().__init__()
        self.segment = segment
        self.filters = nn.Parameter(_low_passes([(sigma, 0) for sigma in _SIGMAS]))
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
        width = config.width
        self.products = LagProducts(config.filters)
        self.lines = SpectralLines(max(2, min(length, _SEGMENT) // config.step))
        self.stem = normed_conv(4 * config.filters, width, (1, 3), stride=2)
        self.blocks = nn.ModuleList(normed_conv(width, width, (1, 3), dilation=2**n) for n in range(config.blocks))
        features = 2 * width + SpectralLines.FEATURES
        self.head = nn.Sequential(
            *(nn.BatchNorm1d(features), nn.Linear(features, 2 * width, bias=False), nn.BatchNorm1d(2 * width)),
            *(nn.ReLU(), nn.Dropout(config.dropout), nn.Linear(2 * width, classes)),
        )

    def forward(self, iq: Tensor) -> Tensor:
        patches = F.pad(iq, (_TAPS // 2, _TAPS // 2)).unfold(2, _TAPS, self.config.step).transpose(1, 2).flatten(2)
        x = self.stem(self.products(patches).unsqueeze(1).permute(0, 3, 1, 2)).relu_()
        for block in self.blocks:
            x = x + block(x).relu_()
        x = as_sequence(x).float()
        mean = x.mean(1, keepdim=True)
        spread = ((x - mean).square().mean(1) + 1e-5).sqrt()
        return self.head(torch.cat([mean.squeeze(1), spread, self.lines(patches)], 1))
