"""What owns one device for a whole search: it holds the data and trains the trials."""

import os
import queue
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TypeVar

import torch

from amc.console import one_line
from amc.data.sharing import SharedDataset
from amc.evaluation.scoring import Predictions
from amc.resources import Device
from amc.runs.claim import IDENTITY
from amc.runs.winner import score_on_test
from amc.storage import Folder
from amc.training import capture
from amc.training.checkpoint import Checkpoint
from amc.training.device import local_device
from amc.training.feed import Feed
from amc.training.job import Job, Report
from amc.training.readiness import get_ready
from tune.budget import Capacity
from tune.calibration import calibrate
from tune.mailbox import Mailbox
from tune.packing import MAX_LANES, Packer

T = TypeVar("T")

_LAST_WORDS_SECONDS = 5
"""For the trials to collect the cause of an engine's end."""


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What every engine of a search is opened with."""

    folder: Folder
    data: SharedDataset
    device: Device
    workers: int
    paper: Job
    lanes: int | None
    timed: bool
    compiled_for: tuple[Job, ...] = ()
    """A job of each model whose layers a GPU should compile before its first trial."""


class Engine:
    """All work on the device is handed to one thread."""

    def __init__(self, setup: Setup, mailbox: Mailbox) -> None:
        self._tasks: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._packer: Packer
        self._mailbox, self._open = mailbox, False
        threading.Thread(target=self._work, daemon=True).start()
        self.capacity = self._call(lambda: self._prepare(setup)).result()

    def _prepare(self, setup: Setup) -> Capacity:
        # By default CUDA folds all streams into eight hardware queues.
        os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", str(MAX_LANES))
        torch.set_num_threads(setup.device.threads)
        setup.folder.require(IDENTITY)
        feed = Feed(setup.data.open(), local_device(setup.device.kind))
        self._fitness = fitness = get_ready(feed, setup.paper, setup.compiled_for)
        capacity = calibrate(fitness.applied(setup.paper), feed, setup.lanes if fitness.packs else 1, setup.timed)
        self._broken_before = len(capture.broken)
        self._packer, self._open = Packer(feed, self._mailbox.post), True
        return capacity

    def start(self, key: str, job: Job, checkpoint: Checkpoint) -> None:
        self._tasks.put(lambda: self._packer.add(key, self._fitness.applied(job), checkpoint))

    def drop(self, key: str) -> None:
        self._tasks.put(lambda: self._packer.drop(key))

    def stop(self, key: str | None) -> None:
        self._tasks.put(lambda: self._packer.stop(key))

    def score(self, job: Job, checkpoint: Checkpoint, frames: int | None) -> Predictions:
        return self._call(lambda: score_on_test(job, checkpoint, self._packer.feed, frames)).result()

    def _call(self, function: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()

        def task() -> None:
            try:
                future.set_result(function())
            except Exception as error:
                future.set_exception(error)

        self._tasks.put(task)
        return future

    def _work(self) -> None:
        try:
            while True:
                if self._open and self._packer.busy and self._tasks.empty():
                    self._packer.turn()
                    if len(capture.broken) > self._broken_before:  # Only a new process gets that memory back.
                        self._packer.stop()
                else:
                    self._tasks.get()()
        except BaseException as error:  # The device is unusable. The driver moves the trials to a new engine.
            traceback.print_exc()
            self._mailbox.post_to_all(Report(outcome="lost", error=one_line(error)))
            time.sleep(_LAST_WORDS_SECONDS)
            os._exit(1)
