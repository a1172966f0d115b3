"""The one interface to whatever trains: an object in `amc train`, and a Ray actor in a search.

Whoever holds such an actor's handle imports this module, so it imports no torch.
"""

from __future__ import annotations  # Ray evaluates an actor's annotations, and some of these name what needs torch.

import queue
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from amc.errors import HungError
from amc.system.console import one_line
from amc.system.hangs import Patience, Watch, excused
from amc.system.signals import STOP_SECONDS
from amc.training.report import Report
from amc.training.spec import TrainingSpec
from amc.workers.mailbox import Mailbox

if TYPE_CHECKING:
    from amc.data.batches import Feed
    from amc.data.sharing import SharedDataset
    from amc.training.checkpoint import Checkpoint
    from amc.workers.packing import Packer
    from amc.workers.resources import Device
    from amc.workers.team import Team

Post = Callable[[str, Report], object]
type Backend = Packer | Team
"""Both have `keys`, `add`, `stop`, `drop`, `turn` and `call`, and one thread makes all their calls."""

_SPOILED = Report(outcome="lost", error="An earlier training had spoiled its worker.")


@dataclass(frozen=True, kw_only=True)
class Setup:
    data: SharedDataset
    device: Device
    team: int | None = None
    """How many devices share each training, through Ray Train. By default the worker's own process trains."""
    compiled_for: tuple[TrainingSpec, ...] = ()
    """One of each model whose layers a GPU should compile first."""
    replaceable: bool = False
    """Whether another process can take over from this one."""
    patience: Patience = field(default_factory=Patience.within)

    def open(self, post: Post) -> Backend:
        if self.team:
            from amc.workers.team import Team

            return Team(self, post)
        with excused():
            from amc.workers.packing import Packer

        return Packer(self.feed(), post, self.compiled_for, replaceable=self.replaceable)

    @excused()
    def feed(self) -> Feed:
        from amc.system.device import occupy
        from amc.workers.packing import BeatingFeed

        return BeatingFeed(self.data.open(), occupy(self.device.kind, self.device.threads))


@dataclass(frozen=True)
class Status:
    stalled_seconds: float
    """For which it has had work, and made no progress."""
    lost: bool
    asked_for: set[str]
    """The trainings whose report was asked for since the last status."""


class Worker:
    """Its methods may be called from any thread. They hand their work to the one that drives the device."""

    def __init__(self, setup: Setup) -> None:
        self._setup, self._mailbox = setup, Mailbox()
        self._tasks: queue.SimpleQueue[tuple[Callable[[Backend], object], Future] | None] = queue.SimpleQueue()
        self._lost: Report | None = None
        self._started: set[str] = set()
        self._asked_for: set[str] = set()
        self._working = self._hung = False
        self._thread = threading.Thread(target=self._work, daemon=True)
        # The workers of a team watch themselves.
        self._watch = Watch(self._thread, setup.patience, self._give_up, lambda: self._working and not setup.team)
        self._thread.start()

    def start(self, key: str, spec: TrainingSpec, checkpoint: Checkpoint) -> None:
        """It continues from `checkpoint`, if that exists."""

        def add(backend: Backend) -> None:
            if not self._lost:
                self._started.add(key)
            backend.add(key, spec, checkpoint)

        def report_failure(added: Future[None]) -> None:
            if error := added.exception():
                self._mailbox.post(key, Report(outcome="failed", error=str(error)))

        self._submit(add).add_done_callback(report_failure)

    def report(self, key: str, epochs_seen: int, timeout: float) -> Report:
        self._asked_for.add(key)
        report = self._mailbox.collect(key, epochs_seen, timeout)
        if not self._lost or report.outcome != "running" or len(report.history) > epochs_seen:
            return report
        return self._lost if key in self._started or not self._setup.replaceable else _SPOILED

    def status(self) -> Status:
        asked_for, self._asked_for = self._asked_for, set()
        return Status(self._watch.stalled_seconds, bool(self._lost), asked_for)

    def stop(self, key: str | None = None) -> None:
        """End one training at a checkpoint. With no `key`, end them all so, and start no more."""
        self._submit(lambda backend: backend.stop(key))

    def drop(self, key: str) -> None:
        """End a training at once if it still runs, and forget it."""
        self._submit(lambda backend: backend.drop(key)).add_done_callback(lambda _: self._mailbox.forget(key))

    def call[T](self, function: Callable[[Feed], T]) -> T:
        """Run `function` where the data and a device are."""
        called = self._submit(lambda backend: backend.call(function))
        while not wait([called], 0.5).done:
            if self._hung and self._lost:
                raise HungError(self._lost.error)
        return called.result()

    def close(self) -> None:
        """Drop every training, and give the devices some time to come free."""
        self._tasks.put(None)
        self._watch.close()
        if not self._hung:
            self._thread.join(max(0, STOP_SECONDS - self._watch.stalled_seconds))

    def _give_up(self, cause: str) -> None:
        """A thread cannot be ended, so the worker is of no more use."""
        self._lost, self._hung = self._lost or Report(outcome="lost", error=cause), True

    def _submit[T](self, task: Callable[[Backend], T]) -> Future[T]:
        self._tasks.put((task, future := Future[T]()))
        return future

    def _work(self) -> None:
        backend = None
        while task := self._tasks.get():
            self._working = True
            try:
                backend = backend or self._setup.open(self._mailbox.post)
                task[1].set_result(task[0](backend))
            except Exception as error:
                task[1].set_exception(error)
            self._train(backend)
            self._working = bool(backend and backend.keys)
        if backend and not self._lost:
            for key in backend.keys:
                backend.drop(key)

    def _train(self, backend: Backend | None) -> None:
        """Until there is another task."""
        try:
            while backend and backend.keys and not self._lost and self._tasks.empty():
                backend.turn()
        except Exception as error:  # The device is unusable for this process.
            if self._setup.replaceable:
                traceback.print_exc()  # for Ray's log
                self._lost = Report(outcome="lost", error=one_line(error))
            else:
                self._lost = Report(outcome="failed", error=f"{one_line(error)} On a GPU, AMC_EAGER=1 may help.")
