"""LSTM layers on amplitude and phase, classified from the last step."""

import torch
from torch import Tensor, nn

from amc.models.base import Network
from amc.models.layers.common import init_as_keras
from amc.models.layers.recurrent import RecurrentConfig, last_output, steps


class LSTM(Network):
    Config = RecurrentConfig

    def __init__(self, config: RecurrentConfig, length: int, classes: int) -> None:
        super().__init__(config, length, classes)
        self.rnn = nn.LSTM(2 * config.patch, config.width, config.rnn_layers)
        self.head = nn.Linear(config.width, classes)
        init_as_keras(self)

    def forward(self, iq: Tensor) -> Tensor:
        return self.head(last_output(self.rnn, steps(polar(iq), self.config.patch)))


def polar(iq: Tensor) -> Tensor:
    """Amplitude, and phase over pi. On the negative real axis the phase is 1, whatever the sign of the zero."""
    i, q = iq.unbind(1)
    # ONNX has no atan2, and the exporter's stand-in differs from torch's on the axes.
    angle = torch.atan(q.abs() / i.abs().clamp(min=1e-30)) / torch.pi
    angle = torch.where(i < 0, 1 - angle, angle)
    return torch.stack([(i * i + q * q).sqrt(), torch.where(q < 0, -angle, angle)], 1)
