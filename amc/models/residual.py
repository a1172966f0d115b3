"""Residual stacks over time (O'Shea et al., 2018).

Signals are held as channels-last images of height one, the layout that oneDNN and cuDNN convolve fastest.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def as_image(iq: Tensor) -> Tensor:
    """(batch, channels, length) to (batch, channels, 1, length), channels last."""
    return iq.unsqueeze(2).contiguous(memory_format=torch.channels_last)


class ResidualStack(nn.Module):
    """A 1x1 convolution, two residual units and a max-pool that halves the length."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.mix = nn.Conv2d(channels, width, 1)
        self.units = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(width, width, (1, 3), padding=(0, 1)),
                nn.ReLU(inplace=True),
                nn.Conv2d(width, width, (1, 3), padding=(0, 1)),
            )
            for _ in range(2)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.mix(x)
        for unit in self.units:
            x = unit(x).add_(x).relu_()
        return F.max_pool2d(x, (1, 2))
