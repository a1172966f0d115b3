"""GRU layers on I and Q, classified from the last step."""

from torch import Tensor, nn

from amc.models.base import Network
from amc.models.layers.common import init_as_keras
from amc.models.layers.recurrent import RecurrentConfig, last_output, steps


class GRU(Network):
    Config = RecurrentConfig

    def __init__(self, config: RecurrentConfig, length: int, classes: int) -> None:
        super().__init__(config, length, classes)
        self.rnn = nn.GRU(2 * config.patch, config.width, config.rnn_layers)
        self.head = nn.Linear(config.width, classes)
        init_as_keras(self)

    def forward(self, iq: Tensor) -> Tensor:
        return self.head(last_output(self.rnn, steps(iq, self.config.patch)))
