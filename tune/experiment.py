"""What a study's trials run on, and how they become jobs."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field

from amc.data.dataset import Dataset
from amc.data.splits import Split
from amc.errors import require_counts
from amc.models.own import source_of
from amc.runs.claim import CHECKPOINTS
from amc.runs.tables import Task, TrialRecord
from amc.storage import Folder
from amc.training.checkpoint import Checkpoint
from amc.training.device import DeviceKind
from amc.training.job import ALL_SNRS, Band, Job
from tune.strategy import Strategy


@dataclass(frozen=True, kw_only=True)
class Experiment:
    folder: Folder
    dataset: Dataset
    split: Split
    strategy: Strategy
    band: Band = ALL_SNRS
    other_splits: Mapping[str | None, Split] = field(default_factory=dict)
    """By role, for the trials that do not take `split`."""

    def job(self, task: Task) -> Job:
        return Job(
            model=task.model,
            config=task.config,
            seed=task.seed,
            split=self.other_splits.get(task.role, self.split),
            epochs=task.planned_epochs,
            epoch_frames=task.epoch_frames,
            val_frames=task.val_frames,
            band=self.band,
            code=source_of(task.model),
        )

    def checkpoint(self, record: TrialRecord) -> Checkpoint:
        """Named for the task too: a crash may forget a trial's start, and give its number to another."""
        task = [record.model, record.config, record.seed, record.role, record.planned_epochs, record.epoch_frames]
        digest = zlib.crc32(json.dumps([*task, record.val_frames], sort_keys=True).encode())
        return Checkpoint(self.folder / CHECKPOINTS, f"trial-{record.trial}-{digest:08x}.safetensors")


@dataclass(frozen=True, kw_only=True)
class Limits:
    """They count over all the sittings of a search, and are infinite where none was given."""

    trials: float
    seconds: float


@dataclass(frozen=True, kw_only=True)
class Placement:
    """Where and how many at once. It may change from one sitting to the next."""

    device: DeviceKind = "auto"
    workers: int = 1
    parallel: int | None = None
    per_device: int | None = None

    def __post_init__(self) -> None:
        require_counts(workers=self.workers, parallel=self.parallel, per_device=self.per_device)
