"""Gramian angular fields of I and Q, as an image of two channels, into a 2-D ResNet."""

from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

from amc.models.base import Config, Network, count_windows
from amc.models.layers.common import channels_last, normed_conv


class GAFConfig(Config):
    window: int = Field(128, ge=2)
    """Samples in one field. A longer frame gives several, since a field grows with the square of its samples."""
    pool: int = Field(2, ge=1)
    """Samples that are averaged into one row of the field."""
    cnn_stacks: int = Field(3, ge=1)
    """Residual blocks. Each halves the image and doubles the width."""
    cnn_width: int = Field(16, ge=1)

    @classmethod
    def defaults(cls, length: int) -> dict[str, Any]:
        return {"window": min(128, length)}

    def check(self, length: int) -> None:
        count_windows(length, self.window, self.window)
        if self.window % self.pool or self.window == self.pool:
            raise ValueError(f"window={self.window} is not two or more times pool={self.pool}")


def angular_field(series: Tensor) -> Tensor:
    """(..., points) to (..., points, points): cos(a + b), for the series scaled to [-1, 1] and read as cosines."""
    low, high = series.amin(-1, keepdim=True), series.amax(-1, keepdim=True)
    span = (high - low).clamp(min=1e-30)
    # From the distances to both ends, the sine is exactly zero there, where its slope is infinite.
    above, below = (series - low) / span, (high - series) / span
    cosine, sine = above - below, 2 * (above * below).sqrt()
    return torch.stack([cosine, sine], -1) @ torch.stack([cosine, -sine], -2)


class _Block(nn.Module):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.path = nn.Sequential(
            normed_conv(channels, width, (3, 3), stride=2), nn.ReLU(inplace=True), normed_conv(width, width, (3, 3))
        )
        self.shortcut = normed_conv(channels, width, (1, 1), stride=2)

    def forward(self, x: Tensor) -> Tensor:
        return self.path(x).add_(self.shortcut(x)).relu_()


class GAF(Network):
    Config = GAFConfig

    def __init__(self, config: GAFConfig, length: int, classes: int) -> None:
        super().__init__(config, length, classes)
        width = config.cnn_width
        self.resnet = nn.Sequential(
            normed_conv(2, width, (3, 3), stride=2),
            nn.ReLU(inplace=True),
            *(_Block(width << i, 2 * width << i) for i in range(config.cnn_stacks)),
        )
        self.head = nn.Linear(width << config.cnn_stacks, classes)

    def forward(self, iq: Tensor) -> Tensor:
        window, pool = self.config.window, self.config.pool
        series = iq.unfold(2, window, window).transpose(1, 2).unflatten(3, (-1, pool)).mean(4)
        features = self.resnet(channels_last(angular_field(series.flatten(0, 1)))).mean((2, 3))
        return self.head(features.unflatten(0, (-1, series.shape[1])).mean(1))
