"""CCNN-Atten: complex convolutions, feature calibration, and attention through causal convolutions."""

from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from amc.models.base import STRONG_RECIPE, FCTPaperConfig, Network
from amc.models.layers.attention import check_heads, split_heads
from amc.models.layers.common import as_image, as_real, as_sequence, dense
from amc.models.layers.residual import StacksConfig


class CCNNAttenConfig(StacksConfig, FCTPaperConfig):
    TUNED_RECIPE: ClassVar[dict[str, Any]] = STRONG_RECIPE

    cnn_stacks: int = Field(4, ge=1)
    cnn_width: int = Field(24, ge=1)
    """Complex filters in each layer."""
    width: int = Field(64, ge=1)
    """Of the attention."""
    heads: int = Field(4, ge=1)

    def check(self, length: int) -> None:
        super().check(length)
        check_heads(self.width, self.heads)


class ComplexConv(nn.Module):
    """Of kernel 5 and stride 2, as one real convolution. Real parts come first in the channels."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(2, width, channels, 1, 5) / (30 * channels) ** 0.5)

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d(x, as_real(self.weight), stride=(1, 2), padding=(0, 2))


class CCNNAtten(Network):
    Config = CCNNAttenConfig
    DEMO = "2018"

    def __init__(self, config: CCNNAttenConfig, length: int, classes: int) -> None:
        super().__init__(config, length, classes)
        filters, width = config.cnn_width, config.width
        self.convs = nn.Sequential()
        for i in range(config.cnn_stacks):
            conv = ComplexConv(filters if i else 1, filters)
            self.convs.append(nn.Sequential(conv, nn.BatchNorm2d(2 * filters), nn.ReLU(inplace=True)))
        self.calibration = nn.Sequential(*dense(2 * filters, filters, 2 * filters), nn.Sigmoid())
        self.qkv = nn.Conv2d(2 * filters, 3 * width, (1, 3))
        self.out = nn.Linear(width, 2 * filters)
        self.norm = nn.LayerNorm(2 * filters)
        self.head = nn.Sequential(
            nn.Linear(2 * filters, 128), nn.ReLU(), nn.Dropout(config.dropout), nn.Linear(128, classes)
        )

    def forward(self, iq: Tensor) -> Tensor:
        x = self.convs(as_image(iq))
        x = x * self.calibration(as_sequence(x).mean(1))[:, :, None, None]
        query, key, value = split_heads(as_sequence(self.qkv(F.pad(x, (2, 0)))), 3, self.config.heads)
        attended = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        return self.head(self.norm(as_sequence(x) + self.out(attended)).mean(1))
