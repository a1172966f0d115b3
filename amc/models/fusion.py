"""Kernel fusion whose compilation is paid once for all trials.

Compiling a whole network takes longer than many trials last. Only the layers that networks repeat are
compiled: as functions of their weights, with every size left symbolic, so one compilation serves each layer of
every shape. Inductor's cache on disk then serves the later searches on that machine.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from amc.console import note

Function = TypeVar("Function", bound=Callable[..., Any])

_enabled = ContextVar("fusion", default=False)


@contextmanager
def fusing(enabled: bool) -> Iterator[None]:
    token = _enabled.set(enabled)
    try:
        yield
    finally:
        _enabled.reset(token)


def fused(function: Function) -> Function:
    """Compile a function of tensors, which draws no random numbers, wherever it is called within `fusing`."""
    chosen: Callable[..., Any] | None = None

    @functools.wraps(function)
    def call(*tensors: Tensor) -> Any:
        nonlocal chosen
        if not _enabled.get():
            return function(*tensors)
        chosen = chosen or _verified(function, tensors)
        return chosen(*tensors)

    return cast(Function, call)


def _compile(function: Callable[..., Any]) -> Callable[..., Any]:
    import torch._dynamo
    import torch.fx.experimental._config as shapes

    compiled = torch.compile(function, dynamic=True)

    def call(*tensors: Tensor) -> Any:
        # By default torch fixes the sizes of weights, and takes sizes that happen to be equal to be one.
        with torch._dynamo.config.patch(force_parameter_static_shapes=False), shapes.patch(use_duck_shape=False):  # type: ignore[attr-defined]
            return compiled(*tensors)

    return call


def _verified(function: Callable[..., Any], tensors: tuple[Tensor, ...]) -> Callable[..., Any]:
    """The compiled function, if this machine can build it and it gives the plain one's results."""
    compiled = _compile(function)
    try:
        for ours, reference in zip(_results(compiled, tensors), _results(function, tensors), strict=True):
            if (ours - reference).norm() > 0.1 * reference.norm() + 1e-3:  # bfloat16 rounds differently when fused
                raise ArithmeticError("its results differ")
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        note(f"{function.__name__} runs unfused, since compiling it failed: {str(error).strip()[:200]}")
        return function
    return compiled


def _results(function: Callable[..., Any], tensors: tuple[Tensor, ...]) -> list[Tensor]:
    """The outputs, and all the gradients as one vector, for copies of `tensors`."""
    copies = [tensor.detach().clone().requires_grad_(tensor.requires_grad) for tensor in tensors]
    outputs = function(*copies)
    outputs = [output.float() for output in (outputs if isinstance(outputs, tuple) else [outputs])]
    loss = sum((x.flatten() * torch.arange(x.numel(), device=x.device).cos()).sum() for x in outputs)
    gradients = torch.autograd.grad(cast(Tensor, loss), [copy for copy in copies if copy.requires_grad])
    return [*outputs, torch.cat([gradient.float().flatten() for gradient in gradients])]
