"""The dataset of a command that was given none."""

from amc.data.dataset import NOT_RADIOML, Dataset
from amc.data.prepare import synthesize
from amc.system.console import note

_PER_CELL = {"2016a": 100, "2018": 24}


def demo_dataset(shape: str) -> Dataset:
    note(f"No --data was given, so this runs on a small set of {NOT_RADIOML}.")
    return synthesize(shape, per_cell=_PER_CELL[shape])
