"""Asynchronous successive halving (Li et al., 2020), on the study's records."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from amc.runs.tables import TrialRecord
from amc.training.report import best_of


@dataclass(frozen=True)
class Pruner:
    rungs: tuple[float, ...] = (1 / 8, 1 / 2)
    """Shares of a trial's epochs. The first is the grace period."""
    kept: float = 1 / 4
    """Of the trials that reach a rung."""

    def prunes(self, record: TrialRecord, records: Sequence[TrialRecord]) -> bool:
        """Whether `record` ends at its latest epoch. A trial that cannot win sets no standard for the others."""
        epoch, planned = len(record.history), record.spec.epochs
        if epoch >= planned or epoch not in {math.ceil(share * planned) for share in self.rungs}:
            return False
        others = (r for r in records if r.trial != record.trial)
        rivals = [best_of(r.history[:epoch]).val_accuracy for r in others if len(r.history) >= epoch and r.eligible]
        ahead = sum(score > record.val_accuracy for score in rivals)
        return ahead >= max(1, int(self.kept * (len(rivals) + record.eligible)))
