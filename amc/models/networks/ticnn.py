"""Ti-CNN, as FCT's paper describes it: 3x3 filters, 2x2 pools and dense layers, on the frame as two rows."""

from pydantic import Field
from torch import Tensor, nn

from amc.models.base import FCTPaperConfig, Network
from amc.models.layers.common import channels_last, normed_conv
from amc.models.layers.residual import StacksConfig


class TiCNNConfig(StacksConfig, FCTPaperConfig):
    cnn_stacks: int = Field(5, ge=1)
    cnn_width: int = Field(16, ge=1)
    """Of the first stage. It doubles in the second and the third."""


class TiCNN(Network):
    Config = TiCNNConfig
    DEMO = "2018"

    def __init__(self, config: TiCNNConfig, length: int, classes: int) -> None:
        super().__init__(config, length, classes)
        self.stages, channels = nn.Sequential(), 1
        for stage in range(config.cnn_stacks):
            # The first pool leaves one row, of which a 3x3 filter's outer rows would see only padding.
            width, kernel, pool = config.cnn_width << min(stage, 2), (1 if stage else 3, 3), (1 if stage else 2, 2)
            self.stages.append(
                nn.Sequential(
                    *(normed_conv(channels, width, kernel), nn.ReLU(inplace=True)),
                    *(normed_conv(width, width, kernel), nn.MaxPool2d(pool), nn.ReLU(inplace=True)),
                )
            )
            channels = width
        self.head = nn.Sequential(
            *(nn.Linear(channels * (length >> config.cnn_stacks), 128), nn.ReLU(), nn.Dropout(config.dropout)),
            *(nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, classes)),
        )

    def forward(self, iq: Tensor) -> Tensor:
        return self.head(self.stages(channels_last(iq.unsqueeze(1))).flatten(1))
