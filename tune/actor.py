"""The Ray actor around an engine. Whoever holds its handle imports this module, so it imports no torch."""

import pickle
from typing import TYPE_CHECKING

from amc.training.job import Report
from tune.mailbox import Mailbox

if TYPE_CHECKING:
    from amc.evaluation.scoring import Predictions
    from amc.training.checkpoint import Checkpoint
    from amc.training.job import Job
    from tune.budget import Capacity
    from tune.engine import Engine, Setup
    from tune.team_engine import TeamEngine


class EngineActor:
    """Its methods are called from many threads."""

    def __init__(self) -> None:
        self._mailbox = Mailbox()
        self._engine: Engine | TeamEngine

    def open(self, setup: "Setup") -> "Capacity":
        if setup.workers > 1:
            from tune.team_engine import TeamEngine

            self._engine = TeamEngine(setup, self._mailbox)
        else:
            from tune.engine import Engine

            self._engine = Engine(setup, self._mailbox)
        return self._engine.capacity

    def start(self, key: str, work: bytes) -> None:
        """`work` is a pickled job and checkpoint."""
        self._mailbox.open(key)
        self._engine.start(key, *pickle.loads(work))

    def report(self, key: str, epochs_seen: int) -> Report:
        return self._mailbox.collect(key, epochs_seen)

    def drop(self, key: str) -> None:
        self._mailbox.close(key)
        self._engine.drop(key)

    def stop(self, key: str | None = None) -> None:
        """One trial, or else the engine, at a checkpoint."""
        self._engine.stop(key)

    def score(self, job: "Job", checkpoint: "Checkpoint", frames: int | None) -> "Predictions":
        return self._engine.score(job, checkpoint, frames)
