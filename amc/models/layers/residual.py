"""Residual stacks over time (O'Shea et al., 2018)."""

from typing import Any

from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from amc.models.base import Config


class StacksConfig(Config):
    cnn_stacks: int = Field(6, ge=1)
    """Each halves the length."""
    cnn_width: int = Field(32, ge=1)
    dropout: float = Field(0.1, ge=0, lt=1)

    @classmethod
    def defaults(cls, length: int) -> dict[str, Any]:
        stacks = min(cls.model_fields["cnn_stacks"].default, length.bit_length() - 1)
        return super().defaults(length) | {"cnn_stacks": stacks}

    def check(self, length: int) -> None:
        super().check(length)
        if length >> self.cnn_stacks == 0:
            raise ValueError(f"cnn_stacks={self.cnn_stacks} halves a frame of {length} samples to nothing")


class ResidualStack(nn.Module):
    """A 1x1 convolution, two residual units and a max-pool that halves the length."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.mix = nn.Conv2d(channels, width, 1)
        self.units = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(width, width, (1, 3), padding=(0, 1)),
                nn.ReLU(inplace=True),
                nn.Conv2d(width, width, (1, 3), padding=(0, 1)),
            )
            for _ in range(2)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.mix(x)
        for unit in self.units:
            x = unit(x).add_(x).relu_()
        return F.max_pool2d(x, (1, 2))


def residual_stacks(config: StacksConfig) -> list[nn.Module]:
    return [ResidualStack(config.cnn_width if i else 2, config.cnn_width) for i in range(config.cnn_stacks)]
