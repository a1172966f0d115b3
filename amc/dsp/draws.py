"""Random parameters for each frame of a batch."""

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np
import torch
from torch import Tensor

from amc.dsp.signals import phasor
from amc.errors import UserError


@dataclass(frozen=True)
class Range:
    """The values that a parameter takes."""

    low: float
    high: float
    _: KW_ONLY
    log: bool = False
    """Uniform in the logarithm."""
    share: float = 1.0
    """Of the frames. For the others, the impairment is off."""

    def __post_init__(self) -> None:
        if not -math.inf < self.low <= self.high < math.inf:
            raise UserError(f"A range needs two finite ends, the lower one first, not {self.low} and {self.high}.")
        if self.log and self.low <= 0:
            raise UserError(f"A logarithmic range must start above 0, not at {self.low}.")
        if not 0 <= self.share <= 1:
            raise UserError(f"A share of the frames must be between 0 and 1, not {self.share}.")


@dataclass(frozen=True)
class Draws:
    """Random tensors with one row for each frame."""

    frames: int
    source: torch.device | np.random.Generator
    """A device, for torch's own generator there, or a NumPy generator for tensors on the CPU.

    Torch's CPU generator keeps only 32 bits of a seed, so that two of a large dataset's batches could share theirs.
    """

    def uniform(self, columns: int = 1) -> Tensor:
        if isinstance(self.source, torch.device):
            return torch.rand(self.frames, columns, device=self.source)
        return torch.from_numpy(self.source.random((self.frames, columns), np.float32))

    def normal(self, columns: int) -> Tensor:
        return torch.view_as_real(self.noise((columns + 1) // 2)).flatten(1)[:, :columns].mul_(2**0.5)

    def noise(self, columns: int) -> Tensor:
        """Complex Gaussian, of unit power."""
        if isinstance(self.source, torch.device):
            return torch.randn(self.frames, columns, dtype=torch.complex64, device=self.source)
        # Box and Muller's method, which is vectorised and so quicker than NumPy's own normal draws.
        return phasor(self.angle(columns)).mul_((1 - self.uniform(columns)).log_().neg_().sqrt_())

    def angle(self, columns: int = 1) -> Tensor:
        return 2 * math.pi * self.uniform(columns)

    def sign(self) -> Tensor:
        return 2 * (self.uniform() < 0.5).float() - 1

    def within(self, values: Range, columns: int = 1, off: float = 0.0) -> Tensor:
        """Values in the range, or `off` in the rows outside its share."""
        low, high = map(math.log if values.log else float, (values.low, values.high))
        drawn = self.uniform(columns).mul_(high - low).add_(low)
        if values.log:
            drawn.exp_()
        return drawn if values.share == 1 else drawn.masked_fill_(self.uniform() >= values.share, off)
