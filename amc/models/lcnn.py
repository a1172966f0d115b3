"""L-CNN, FCT's expert for high SNR: residual stacks and a dense SELU layer."""

from typing import Any

from pydantic import Field
from torch import Tensor, nn

from amc.models.base import Config, Network
from amc.models.residual import ResidualStack, as_image


class LCNNConfig(Config):
    cnn_stacks: int = Field(6, ge=1)
    """Each halves the length."""
    cnn_width: int = Field(32, ge=1)
    dropout: float = Field(0.1, ge=0, lt=1)

    @classmethod
    def defaults(cls, length: int) -> dict[str, Any]:
        return super().defaults(length) | {"cnn_stacks": min(6, length.bit_length() - 1)}

    def check(self, length: int) -> None:
        super().check(length)
        if length >> self.cnn_stacks == 0:
            raise ValueError(f"cnn_stacks={self.cnn_stacks} halves a frame of {length} samples to nothing")


class LCNN(Network):
    Config = LCNNConfig
    DEMO = "2018"

    def __init__(self, config: LCNNConfig, length: int, classes: int) -> None:
        super().__init__(config, length, classes)
        width = config.cnn_width
        self.layers = nn.Sequential(
            *(ResidualStack(width if i else 2, width) for i in range(config.cnn_stacks)),
            nn.Flatten(),
            nn.Linear(width * (length >> config.cnn_stacks), 128),
            nn.SELU(),
            nn.Dropout(config.dropout),
            nn.Linear(128, classes),
        )

    def forward(self, iq: Tensor) -> Tensor:
        return self.layers(as_image(iq))
