"""The engine for `--workers`: it trains one trial at a time, across a team of Ray Train workers."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from amc.evaluation.scoring import Predictions
from amc.training.checkpoint import Checkpoint
from amc.training.distributed import Team
from amc.training.job import Job, Report
from amc.training.relay import Order
from tune.calibration import calibrate
from tune.engine import Setup
from tune.mailbox import Mailbox

_START_SECONDS = 15.0
_SCALING = 0.7
"""Of its devices' speed, a team is assumed to reach this share."""


class TeamEngine:
    """It holds no device itself: each trial takes its workers, and frees them however it ends."""

    def __init__(self, setup: Setup, mailbox: Mailbox) -> None:
        self._mailbox = mailbox
        self._trials = ThreadPoolExecutor(1)  # so that a trial starts once the last has freed its workers
        self._dropped: set[str] = set()
        self._stopped: set[str | None] = set()
        self._team = Team(setup.data, setup.device, setup.workers)
        one = self._team.on_one_device(lambda feed: calibrate(setup.paper, feed, 1, setup.timed))
        speed = one.train_speed * max(1, _SCALING * setup.workers)
        self.capacity = replace(one, train_speed=speed, start_seconds=_START_SECONDS)

    def start(self, key: str, job: Job, checkpoint: Checkpoint) -> None:
        self._trials.submit(self._train, key, job, checkpoint)

    def drop(self, key: str) -> None:
        self._dropped.add(key)

    def stop(self, key: str | None) -> None:
        self._stopped.add(key)

    def score(self, job: Job, checkpoint: Checkpoint, frames: int | None) -> Predictions:
        return self._trials.submit(self._team.score, job, checkpoint, frames).result()[0]

    def _train(self, key: str, job: Job, checkpoint: Checkpoint) -> None:
        def order() -> Order:
            return "drop" if key in self._dropped else "stop" if self._stopped & {key, None} else "continue"

        last = Report(outcome="interrupted")
        try:
            if order() == "continue":
                last = self._team.train(job, checkpoint, lambda report: self._mailbox.post(key, report), order)
        except Exception as error:
            last = Report(outcome="lost", error=str(error))
        self._mailbox.post(key, last)
