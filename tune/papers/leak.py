"""A split that leaks, to measure what leaking does. Only the experiment fct-leak uses it."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from amc.data.dataset import Dataset
from amc.data.source import Ids
from amc.data.splits import PARTS, Split
from amc.runs.run import Run

_DRAWS = 60_000 / 31_200
"""For each frame, as in a public project that has FCT's two networks and reports 83%."""


class LeakySplit(Split):
    """Frames are drawn with replacement, and only then split."""

    def __str__(self) -> str:
        return f"{super().__str__()} of frames drawn with replacement"

    def ids(self, dataset: Dataset) -> dict[str, Ids]:
        places = np.random.default_rng(self.seed).integers(len(dataset.ids), size=round(_DRAWS * len(dataset.ids)))
        parts = np.split(places, np.cumsum(self.shares[:2]) * len(places) // 100)
        return {name: dataset.ids[np.sort(part)] for name, part in zip(PARTS, parts, strict=True)}


def by_exposure(runs: Mapping[str, Sequence[Run]], train: Mapping[str, Ids]) -> pd.DataFrame:
    """Each arm's test accuracy on the frames that it was trained on, on the others, and at the lowest SNR."""
    rows = []
    for name, seeds in runs.items():
        frames = pd.concat([run.predictions for run in seeds], ignore_index=True)
        hit, seen = frames.true == frames.predicted, frames.id.isin(train[name])
        rows.append(
            {
                "arm": name,
                "test_frames_in_training": seen.mean(),
                "accuracy_on_those": hit[seen].mean(),
                "accuracy_on_the_rest": hit[~seen].mean(),
                "accuracy_at_lowest_snr": hit[frames.snr == frames.snr.min()].mean(),
            }
        )
    return pd.DataFrame(rows)
