"""The device that trains, and the lanes that let several trainings share it."""

import platform
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from amc.errors import UserError

DeviceKind = Literal["auto", "cpu", "gpu"]


def local_device(kind: DeviceKind = "auto") -> torch.device:
    if kind != "cpu" and torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    if kind == "gpu":
        raise UserError(f"torch {torch.__version__} finds no usable GPU here. Check the driver, or use --device cpu.")
    return torch.device("cpu")


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{torch.cpu.get_capabilities().get('cpu_name') or platform.machine()} CPU"


def gains_from_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies in bfloat16. Where it is emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def one_thread() -> Iterator[None]:
    """For each of torch's operations, in this thread and in those that start meanwhile."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    """Queue a copy to the device without waiting for the work that is queued before it."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


class Lane:
    """One training's share of a device: on a GPU, a stream and a random state of its own.

    cuBLAS keeps a workspace for each stream and a CUDA graph keeps the random state that it was captured
    with, so graphs captured in different lanes share neither.
    """

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        if self.stream:
            self._generator = torch.cuda.default_generators[device.index]
            self._random_state = self._generator.clone_state()

    @contextmanager
    def active(self) -> Iterator[None]:
        if not self.stream:
            yield
            return
        shared = self._generator.graphsafe_get_state()
        self._generator.graphsafe_set_state(self._random_state)
        try:
            with torch.cuda.stream(self.stream):
                yield
        finally:
            self._generator.graphsafe_set_state(shared)

    def seed(self, *key: object) -> None:
        """Make the draws that follow depend on `key` alone, whatever ran before in this or another lane."""
        seed = zlib.crc32(repr(key).encode())
        torch.default_generator.manual_seed(seed)
        if self.stream:
            self._random_state.manual_seed(seed)

    def mark(self) -> Callable[[], bool]:
        """A function that tells, without waiting, whether the work queued so far is done."""
        return self.stream.record_event().query if self.stream else lambda: True
