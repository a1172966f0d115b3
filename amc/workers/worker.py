"""The one interface to whatever trains: an object in `amc train`, and a Ray actor in a search.

Whoever holds such an actor's handle imports this module, so it imports no torch.
"""

import queue
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from amc.system.console import one_line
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

T = TypeVar("T")
Post = Callable[[str, Report], object]
Backend: TypeAlias = "Packer | Team"
"""Both have `keys`, `add`, `stop`, `drop`, `turn` and `call`, and one thread makes all their calls."""

_CLOSING_SECONDS = 10


@dataclass(frozen=True, kw_only=True)
class Setup:
    data: "SharedDataset"
    device: "Device"
    team: int | None = None
    """How many devices share each training, through Ray Train. By default the worker's own process trains."""
    compiled_for: tuple[TrainingSpec, ...] = ()
    """One of each model whose layers a GPU should compile first."""
    replaceable: bool = False
    """Whether another process can take over from this one."""

    def open(self, post: Post) -> Backend:
        if self.team:
            from amc.workers.team import Team

            return Team(self, post)
        from amc.workers.packing import Packer

        return Packer(self.feed(), post, self.compiled_for, replaceable=self.replaceable)

    def feed(self) -> "Feed":
        from amc.data.batches import Feed
        from amc.system.device import occupy

        return Feed(self.data.open(), occupy(self.device.kind, self.device.threads))


class Worker:
    """Its methods may be called from any thread. They hand their work to the one that drives the device."""

    def __init__(self, setup: Setup) -> None:
        self._setup, self._mailbox = setup, Mailbox()
        self._tasks: queue.SimpleQueue[tuple[Callable[[Backend], object], Future] | None] = queue.SimpleQueue()
        self._lost: Report | None = None
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def start(self, key: str, spec: TrainingSpec, checkpoint: "Checkpoint") -> None:
        """It continues from `checkpoint`, if that exists."""
        if error := self._submit(lambda backend: backend.add(key, spec, checkpoint)).exception():
            self._mailbox.post(key, Report(outcome="failed", error=str(error)))

    def report(self, key: str, epochs_seen: int, timeout: float) -> Report:
        report = self._mailbox.collect(key, epochs_seen, timeout)
        return self._lost if self._lost and report.outcome == "running" else report

    def stop(self, key: str | None = None) -> None:
        """End one training at a checkpoint. With no `key`, end them all so, and start no more."""
        self._submit(lambda backend: backend.stop(key))

    def drop(self, key: str) -> None:
        """End a training at once if it still runs, and forget it."""
        self._submit(lambda backend: backend.drop(key)).add_done_callback(lambda _: self._mailbox.forget(key))

    def call(self, function: Callable[["Feed"], T]) -> T:
        """Run `function` where the data and a device are."""
        return self._submit(lambda backend: backend.call(function)).result()

    def close(self) -> None:
        """Drop every training, and give the devices some time to come free."""
        self._tasks.put(None)
        self._thread.join(_CLOSING_SECONDS)

    def _submit(self, task: Callable[[Backend], T]) -> Future[T]:
        self._tasks.put((task, future := Future[T]()))
        return future

    def _work(self) -> None:
        backend = None
        while task := self._tasks.get():
            try:
                backend = backend or self._setup.open(self._mailbox.post)
                task[1].set_result(task[0](backend))
            except Exception as error:
                task[1].set_exception(error)
            self._train(backend)
        if backend and not self._lost:
            for key in backend.keys:
                backend.drop(key)

    def _train(self, backend: "Backend | None") -> None:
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
