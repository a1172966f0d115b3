"""IQFormer: I and Q fused with a spectrogram, then LSTM layers and stages of convolution and additive attention."""

from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from amc.models.base import STRONG_RECIPE, Network
from amc.models.layers.common import as_image, as_sequence, dense
from amc.models.layers.recurrent import RecurrentConfig, outputs, steps

_TAPS, _FFT, _BINS = 31, 128, 32
_STEM = 8
_STAGES = (2, 3, 2)
_FAINT = 1e-5
"""SwiftFormer's first scale of the branches in a block with attention."""


class IQFormerConfig(RecurrentConfig):
    TUNED_RECIPE: ClassVar[dict[str, Any]] = STRONG_RECIPE
    PAPER_RECIPE: ClassVar[dict[str, Any]] = {"schedule": "plateau", "batch_size": 256, "weight_decay": 0.01}
    PAPER_EPOCHS: ClassVar[int] = 60

    width: int = Field(64, ge=2, multiple_of=2)
    """Of the stages. Each direction of the LSTM has half of it."""
    stages: int = Field(3, ge=1, le=len(_STAGES))
    dropout: float = Field(0.2, ge=0, lt=1)


def spectrogram_filters() -> Tensor:
    """(bins, 1, 1, taps). Convolving with them gives the real part of a short-time Fourier transform."""
    window = torch.blackman_window(_TAPS)
    angles = 2 * torch.pi / _FFT * torch.outer(torch.arange(_BINS), torch.arange(_TAPS))
    return (angles.cos() * window / window.sum())[:, None, None]


class ConvBlock(nn.Module):
    """On (batch, steps, width)."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.mix = nn.Sequential(nn.Conv2d(width, width, (1, 3), padding=(0, 1), groups=width), nn.BatchNorm2d(width))
        self.pointwise = nn.Sequential(*dense(width, hidden, width, activation=nn.GELU))
        self.scale = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.scale * self.pointwise(as_sequence(self.mix(x.unsqueeze(1).permute(0, 3, 1, 2))))


class AttentionBlock(nn.Module):
    """SwiftFormer's (Shaker et al., 2023): one weighted sum of the queries meets every key."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.local = ConvBlock(width, width)
        self.query, self.key, self.project, self.out = (nn.Linear(width, width) for _ in range(4))
        self.pooling = nn.Parameter(torch.randn(width))
        self.pointwise = nn.Sequential(*dense(width, 4 * width, width, activation=nn.GELU))
        self.attention_scale, self.pointwise_scale = (nn.Parameter(torch.full((width,), _FAINT)) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        x = self.local(x)
        query, key = F.normalize(self.query(x), dim=2), F.normalize(self.key(x), dim=2)
        shares = F.normalize((query * self.pooling).sum(2, keepdim=True), dim=1)
        context = (shares * query).sum(1, keepdim=True)
        x = x + self.attention_scale * self.out(self.project(context * key) + query)
        return x + self.pointwise_scale * self.pointwise(x)


class IQFormer(Network):
    Config = IQFormerConfig
    filters: Tensor

    def __init__(self, config: IQFormerConfig, length: int, classes: int) -> None:
        super().__init__(config, length, classes)
        width, half = config.width, config.width // 2
        self.register_buffer("filters", spectrogram_filters(), persistent=False)
        self.iq = nn.Sequential(
            nn.BatchNorm2d(2), nn.Conv2d(2, _STEM, (1, 5), padding=(0, 2), groups=2), nn.BatchNorm2d(_STEM)
        )
        self.level = nn.BatchNorm1d(1)
        self.spectrum = nn.Sequential(nn.Conv2d(_BINS, _STEM, 1), nn.BatchNorm2d(_STEM), nn.ReLU())
        self.fusion = nn.Sequential(
            *(nn.Conv2d(2 * _STEM, half, 1), nn.BatchNorm2d(half), nn.GELU()),
            *(nn.Conv2d(half, half, 1), nn.Dropout(config.dropout)),
        )
        self.rnn = nn.LSTM(half * config.patch, half, config.rnn_layers, bidirectional=True)
        self.stages = nn.Sequential(
            *(
                ConvBlock(width, 4 * width) if block < blocks - 1 else AttentionBlock(width)
                for blocks in _STAGES[: config.stages]
                for block in range(blocks)
            )
        )
        self.norm, self.head = nn.BatchNorm1d(width), nn.Linear(width, classes)

    def spectrogram(self, iq: Tensor) -> Tensor:
        """Of I, as (batch, bins, 1, length)."""
        return F.conv2d(iq[:, :1, None], self.filters, padding=(0, _TAPS // 2))

    def forward(self, iq: Tensor) -> Tensor:
        image = self.spectrogram(iq)
        image = self.level(image.reshape(-1, 1)).reshape_as(image)
        fused = self.fusion(torch.cat([self.iq(as_image(iq)), self.spectrum(image)], 1))
        x = self.stages(outputs(self.rnn, steps(fused.squeeze(2), self.config.patch)).transpose(0, 1).contiguous())
        return self.head(self.norm(x.flatten(0, 1)).reshape_as(x).mean(1))
