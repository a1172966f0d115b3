"""Many trainings on one device, in one thread of one process.

Processes share a GPU by taking turns, so only streams within a process overlap. The thread queues a few steps
of each training in turn, each in its own lane, and never waits for any of them.
"""

import gc
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch

from amc.training.checkpoint import Checkpoint
from amc.training.device import is_gpu, synchronize
from amc.training.failures import classify, is_out_of_memory
from amc.training.feed import Feed
from amc.training.job import Job, Outcome, Report
from amc.training.lane import Lane
from amc.training.loop import IDLE_SECONDS, QUEUED_STEPS, Tick, Training

MAX_LANES = 32
"""torch hands out this many streams before it repeats one."""


@dataclass
class _Seat:
    key: str
    job: Job
    checkpoint: Checkpoint | None
    training: Training | None = None
    reported: int = 0
    company: int = 1
    """The most trainings that ran at once during this one."""
    alone: bool = False
    """It ran out of memory among others, and now waits to have the device to itself."""


class Packer:
    """Not thread-safe. Each report holds the training's whole history."""

    def __init__(self, feed: Feed, report: Callable[[str, Report], None]) -> None:
        self.feed, self._report = feed, report
        self._free = deque(Lane(feed.device) for _ in range(MAX_LANES))
        self._running: dict[str, _Seat] = {}
        self._waiting: deque[_Seat] = deque()
        self._stopping = False

    @property
    def busy(self) -> bool:
        return bool(self._running or self._waiting)

    @property
    def trainings(self) -> list[Training]:
        return [seat.training for seat in self._running.values() if seat.training]

    def add(self, key: str, job: Job, checkpoint: Checkpoint | None) -> None:
        self._waiting.append(_Seat(key, job, checkpoint))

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
        ticks = [self._fill(seat) for seat in list(self._running.values())]
        if all(tick is Tick.WAITING for tick in ticks):
            time.sleep(IDLE_SECONDS)

    def _admit(self) -> None:
        if not self._waiting:
            return
        if self._stopping:
            self._report(self._waiting.popleft().key, Report(outcome="interrupted"))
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
        return first

    def _advance(self, seat: _Seat) -> Tick:
        try:
            if seat.training is None:
                # The lane that was freed last holds cached memory that a new training can reuse.
                seat.training = Training(seat.job, self.feed, self._free[-1], seat.checkpoint)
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
            elif len(seat.training.history) > seat.reported:
                self._send(seat, "running")
            return tick
        # Out here the error's traceback, and the tensors that it held, are gone.
        retry = out_of_memory and len(self._running) > 1
        if not retry:
            self._send(seat, outcome, cause)
        self._vacate(seat)
        if retry:
            self._waiting.append(_Seat(seat.key, seat.job, seat.checkpoint, alone=True))
        return Tick.ENDED

    def _send(self, seat: _Seat, outcome: Outcome | None = None, error: str | None = None) -> None:
        training = seat.training
        report = training.report(outcome, error) if training else Report(outcome=outcome or "failed", error=error)
        seat.reported = len(report.evaluations)
        self._report(seat.key, replace(report, packed_trials=seat.company))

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
