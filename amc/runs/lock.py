"""Taking a folder for a run: one writer at a time, and only ever for the same run."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from amc.data.dataset import Dataset
from amc.data.splits import Split
from amc.data.splits.balance import weighs_classes
from amc.errors import UserError
from amc.models.base import IMPAIRMENTS
from amc.runs.lease import lease
from amc.runs.run import TABLES
from amc.storage import Folder
from amc.training.harmless import merging_transforms

CHECKPOINTS = "checkpoints"
IDENTITY = "run.json"
_SAFEGUARDS = "safeguards"
_OUTPUTS = {
    *(f"{table}.parquet" for table in TABLES),
    *("summary.json", "about.json", "report.html", "study.journal", "best", CHECKPOINTS),
}


def identify(command: str, model: str, dataset: Dataset, split: Split) -> dict[str, Any]:
    """What makes any run the same one, keyed as the user would name it. Its options add to that."""
    data = {"--data": f"fingerprint {dataset.fingerprint}", "--split": str(split), "--split-seed": split.seed}
    return {"command": command, "model": model, **data, _SAFEGUARDS: _safeguards(dataset, split)}


def _safeguards(dataset: Dataset, split: Split) -> list[str]:
    """Those that these data call for. A run of format version 1 had none, and its trials would not compare."""
    parts = split.ids(dataset)
    counted = replace(split, mends=False)
    needed = {
        "place groups by their sizes": not np.array_equal(split.parts(dataset), counted.parts(dataset)),
        "weigh unbalanced classes equally": weighs_classes(dataset.labels, parts),
        "leave out augmentation that merges classes": merging_transforms(dataset, parts["train"]).keys() - IMPAIRMENTS,
    }
    return [name for name, applies in needed.items() if applies]


@contextmanager
def claim(
    folder: Folder, identity: dict[str, Any], *also_writes: str, defaults: dict[str, Any] | None = None
) -> Iterator[Callable[[], None]]:
    """Hold `folder` for a new run, or for continuing the run of the same `identity` that it holds.

    Yields a function that raises if the hold has been lost, which only an object store allows.
    `defaults` stand in for the hyperparameters that a model has gained since the run began.
    """
    taken = UserError(f"Another run is writing to {folder}. Wait for it, or choose another --out.")
    with (lease if folder.remote else _lock)(folder, taken) as check:
        if folder.has(IDENTITY):
            before = folder.read_json(IDENTITY)
            if _SAFEGUARDS not in before and identity.get(_SAFEGUARDS) and before["--data"] == identity["--data"]:
                raise UserError(
                    f"{folder} holds a run of an earlier release, which did not {' or '.join(identity[_SAFEGUARDS])}. "
                    "It can be read, but not continued: choose another --out."
                )
            before[_SAFEGUARDS] = identity.get(_SAFEGUARDS)  # They follow from the rest.
            if defaults:
                before["--set"] = defaults | before.get("--set", {})
            if differences := list(_differences(before, json.loads(json.dumps(identity)))):
                raise UserError(
                    f"{folder} holds a different run: {'; '.join(differences)}. "
                    "Repeat its command to continue it, or choose another --out."
                )
        elif foreign := {*_OUTPUTS, *also_writes}.intersection(folder.names()):
            raise UserError(f"{folder} holds a {min(foreign)} that is not this run's. Choose another --out.")
        else:
            folder.write_json(IDENTITY, identity)
        for part in (folder, folder / CHECKPOINTS, folder / "best"):
            part.sweep()
        yield check


def _differences(before: dict[str, Any], now: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key in before | now:
        old, new = before.get(key), now.get(key)
        if not prefix and isinstance(old, dict) and isinstance(new, dict):
            yield from _differences(old, new, f"{key} ")
        elif old != new:
            old, new = ("not given" if value is None else value for value in (old, new))
            yield f"{prefix}{key} was {old} and is now {new}"
            if key in ("command", "model"):  # All else differs in consequence.
                return


@contextmanager
def _lock(folder: Folder, taken: UserError) -> Iterator[Callable[[], None]]:
    """The kernel drops the lock when its holder dies, however it dies."""
    if Path(folder.location).is_file():
        raise UserError(f"{folder} is a file. Give a folder as --out.")
    lock = FileLock(folder.path(".lock"), blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise taken from None
    try:
        yield lambda: None
    finally:
        lock.release()
