"""Kernel fusion whose compilation is paid once for all trials.

Compiling a whole network takes longer than many trials last. Only the layers that networks repeat are
compiled: as functions of their weights, with every size left symbolic, so one compilation serves each layer of
every shape. It happens in a rehearsal, before any training, and never holds one up.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor, nn

from amc.system.console import one_line
from amc.system.torch_private import all_sizes_symbolic


@dataclass
class Fusion:
    """What became of the fused layers that were called within `fusing`."""

    compiles: bool = False
    """Whether to compile those that have no kernels yet. Otherwise they run in their plain form."""
    used: bool = False
    failure: str | None = None


_current: ContextVar[Fusion | None] = ContextVar("fusion", default=None)
_compiled: dict[Callable[..., Any], Callable[..., Any]] = {}
_failures: dict[Callable[..., Any], str] = {}


@contextmanager
def fusing(fusion: Fusion | None) -> Iterator[None]:
    token = _current.set(fusion)
    try:
        yield
    finally:
        _current.reset(token)


def fused[Function: Callable[..., Any]](function: Function) -> Function:
    """Marks a function of tensors, which draws no random numbers, for compiling."""

    @functools.wraps(function)
    def call(*tensors: Tensor) -> Any:
        if (fusion := _current.get()) is None:
            return function(*tensors)
        if fusion.compiles and function not in _failures:
            _compile(function, tensors)
        if function in _failures:
            fusion.failure = _failures[function]
        elif function in _compiled:
            try:
                with torch.compiler.set_stance("fail_on_recompile"):
                    result = _compiled[function](*tensors)
            except RuntimeError as error:
                if "fail_on_recompile" not in str(error):
                    raise
            else:
                fusion.used = True
                return result
        return function(*tensors)

    return cast(Function, call)


def _compile(function: Callable[..., Any], tensors: tuple[Tensor, ...]) -> None:
    """Build kernels for tensors like these, and keep them if they give the plain function's results."""
    try:
        compiled = _compiled.get(function) or torch.compile(function, dynamic=True)
        with all_sizes_symbolic():
            results = _results(compiled, tensors)
        for ours, reference in zip(results, _results(function, tensors), strict=True):
            if not (ours - reference).norm() <= 0.1 * reference.norm() + 1e-3:  # bfloat16 rounds differently when fused
                raise ArithmeticError("The compiled layer's results differ from the plain one's.")
        _compiled[function] = compiled
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        _failures[function] = one_line(error)


def _results(function: Callable[..., Any], tensors: tuple[Tensor, ...]) -> list[Tensor]:
    """For copies of `tensors`: the outputs, the copies afterwards, and all the gradients as one vector."""
    copies = list(map(_copy, tensors))
    outputs = function(*copies)
    outputs = [output.float() for output in (outputs if isinstance(outputs, tuple) else [outputs])]
    loss = sum((x.flatten() * torch.arange(x.numel(), device=x.device).cos()).sum() for x in outputs)
    gradients = torch.autograd.grad(cast(Tensor, loss), [copy for copy in copies if copy.requires_grad])
    return [*outputs, *copies, torch.cat([gradient.float().flatten() for gradient in gradients])]


def _copy(tensor: Tensor) -> Tensor:
    """Alike in all that compiled code depends on, so that the kernels which are checked are those that run."""
    copy = tensor.detach().clone().requires_grad_(tensor.requires_grad)
    return nn.Parameter(copy, tensor.requires_grad) if isinstance(tensor, nn.Parameter) else copy
