"""The density of a frame's constellation, as an image, into a 2-D CNN."""

import torch
from pydantic import Field
from torch import Tensor, nn

from amc.models.base import Config, Network
from amc.models.layers.common import channels_last, normed_conv, unit_power

EXTENT = 2.0
"""Of the image on each side of zero, in units of the frame's RMS amplitude."""


class ConsCNNConfig(Config):
    bins: int = Field(32, ge=2)
    """Pixels on each side of the image."""
    cnn_stacks: int = Field(3, ge=1)
    """Each halves the image and doubles the width."""
    cnn_width: int = Field(16, ge=1)
    dropout: float = Field(0.1, ge=0, lt=1)

    def check(self, length: int) -> None:
        if self.bins >> self.cnn_stacks == 0:
            raise ValueError(f"cnn_stacks={self.cnn_stacks} halves an image of bins={self.bins} to nothing")


def density(iq: Tensor, bins: int) -> Tensor:
    """(batch, bins, bins), with a mean of one. A sample is shared among its four nearest pixels.

    That makes the histogram one matrix product, which needs no atomic additions and exports to ONNX.
    """
    place = (unit_power(iq).clamp(-EXTENT, EXTENT) + EXTENT) * ((bins - 1) / (2 * EXTENT))
    shares = (1 - (place.unsqueeze(3) - torch.arange(bins, device=iq.device)).abs_()).relu_()
    return shares[:, 0].mT @ shares[:, 1] * (bins**2 / iq.shape[2])


class ConsCNN(Network):
    Config = ConsCNNConfig

    def __init__(self, config: ConsCNNConfig, length: int, classes: int) -> None:
        super().__init__(config, length, classes)
        self.stages, channels = nn.Sequential(), 1
        for stage in range(config.cnn_stacks):
            width = config.cnn_width << stage
            self.stages.append(
                nn.Sequential(normed_conv(channels, width, (3, 3)), nn.MaxPool2d(2), nn.ReLU(inplace=True))
            )
            channels = width
        self.head = nn.Sequential(
            nn.Linear(channels * (config.bins >> config.cnn_stacks) ** 2, 128),
            *(nn.ReLU(), nn.Dropout(config.dropout), nn.Linear(128, classes)),
        )

    def forward(self, iq: Tensor) -> Tensor:
        image = density(iq, self.config.bins).log1p().unsqueeze(1)
        return self.head(self.stages(channels_last(image)).flatten(1))
