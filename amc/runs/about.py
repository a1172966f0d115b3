"""The start of a run: checking its data, and saying how that is split."""

from dataclasses import asdict
from typing import Any

from amc.data.dataset import Dataset
from amc.data.index import check_sound
from amc.data.options import Data
from amc.data.splits import Split, sides
from amc.storage import Folder
from amc.system.console import note


def describe_run(data: object, dataset: Dataset, split: Split) -> dict[str, Any]:
    """For about.json, which lets a run be reported on before it has a summary."""
    given, parts = Data.of(data or dataset), split.ids(dataset)
    check_sound(dataset)
    sides.check_classes(dataset, parts)
    source = asdict(given) | {"location": Folder.at(given.location).location}
    about = {"dataset": dataset.info(), "data": source, **split.description(), **sides.measure(dataset, parts)}
    for line in sides.describe(about):
        note(line)
    return about
