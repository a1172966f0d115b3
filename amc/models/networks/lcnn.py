"""L-CNN, FCT's expert for high SNR: residual stacks and a dense SELU layer."""

from torch import Tensor, nn

from amc.models.base import FCTPaperConfig, Network
from amc.models.layers.common import as_image, init_as_keras
from amc.models.layers.residual import StacksConfig, residual_stacks


class LCNNConfig(StacksConfig, FCTPaperConfig):
    pass


class LCNN(Network):
    Config = LCNNConfig
    DEMO = "2018"

    def __init__(self, config: LCNNConfig, length: int, classes: int) -> None:
        super().__init__(config, length, classes)
        self.layers = nn.Sequential(
            *residual_stacks(config),
            nn.Flatten(),
            nn.Linear(config.cnn_width * (length >> config.cnn_stacks), 128),
            nn.SELU(),
            nn.Dropout(config.dropout),
            nn.Linear(128, classes),
        )
        init_as_keras(self)

    def forward(self, iq: Tensor) -> Tensor:
        return self.layers(as_image(iq))
