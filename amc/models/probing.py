"""Finding out how much of the fast path a module of unknown make can take. Each probe runs on a copy."""

import copy
import random
import re
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from amc.system.console import one_line
from amc.system.torch_private import TorchDispatchMode, tree_leaves

_FROM_DATA = (torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor)
_INDEXING = (Tensor.__getitem__, Tensor.__setitem__)
_SOLVER = re.compile(r"linalg_(?!vector_norm|matrix_norm|norm|cross|vecdot)|cholesky|triangular_solve|geqrf")
"""These copy a status to the host, or do a part of their work there."""
_COPIES = "It copies data from the host in each step. Keep constants, lists of indices too, in buffers."


class _Operations(TorchDispatchMode):
    def __init__(self, obstacles: list[str]) -> None:
        super().__init__()
        self.calls: list[Any] = []
        self._obstacles = obstacles

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        leaves = tree_leaves((args, kwargs, result))
        if any(isinstance(leaf, Tensor) and not leaf.is_meta for leaf in leaves):
            self._obstacles.append(_COPIES)
        if _SOLVER.search(func.name()):
            self._obstacles.append(f"{func.name()} waits for the GPU.")
        self.calls.append((func, [leaf.shape if isinstance(leaf, Tensor) else leaf for leaf in leaves]))
        return result


class _HostData(TorchFunctionMode):
    """Python's data becomes a tensor before any operation is dispatched."""

    copies = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _INDEXING:
            index = args[1] if isinstance(args[1], tuple) else [args[1]]
            self.copies |= any(isinstance(part, list | tuple | range | np.ndarray) for part in index)
        self.copies |= func in _FROM_DATA and not isinstance((kwargs or {}).get("data", args and args[-1]), Tensor)
        return func(*args, **kwargs or {})


def capture_obstacle(module: nn.Module, shape: tuple[int, ...]) -> str | None:
    """Why a CUDA graph may not stand in for the module, in training or in evaluation. Where in doubt, it may not.

    A graph repeats what the host decided once. Tensors without values expose any decision that reads one, and
    two steps expose those that come from Python's own random numbers or from a counter.
    """
    if any(isinstance(part, nn.RNNBase) and part.dropout for part in module.modules()):
        return "Its recurrent layer has dropout, whose random state cuDNN shares among all trainings."

    def host_state() -> str:
        plain = [item for part in ghost.modules() for item in vars(part).items() if isinstance(item[1], int | float)]
        return repr((random.getstate(), np.random.get_state()[2:], plain, list(map(id, ghost.buffers()))))

    obstacles: list[str] = []
    host = _HostData()
    try:
        ghost, frames = copy.deepcopy(module).to("meta"), torch.empty(shape, device="meta")
        _held = list(ghost.buffers())  # so that no new one takes the id of an old one
        for training in (True, False):
            ghost.train(training)
            before, logs = host_state(), (_Operations(obstacles), _Operations(obstacles))
            for log in logs:
                with host, log:
                    ghost(frames)
            if logs[0].calls != logs[1].calls or host_state() != before:
                obstacles.append("It uses Python's random numbers or a counter, or replaces a buffer.")
    except Exception as error:
        obstacles.append(f"It seems to read a tensor's values on the host. {one_line(error)}")
    return _COPIES if host.copies else next(iter(obstacles), None)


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
