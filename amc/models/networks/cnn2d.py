"""Two convolutions on the frame as an image of two rows, and a dense layer."""

import torch
from pydantic import Field
from torch import Tensor, nn

from amc.models.base import Config, Network
from amc.models.layers.common import channels_last, init_as_keras


class CNN2DConfig(Config):
    cnn_width: int = Field(256, ge=1)
    """Filters in the first convolution. The second has 80 for each 256."""
    width: int = Field(256, ge=1)
    """Of the dense layer."""
    dropout: float = Field(0.5, ge=0, lt=1)


class ByteDropout(nn.Dropout):
    """For dense feature maps. On a CPU, torch draws a number for each element, which takes a quarter of the step.

    This draws one for eight, so the rate is rounded down to a multiple of 1/256.
    """

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cuda or not (self.training and self.p):
            return super().forward(x)
        draws = torch.empty(-(-x.numel() // 8), dtype=torch.int64).random_(-(2**63), None).view(torch.uint8)
        dropped = int(256 * self.p)
        kept = (draws >= dropped).as_strided(x.shape, x.stride())
        return x * kept.to(x.dtype).mul_(256 / (256 - dropped))


class CNN2D(Network):
    Config = CNN2DConfig

    def __init__(self, config: CNN2DConfig, length: int, classes: int) -> None:
        super().__init__(config, length, classes)
        first, second = config.cnn_width, max(1, config.cnn_width * 80 // 256)
        self.convs = nn.Sequential(
            *(nn.Conv2d(1, first, (1, 3), padding=(0, 2)), nn.ReLU(inplace=True), ByteDropout(config.dropout)),
            *(nn.Conv2d(first, second, (2, 3), padding=(0, 2)), nn.ReLU(inplace=True), ByteDropout(config.dropout)),
        )
        self.head = nn.Sequential(
            *(nn.Linear(second * (length + 4), config.width), nn.ReLU(inplace=True), nn.Dropout(config.dropout)),
            nn.Linear(config.width, classes),
        )
        init_as_keras(self)

    def forward(self, iq: Tensor) -> Tensor:
        return self.head(self.convs(channels_last(iq.unsqueeze(1))).permute(0, 2, 3, 1).flatten(1))
