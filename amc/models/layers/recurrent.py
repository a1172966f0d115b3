"""What the recurrent baselines share."""

from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

from amc.models.base import Config


class RecurrentConfig(Config):
    width: int = Field(128, ge=1)
    rnn_layers: int = Field(2, ge=1)
    patch: int = Field(1, ge=1)
    """Samples in each step of the recurrence."""

    @classmethod
    def defaults(cls, length: int) -> dict[str, Any]:
        return {"patch": max(1, length // 128)}

    def check(self, length: int) -> None:
        if self.patch > length:
            raise ValueError(f"patch={self.patch} is longer than a frame of {length} samples")


def steps(signal: Tensor, patch: int) -> Tensor:
    """(batch, channels, length) to (length / patch, batch, channels * patch). An incomplete patch is dropped."""
    return signal.unfold(2, patch, patch).permute(2, 0, 1, 3).flatten(2)


def last_output(rnn: nn.RNNBase, sequence: Tensor) -> Tensor:
    """(steps, batch, channels) to (batch, width)."""
    return outputs(rnn, sequence)[-1]


def outputs(rnn: nn.RNNBase, sequence: Tensor) -> Tensor:
    """(steps, batch, channels) to (steps, batch, width)."""
    kind = sequence.device.type
    # Autocast would give cuDNN float16, whose gradients underflow, and oneDNN's LSTM cannot emulate bfloat16.
    if kind == "cuda" or (torch.is_autocast_enabled("cpu") and not torch.cpu.get_capabilities().get("avx512_bf16")):
        with torch.autocast(kind, enabled=False):
            return rnn(sequence.float())[0]
    return rnn(sequence)[0]
