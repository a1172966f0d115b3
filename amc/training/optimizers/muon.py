"""Muon: momentum whose update of each weight matrix is made orthogonal.

It is that of `torch.optim.Muon` with `adjust_lr_fn="match_rms_adamw"`, so AdamW's rates and weight decays suit it.
Torch's own takes no convolutions, and reads the rate on the host, which a CUDA graph would fix at its capture.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

_MOMENTUM = 0.95
_QUINTIC, _ITERATIONS = (3.4445, -4.7750, 2.0315), 5
_ADAMW_RMS = 0.2
"""The typical size of an element of AdamW's update."""


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring the singular values of (count, rows, columns) near one, by a Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    x = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp(min=1e-7)
    linear, cubic, quintic = _QUINTIC
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x


class Muon:
    """A convolution's weights count as a matrix with a row for each output. Those of one shape are updated together."""

    def __init__(self, weights: Sequence[Tensor], lr: Tensor, weight_decay: float, dtype: torch.dtype) -> None:
        """`dtype` is that of the iteration."""
        self._lr, self._weight_decay, self._dtype = lr, weight_decay, dtype
        shapes = dict.fromkeys(weight.shape for weight in weights)
        self._groups = [[weight for weight in weights if weight.shape == shape] for shape in shapes]
        self.momenta = [torch.zeros_like(torch.stack(group).flatten(2)) for group in self._groups]

    @torch.no_grad()
    def step(self) -> None:
        for group, momentum in zip(self._groups, self.momenta, strict=True):
            gradient = torch.stack([torch.zeros_like(w) if w.grad is None else w.grad for w in group]).flatten(2)
            momentum.lerp_(gradient, 1 - _MOMENTUM)
            updates = orthogonalise(gradient.lerp_(momentum, _MOMENTUM).to(self._dtype))
            rate = self._lr * (-_ADAMW_RMS * max(momentum.shape[1:]) ** 0.5)
            kept = 1 - self._lr * self._weight_decay
            for weight, update in zip(group, updates, strict=True):
                if weight.grad is not None:
                    weight.mul_(kept).addcmul_(update.reshape(weight.shape), rate)
