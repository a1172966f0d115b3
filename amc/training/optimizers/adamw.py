"""Torch's fused AdamW, through its functional form. The class would import Dynamo, which takes a worker seconds."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from amc.system.device import is_gpu

_DEFAULTS = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}
_STATE = "exp_avg", "exp_avg_sq", "step"


class AdamW:
    """Only matrices decay."""

    def __init__(self, weights: Sequence[Tensor], lr: Tensor, weight_decay: float) -> None:
        self._weights, self._lr, self._weight_decay = sorted(weights, key=lambda w: w.ndim <= 1), lr, weight_decay
        self.moments = [
            dict(zip(_STATE, (torch.zeros_like(w), torch.zeros_like(w), torch.zeros_like(lr)), strict=True))
            for w in self._weights
        ]

    @torch.no_grad()
    def step(self) -> None:
        for decays in (True, False):
            chosen = [n for n, w in enumerate(self._weights) if w.grad is not None and (w.ndim > 1) == decays]
            weights = [self._weights[n] for n in chosen]
            first, second, steps = ([self.moments[n][name] for n in chosen] for name in _STATE)
            options: dict[str, Any] = _DEFAULTS | {"lr": self._lr, "weight_decay": self._weight_decay * decays}
            gradients = [w.grad for w in weights if w.grad is not None]
            gpu = is_gpu(self._lr.device)
            adamw(weights, gradients, first, second, [], steps, fused=True, capturable=gpu, **options)
