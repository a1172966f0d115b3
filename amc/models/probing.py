"""Finding out how much of the fast path a module of unknown make can take. Each probe runs on a copy."""

import copy
import random
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class _Log(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Any] = []
        self.used_host = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        leaves = tree_leaves((args, kwargs, result))
        self.used_host |= any(isinstance(leaf, Tensor) and not leaf.is_meta for leaf in leaves)
        self.calls.append((func, [leaf.shape if isinstance(leaf, Tensor) else leaf for leaf in leaves]))
        return result


def repeats_its_kernels(module: nn.Module, shape: tuple[int, ...]) -> bool:
    """Whether a CUDA graph may stand in for the module's step. Where in doubt, it may not.

    A graph repeats what the host decided once. Tensors without values expose any decision that reads one, and
    two steps expose those that come from Python's own random numbers or from a counter.
    """

    def host_state() -> str:
        plain = [item for part in ghost.modules() for item in vars(part).items() if isinstance(item[1], int | float)]
        return repr((random.getstate(), np.random.get_state()[2:], plain))  # type: ignore[index]

    logs = _Log(), _Log()
    try:
        ghost, frames = copy.deepcopy(module).to("meta").train(), torch.empty(shape, device="meta")
        before = host_state()
        for log in logs:
            with log:
                ghost(frames)
    except Exception:
        return False
    return logs[0].calls == logs[1].calls and not logs[0].used_host and host_state() == before


def runs_in_bfloat16(module: nn.Module, shape: tuple[int, ...]) -> bool:
    """Complex numbers and the FFT, for example, do not. Recurrent layers would get float16 from cuDNN."""
    device = next(module.parameters()).device
    if device.type == "cuda" and any(isinstance(part, nn.RNNBase) for part in module.modules()):
        return False
    try:
        with torch.autocast(device.type, torch.bfloat16):
            logits = copy.deepcopy(module).train()(torch.ones(shape, device=device))
        logits.sum().backward()
    except Exception:
        return False
    return True
