"""CUDA graphs: a function's kernels, recorded once and then launched together."""

import gc
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

broken: list[torch.cuda.CUDAGraph] = []
"""The graphs whose capture could not be ended. torch's allocator still refers to them, and their memory is lost
until the process ends."""


class Replayable:
    """A function of tensors. It runs eagerly until it is captured, and then returns the same tensor each time."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._graph: torch.cuda.CUDAGraph | None = None
        self._inputs: list[Tensor] = []
        self._output: Any = None

    def __call__(self, *tensors: Tensor) -> Any:
        if self._graph is None:
            return self._function(*tensors)
        for target, source in zip(self._inputs, tensors, strict=True):
            target.copy_(source)
        self._graph.replay()
        return self._output

    def capture(self, *tensors: Tensor, after: Replayable | None = None) -> None:
        """Record, without running, its work on tensors like these, in the current stream.

        It reuses the memory of the graph that it comes `after`, so the two must never run at once.
        """
        # `torch.cuda.graph` would wait for the whole device each time, and so for every other lane.
        self._inputs, self._graph = [tensor.clone() for tensor in tensors], torch.cuda.CUDAGraph()
        with warnings.catch_warnings(action="ignore"):
            gc.disable()  # A finaliser might make a call that a capture forbids.
            try:
                self._graph.capture_begin(after and after._graph and after._graph.pool(), "thread_local")  # type: ignore[arg-type]
                self._record()
            finally:
                gc.enable()

    def _record(self) -> None:
        assert self._graph is not None
        mode = torch.cuda.get_sync_debug_mode()
        try:
            # A wait for the GPU is then refused by torch, which leaves the capture whole, and not by CUDA.
            torch.cuda.set_sync_debug_mode("error")
            self._output = self._function(*self._inputs)
        finally:
            torch.cuda.set_sync_debug_mode(mode)
            broken.append(self._graph)
            self._graph.capture_end()
            broken.pop()

    def release(self) -> None:
        """Back to eager calls. Freeing a graph frees its stream's cuBLAS workspace, so release a lane's together."""
        self._graph, self._inputs, self._output = None, [], None
