"""Lanes, which let several trainings share a device."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from amc.system.device import is_gpu


class Lane:
    """One training's share of a device: on a GPU, a stream and a random state of its own.

    cuBLAS keeps a workspace for each stream and a CUDA graph keeps the random state that it was captured
    with, so graphs captured in different lanes share neither.
    """

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.shared = False
        """Whether other lanes of the device are in use."""
        self.stream = torch.cuda.Stream(device) if is_gpu(device) else None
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

    def renew_random_state(self) -> None:
        """Call it while active. A capture that could not be ended leaves the old state refusing to draw."""
        self._random_state = self._generator.clone_state()
        self._generator.graphsafe_set_state(self._random_state)

    def mark(self) -> Callable[[], bool]:
        """A function that tells, without waiting, whether the work queued so far is done."""
        return self.stream.record_event().query if self.stream else lambda: True
