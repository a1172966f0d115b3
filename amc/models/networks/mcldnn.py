"""MCLDNN: convolutions on IQ together and on I and Q apart, then LSTM layers."""

from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from amc.models.base import STRONG_RECIPE, Network
from amc.models.layers.common import as_sequence, channels_last, init_as_keras, selu_head
from amc.models.layers.recurrent import RecurrentConfig, last_output


class MCLDNNConfig(RecurrentConfig):
    TUNED_RECIPE: ClassVar[dict[str, Any]] = STRONG_RECIPE

    cnn_width: int = Field(50, ge=1)
    dropout: float = Field(0.5, ge=0, lt=1)

    def check(self, length: int) -> None:
        super().check(length)
        if length < 5:
            raise ValueError("it needs frames of 5 samples or more")


class MCLDNN(Network):
    Config = MCLDNNConfig

    def __init__(self, config: MCLDNNConfig, length: int, classes: int) -> None:
        super().__init__(config, length, classes)
        width = config.cnn_width
        self.both = nn.Conv2d(1, width, (2, 8))
        self.apart = nn.ModuleList(nn.Conv2d(1, width, (1, 8)) for _ in "IQ")
        self.stacked = nn.Conv2d(width, width, (1, 8))
        self.joined = nn.Conv2d(2 * width, 2 * width, (2, 5), stride=(1, config.patch))
        self.rnn = nn.LSTM(2 * width, config.width, config.rnn_layers)
        self.head = selu_head(config.width, classes, config.dropout, nn.Dropout)
        init_as_keras(self)

    def forward(self, iq: Tensor) -> Tensor:
        image = iq.unsqueeze(1)
        both = self.both(channels_last(F.pad(image, (3, 4, 0, 1)))).relu_()
        rows = F.pad(image, (7, 0)).split(1, dim=2)
        apart = torch.cat([conv(channels_last(row)) for conv, row in zip(self.apart, rows, strict=True)], 2).relu_()
        stacked = self.stacked(F.pad(apart, (3, 4))).relu_()
        joined = self.joined(torch.cat([both, stacked], 1)).relu_()
        return self.head(last_output(self.rnn, as_sequence(joined).transpose(0, 1)))
