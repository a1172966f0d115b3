"""What Tune is to run: a strategy's trials, on which data, where, and for how long."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from amc.data.dataset import Dataset
from amc.data.splits import ALL_SNRS, Band, Split
from amc.models.own import source_of
from amc.runs.lock import CHECKPOINTS
from amc.storage import Folder
from amc.training.checkpoint import Checkpoint
from amc.training.spec import TrainingSpec
from tune.options import Parallel
from tune.strategies.base import Strategy
from tune.study.records import Record


@dataclass(frozen=True)
class Workload:
    folder: Folder
    dataset: Dataset
    split: Split
    strategy: Strategy
    placement: Parallel
    band: Band = ALL_SNRS
    trials: float = math.inf
    seconds: float = math.inf
    """These two limits count over all the times that the search was started."""
    scheduler: Any = None
    callbacks: Sequence[Any] = ()
    """These two are the user's, for Ray Tune."""
    arm_splits: Mapping[str, Split] = field(default_factory=dict)
    init: Folder | None = None
    """Where workers find the weights that some trials start from."""
    later_trials: int = 0
    """Those of another workload, which the same workers will run after these."""

    def completed(self, spec: TrainingSpec, arm: str | None = None) -> TrainingSpec:
        """With what all trials share, and the journal therefore leaves out."""
        split, copy = self.arm_splits.get(arm or "", self.split), self.init.location if self.init else None
        return replace(spec, split=split, band=self.band, code=source_of(spec.model), init_copy=copy)

    def bound(self, record: Record) -> Record:
        return replace(record, spec=self.completed(record.spec, record.arm))

    def checkpoint(self, record: Record) -> Checkpoint:
        return Checkpoint(self.folder / CHECKPOINTS, record.checkpoint)
