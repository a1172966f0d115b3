"""Stages of convolution, BatchNorm and pooling over time, and dense SELU layers (O'Shea et al., 2018)."""

from pydantic import Field
from torch import Tensor, nn

from amc.models.base import Network
from amc.models.layers.common import as_image, selu_head
from amc.models.layers.residual import StacksConfig


class VGGConfig(StacksConfig):
    cnn_stacks: int = Field(7, ge=1)
    cnn_width: int = Field(64, ge=1)


class VGG(Network):
    Config = VGGConfig

    def __init__(self, config: VGGConfig, length: int, classes: int) -> None:
        super().__init__(config, length, classes)
        width = config.cnn_width
        self.stages = nn.Sequential()
        for stage in range(config.cnn_stacks):
            conv = nn.Conv2d(width if stage else 2, width, (1, 3), padding=(0, 1))
            # ReLU commutes with the pool, and after it has half the work.
            self.stages.append(nn.Sequential(conv, nn.BatchNorm2d(width), nn.MaxPool2d((1, 2)), nn.ReLU(inplace=True)))
        self.head = selu_head(width * (length >> config.cnn_stacks), classes, config.dropout)

    def forward(self, iq: Tensor) -> Tensor:
        return self.head(self.stages(as_image(iq)).flatten(1))
