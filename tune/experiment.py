"""What a search is of, and how its trials become jobs."""

import json
import zlib
from dataclasses import dataclass
from typing import Any

from amc.data.dataset import Dataset
from amc.data.splits import Split
from amc.runs.claim import CHECKPOINTS
from amc.runs.tables import TrialRecord
from amc.storage import Folder
from amc.training.checkpoint import Checkpoint
from amc.training.device import DeviceKind
from amc.training.job import Job
from tune.budget import Plan, relative_cost
from tune.space import Space


@dataclass(frozen=True, kw_only=True)
class Experiment:
    folder: Folder
    dataset: Dataset
    split: Split
    space: Space
    paper: dict[str, Any]
    """The configuration of trial 0."""
    full_plan: Plan
    """Before it is fitted to the time."""
    seed: int
    prune: bool

    def job(self, config: dict[str, Any], plan: Plan) -> Job:
        """Every trial has the same seed, so that they differ in their hyperparameters and not in their luck."""
        return Job(
            model=self.space.model,
            config=config,
            seed=self.seed,
            split=self.split,
            epochs=plan.epochs,
            epoch_frames=plan.epoch_frames,
            val_frames=plan.val_frames,
        )

    def checkpoint(self, record: TrialRecord, plan: Plan) -> Checkpoint:
        """Named for the job too: a crash may forget a trial's start, and give its number to another."""
        digest = zlib.crc32(json.dumps([record.config, vars(plan)], sort_keys=True).encode())
        return Checkpoint(self.folder / CHECKPOINTS, f"trial-{record.trial}-{digest:08x}.safetensors")

    def cost(self, config: dict[str, Any]) -> float:
        return relative_cost(self.space.model, config, self.paper, self.dataset.length)


@dataclass(frozen=True, kw_only=True)
class Limits:
    """They count over all the sittings of a search, and are infinite where none was given."""

    trials: float
    seconds: float


@dataclass(frozen=True, kw_only=True)
class Placement:
    """Where and how many at once. It may change from one sitting to the next."""

    device: DeviceKind
    workers: int
    parallel: float
    per_device: int | None
