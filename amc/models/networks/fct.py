"""FCT: a feed-forward gate that mixes a CNN for high SNR with a transformer for low SNR."""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from amc.models.base import Network
from amc.models.layers.common import dense
from amc.models.networks.lcnn import LCNN, LCNNConfig
from amc.models.networks.ltransformer import LTransformer, LTransformerConfig


class FCTConfig(LCNNConfig, LTransformerConfig):
    gate_snr: float = 0.0
    """The gate learns to open for frames at this SNR or above."""
    gate_loss: float = Field(0.1, ge=0)
    """The weight of the gate's own loss. At 0, as in the paper's text, `gate_snr` does nothing."""


class FCT(Network):
    Config = FCTConfig
    DEMO = "2018"

    def __init__(self, config: FCTConfig, length: int, classes: int) -> None:
        super().__init__(config, length, classes)
        self.gate = nn.Sequential(nn.Flatten(), *dense(2 * length, 128, 32, 1))
        self.cnn = LCNN(config, length, classes)
        self.transformer = LTransformer(config, length, classes)

    def forward(self, iq: Tensor) -> Tensor:
        """The mixture's log-probabilities, which are valid logits."""
        return self._mix(iq, self.gate(iq).float())

    def loss(self, iq: Tensor, label: Tensor, snr: Tensor) -> Tensor:
        gate = self.gate(iq).float()
        loss = self.cross_entropy(self._mix(iq, gate), label)
        if self.config.gate_loss:
            high = (snr >= self.config.gate_snr).float()
            gate_loss = F.binary_cross_entropy_with_logits(gate.squeeze(1), high, reduction="none")
            loss = loss + self.config.gate_loss * gate_loss * ~snr.isnan()
        return loss

    def _mix(self, iq: Tensor, gate: Tensor) -> Tensor:
        """log(x * p_cnn + (1 - x) * p_transformer), where x is the sigmoid of `gate` (batch, 1)."""
        return torch.logaddexp(
            F.logsigmoid(gate) + self.cnn(iq).float().log_softmax(1),
            F.logsigmoid(-gate) + self.transformer(iq).float().log_softmax(1),
        )
