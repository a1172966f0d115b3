"""Many trainings on one device, in one thread of one process.

Processes share a GPU by taking turns, so only streams within a process overlap. The thread queues a few steps
of each training in turn, each in its own lane, and never waits for any of them.
"""

import gc
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import torch

from amc.data.batches import Feed
from amc.data.source import Ids
from amc.system.device import MAX_LANES, is_gpu, synchronize
from amc.system.hangs import beat
from amc.training.checkpoint import Checkpoint
from amc.training.failures import classify, is_out_of_memory
from amc.training.gpu import capture
from amc.training.gpu.lane import Lane
from amc.training.loop import IDLE_SECONDS, QUEUED_STEPS, Tick, Training
from amc.training.report import Outcome, Report
from amc.training.spec import TrainingSpec
from amc.workers.readiness import compile_layers, fitness
from amc.workers.worker import Post

_REPORT_SECONDS = 0.5


class BeatingFeed(Feed):
    """Whatever takes frames from it, as scoring does, is making progress."""

    def stream(self, pieces: list[Ids]) -> Iterator[torch.Tensor]:
        for frames in super().stream(pieces):
            beat()
            yield frames


@dataclass
class _Seat:
    key: str
    spec: TrainingSpec
    checkpoint: Checkpoint | None
    training: Training | None = None
    reported: int = 0
    reported_at: float = 0.0
    company: int = 1
    """The most trainings that ran at once during this one."""
    alone: bool = False
    """It ran out of memory among others, and now waits to have the device to itself."""


class Packer:
    """Not thread-safe. Each report holds the training's whole history."""

    def __init__(
        self, feed: Feed, post: Post, compiled_for: Iterable[TrainingSpec] = (), *, replaceable: bool = False
    ) -> None:
        """If it is `replaceable`, it stops once a broken capture has cost memory that only a new process gets back."""
        compile_layers(compiled_for, feed)
        self.feed, self._post, self._replaceable = feed, post, replaceable
        self._free = deque(Lane(feed.device) for _ in range(MAX_LANES))
        self._running: dict[str, _Seat] = {}
        self._waiting: deque[_Seat] = deque()
        self._stopping = False

    @property
    def keys(self) -> list[str]:
        return [*self._running, *(seat.key for seat in self._waiting)]

    @property
    def trainings(self) -> list[Training]:
        return [seat.training for seat in self._running.values() if seat.training]

    def add(self, key: str, spec: TrainingSpec, checkpoint: Checkpoint | None) -> None:
        self._waiting.append(_Seat(key, spec, checkpoint))

    def call[T](self, function: Callable[[Feed], T]) -> T:
        return function(self.feed)

    def drop(self, key: str) -> None:
        """End a training at once, with no checkpoint and no report."""
        self._waiting = deque(seat for seat in self._waiting if seat.key != key)
        if key in self._running:
            self._vacate(self._running[key])

    def stop(self, key: str | None = None) -> None:
        """End one running training at a checkpoint. With no `key`, end them all so, and start no more."""
        self._stopping |= key is None
        for seat in self._running.values():
            if seat.training and key in (None, seat.key):
                seat.training.stop()

    def turn(self) -> None:
        """Admit a waiting training if there is room, and advance each running one."""
        self._admit()
        broken = len(capture.broken)
        ticks = [self._fill(seat) for seat in list(self._running.values())]
        if self._replaceable and len(capture.broken) > broken:
            self.stop()
        if all(tick is Tick.WAITING for tick in ticks):
            time.sleep(IDLE_SECONDS)

    def _admit(self) -> None:
        if not self._waiting:
            return
        if self._stopping:
            self._post(self._waiting.popleft().key, Report(outcome="interrupted"))
            return
        exclusive = self._waiting[0].alone or any(seat.alone for seat in self._running.values())
        if self._free and not (exclusive and self._running):
            seat = self._waiting.popleft()
            self._running[seat.key] = seat
            for each in self._running.values():
                each.company = max(each.company, len(self._running))

    def _fill(self, seat: _Seat) -> Tick:
        """A replay costs the thread little, so a captured lane gets enough to outlast an eager neighbour's step."""
        first = tick = self._advance(seat)
        for _ in range(QUEUED_STEPS - 1):
            if tick is Tick.WORKED and seat.training and seat.training.path.mode != "eager":
                tick = self._advance(seat)
        if first is not Tick.WAITING:
            beat()
        return first

    def _advance(self, seat: _Seat) -> Tick:
        try:
            if seat.training is None:
                spec = fitness(self.feed.device, seat.spec).applied(seat.spec)
                # The lane that was freed last holds cached memory that a new training can reuse.
                seat.training = Training(spec, self.feed, self._free[-1], seat.checkpoint)
                self._free.pop()
            seat.training.lane.shared = len(self._running) > 1
            tick = seat.training.advance()
        except Exception as error:
            # An error that has made the GPU unusable may be any lane's. It is raised again here, and blames none.
            synchronize(self.feed.device)
            outcome, cause = classify(error)
            out_of_memory = is_out_of_memory(error)
        else:
            if tick is Tick.ENDED:
                self._send(seat)
                self._vacate(seat)
            elif len(seat.training.history) > seat.reported or time.monotonic() - seat.reported_at > _REPORT_SECONDS:
                self._send(seat, "running")
            return tick
        # Out here the error's traceback, and the tensors that it held, are gone.
        retry = out_of_memory and len(self._running) > 1
        if not retry:
            self._send(seat, outcome, cause)
        self._vacate(seat)
        if retry:
            self._waiting.append(_Seat(seat.key, seat.spec, seat.checkpoint, alone=True))
        return Tick.ENDED

    def _send(self, seat: _Seat, outcome: Outcome | None = None, error: str | None = None) -> None:
        training = seat.training
        report = training.report(outcome, error) if training else Report(outcome=outcome or "failed", error=error)
        seat.reported, seat.reported_at = len(training.history) if training else 0, time.monotonic()
        self._post(seat.key, replace(report, packed_trials=seat.company))

    def _vacate(self, seat: _Seat) -> None:
        del self._running[seat.key]
        if seat.training:
            seat.training.close()
            self._free.append(seat.training.lane)
            seat.training = None
        if is_gpu(self.feed.device):
            free, total = torch.cuda.mem_get_info(self.feed.device)
            if free < total / 4:  # Only then, since giving memory back makes every lane wait.
                gc.collect()
                torch.cuda.empty_cache()
