"""Residual stacks over time, and dense SELU layers (O'Shea et al., 2018)."""

from torch import Tensor, nn

from amc.models.base import Network
from amc.models.layers.common import as_image, init_as_keras, selu_head
from amc.models.layers.residual import StacksConfig, residual_stacks


class ResNet1D(Network):
    Config = StacksConfig

    def __init__(self, config: StacksConfig, length: int, classes: int) -> None:
        super().__init__(config, length, classes)
        self.stacks = nn.Sequential(*residual_stacks(config))
        self.head = selu_head(config.cnn_width * (length >> config.cnn_stacks), classes, config.dropout)
        init_as_keras(self)

    def forward(self, iq: Tensor) -> Tensor:
        return self.head(self.stacks(as_image(iq)).flatten(1))
