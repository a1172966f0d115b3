"""Taking a folder for a run: one writer at a time, and only ever for the same run."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from amc.data.dataset import Dataset
from amc.data.splits import Split
from amc.errors import UserError
from amc.runs.lease import lease
from amc.runs.run import TABLES
from amc.storage import Folder

CHECKPOINTS = "checkpoints"
IDENTITY = "run.json"
_OUTPUTS = {
    *(f"{table}.parquet" for table in TABLES),
    *("summary.json", "about.json", "report.html", "study.journal", "best", CHECKPOINTS),
}


def identify(command: str, model: str, dataset: Dataset, split: Split) -> dict[str, Any]:
    """What makes any run the same one, keyed as the user would name it. Its options add to that."""
    data = {"--data": f"fingerprint {dataset.fingerprint}", "--split": str(split), "--split-seed": split.seed}
    return {"command": command, "model": model, **data}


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
