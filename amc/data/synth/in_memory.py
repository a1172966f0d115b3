"""Synthetic frames held in memory, for checks and benchmarks that must run without Ray."""

import numpy as np

from amc.data.dataset import Dataset
from amc.data.selection import cell_numbers
from amc.data.source import Frames, Ids
from amc.data.synth import synthetic_source


class InMemory(Dataset):
    """It has what a training reads of a dataset, and no files."""

    def __init__(self, shape: str, per_cell: int) -> None:
        source = synthetic_source(shape, per_cell)
        self.name, self.length, self.classes = f"synthetic-{shape}", source.length, list(source.classes)
        self.labels, self.snrs = source.labels.astype(np.int64), source.snrs.astype(np.float32)
        self._frames = np.concatenate([load() for _, load in source.parts])
        self.order = self.leaders = np.arange(len(self))  # The synthesizer's order is by class and SNR.
        self.cells, self.chosen = cell_numbers(self.labels, self.snrs), np.ones(len(self), bool)

    def __len__(self) -> int:
        return len(self._frames)

    def frames(self, ids: Ids) -> Frames:
        return self._frames[ids]
