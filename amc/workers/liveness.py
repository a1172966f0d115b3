"""Whether an actor still answers. Ray notices a process that dies, but not one that is stopped or frozen."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import ray

from amc.system.hangs import Stopwatch

SILENT = "Its process stopped answering."
_PING_SECONDS = 1.0


class Liveness:
    def __init__(self, ping: Callable[[], Any], on_answer: Callable[[Any], None] = lambda _: None) -> None:
        """`ping` calls a method of the actor that returns at once."""
        self._ping, self._on_answer, self._clock = ping, on_answer, Stopwatch()
        self._asked: Any = None

    def silent_seconds(self) -> float:
        """It never waits, and must be called often. An actor that has died is not silent: its calls fail."""
        if self._asked is None:
            if self._clock.read() > _PING_SECONDS:
                self._asked = self._ping()
        elif ray.wait([self._asked], timeout=0)[0]:
            with suppress(ray.exceptions.RayError):
                self._on_answer(ray.get(self._asked))
            self._asked = None
            self._clock.reset()
        return self._clock.read()
