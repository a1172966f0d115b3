"""The rest of what the product uses of `torch.cuda`."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import psutil
import torch

from amc.system import device
from bench.stand_in.graph import Graph


class Stream:
    def __init__(self, _: torch.device) -> None:
        pass

    def record_event(self) -> SimpleNamespace:
        """As on a GPU, the work is not done when it is first asked about."""
        answers = iter([False])
        return SimpleNamespace(query=lambda: next(answers, True))

    def synchronize(self) -> None:
        torch.cuda.synchronize()


class _Generator:
    """Draws come from the CPU's generator, which a lane seeds too."""

    def _itself(self, *_: object) -> _Generator:
        return self

    clone_state = graphsafe_get_state = graphsafe_set_state = manual_seed = _itself


def install(assign: Callable[[Any, str, Any], None]) -> None:
    """`assign` is `setattr`, or a test's undoable form of it."""
    streams: list[Stream | None] = [None]
    debug_modes = [0]

    @contextmanager
    def stream(chosen: Stream) -> Iterator[None]:
        streams.append(chosen)
        try:
            yield
        finally:
            streams.pop()

    cuda = {
        "CUDAGraph": Graph,
        "Stream": Stream,
        "stream": stream,
        "current_stream": lambda: streams[-1],
        "default_generators": [_Generator()],
        "current_device": lambda: 0,
        "get_device_name": lambda _=None: "CPU stand-in for a GPU",
        "get_device_capability": lambda _=None: (8, 0),
        "mem_get_info": lambda _: (psutil.virtual_memory().available, psutil.virtual_memory().total),
        "synchronize": lambda _=None: None,
        "get_sync_debug_mode": lambda: debug_modes[0],
        "set_sync_debug_mode": functools.partial(debug_modes.__setitem__, 0),
    }
    for name, value in cuda.items():
        assign(torch.cuda, name, value)
    assign(torch.Tensor, "pin_memory", lambda tensor: tensor)
    # Inductor's kernels would not be recorded. This backend traces and guards alike, and then runs torch's own.
    assign(torch, "compile", functools.partial(torch.compile, backend="aot_eager"))
    assign(device, "GPU", "cpu")
    assign(device, "gpu_problem", lambda: None)
