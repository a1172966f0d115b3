"""L-Transformer, FCT's expert for low SNR: encoder blocks over patches of the frame."""

from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

from amc.models.base import FCTPaperConfig, Network, count_windows
from amc.models.layers.attention import EncoderLayer, check_heads
from amc.models.layers.common import dense


class LTransformerConfig(FCTPaperConfig):
    window: int = Field(32, ge=1)
    """Samples in a patch."""
    stride: int = Field(32, ge=1)
    encoder_layers: int = Field(2, ge=1)
    width: int = Field(64, ge=1)
    heads: int = Field(4, ge=1)
    dropout: float = Field(0.1, ge=0, lt=1)

    @classmethod
    def defaults(cls, length: int) -> dict[str, Any]:
        patch = min(32, length // 4)
        return super().defaults(length) | {"window": patch, "stride": patch}

    def check(self, length: int) -> None:
        super().check(length)
        check_heads(self.width, self.heads)
        count_windows(length, self.window, self.stride)


class LTransformer(Network):
    Config = LTransformerConfig
    DEMO = "2018"

    def __init__(self, config: LTransformerConfig, length: int, classes: int) -> None:
        super().__init__(config, length, classes)
        width = config.width
        self.embed = nn.Linear(2 * config.window, width)
        self.position = nn.Parameter(0.02 * torch.randn(count_windows(length, config.window, config.stride), width))
        self.encoder = nn.Sequential(
            *(EncoderLayer(width, config.heads, dropout=0.0) for _ in range(config.encoder_layers))
        )
        layers = dense(width, 128, 128, classes, activation=nn.SELU)
        self.head = nn.Sequential(nn.BatchNorm1d(width), nn.AlphaDropout(config.dropout), *layers)

    def forward(self, iq: Tensor) -> Tensor:
        patches = iq.unfold(2, self.config.window, self.config.stride).transpose(1, 2).flatten(2)
        return self.head(self.encoder(self.embed(patches) + self.position).mean(1))
