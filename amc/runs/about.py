"""about.json: what a run is of, written as it starts, so that it can be reported on before it has a summary."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from amc.data.dataset import Dataset
from amc.data.options import Data, Reading, Selection
from amc.data.prepare import Location
from amc.data.splits import Split
from amc.storage import Folder


def _as_data(data: Location | Data | Dataset) -> Data:
    if isinstance(data, Dataset):
        return Data(str(data.origin or data.path), selection=data.selection)
    return data if isinstance(data, Data) else Data(data)


def command(words: list[str], data: Location | Data | Dataset | None, options: Mapping[str, Any]) -> str:
    """`python -m` with these words and options, for a shell. An option that is None or False is left out."""
    if data is not None:
        given = _as_data(data)
        options = {"data": given.location, **vars(given.reading), **vars(given.selection), **options}
    arguments = []
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        if isinstance(value, Mapping):
            arguments += [f"{flag}={key}={'none' if item is None else item}" for key, item in value.items()]
        elif value is True:
            arguments.append(flag)
        elif value is not None and value is not False:
            arguments.append(f"{flag}={','.join(value) if isinstance(value, tuple) else value}")
    return shlex.join(["python", "-m", *words, *arguments])


def describe_run(data: Location | Data | Dataset | None, dataset: Dataset, split: Split) -> dict[str, Any]:
    given = _as_data(dataset if data is None else data)
    source = asdict(given) | {"location": Folder.at(os.fspath(given.location)).location}
    return {"dataset": dataset.info(), "data": source, "split": str(split), "split_seed": split.seed}


def stored_data(about: Mapping[str, Any]) -> Data:
    """Where the run's dataset was, with the options that read it and chose its frames."""
    source = about["data"]
    reading: Any = {
        name: tuple(value) if isinstance(value, list) else value for name, value in source["reading"].items()
    }
    return Data(source["location"], Reading(**reading), Selection(**source["selection"]))
