"""From what the user names to a prepared dataset."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock

from amc.data import synth
from amc.data.dataset import INDEX, MANIFEST, Dataset
from amc.data.disk import cache_folder
from amc.data.formats import read_source
from amc.data.shards import write_dataset
from amc.data.source import Source
from amc.errors import UserError

Location = str | os.PathLike[str]

_SCRATCH = ".preparing"
"""Also marks a folder as holding an unfinished dataset, which may be cleared."""


def open_dataset(data: Location | Dataset) -> Dataset:
    """A prepared folder, or a source file, which is prepared once and cached."""
    if isinstance(data, Dataset):
        return data
    path = Path(data).expanduser()
    if (path / MANIFEST).is_file():
        return Dataset(path)
    slot = cache_folder() / _digest(str(path.resolve()))
    current = slot / _stamp(path)
    dataset = prepare(path, current)
    for outdated in slot.iterdir():
        if outdated != current:
            shutil.rmtree(outdated, ignore_errors=True)
    return dataset


def prepare(source: Location, out: Location) -> Dataset:
    """Write the source file as a prepared dataset in the folder `out`."""
    path = Path(source).expanduser()
    origin = {"name": path.name, "synthetic": False, "stamp": _stamp(path)}
    return _build(Path(out), origin, lambda scratch: read_source(path.resolve(), scratch))


def synthesize(shape: str, out: Location | None = None, *, per_cell: int | None = None, seed: int = 0) -> Dataset:
    """Write a synthetic dataset in the shape of RadioML's 2016a, 2016b or 2018; by default, to the cache."""
    source = synth.synthetic_source(shape, per_cell, seed)
    stamp = _digest(synth.VERSION, shape, len(source.labels), seed)
    origin = {"name": f"synthetic-{shape}", "synthetic": True, "stamp": stamp}
    return _build(cache_folder() / stamp if out is None else Path(out), origin, lambda _: source)


def _build(out: Path, origin: dict[str, Any], read: Callable[[Path], Source]) -> Dataset:
    out = out.expanduser().resolve()
    if out.is_file():
        raise UserError(f"{out} is a file. Give a folder as --out.")
    locks = cache_folder() / "locks"
    locks.mkdir(parents=True, exist_ok=True)
    with FileLock(locks / _digest(str(out))):
        if (out / MANIFEST).exists():
            dataset = Dataset(out)
            if dataset.manifest["stamp"] != origin["stamp"]:
                raise UserError(f"{out} already holds another dataset, {dataset.name}. Choose another --out.")
            return dataset
        existed, scratch = out.exists(), out / _SCRATCH
        if scratch.exists():
            _clear(out)
        if existed and any(not entry.name.startswith(".") for entry in out.iterdir()):
            raise UserError(f"{out} is not empty. Choose a new folder as --out.")
        scratch.mkdir(parents=True)
        try:
            write_dataset(read(scratch), out, origin)
        except BaseException as error:
            _clear(out)
            if not existed:
                out.rmdir()
            if isinstance(error, UserError):
                raise UserError(f"Cannot prepare {origin['name']}. {error}") from None
            raise
        shutil.rmtree(scratch)
    return Dataset(out)


def _clear(out: Path) -> None:
    """Remove an unfinished dataset's own files, and nothing else."""
    for entry in out.iterdir():
        if entry.name in (INDEX, MANIFEST) or re.fullmatch(r"shard-\d+\.arrow", entry.name):
            entry.unlink()
    shutil.rmtree(out / _SCRATCH)


def _stamp(path: Path) -> str:
    """Changes whenever the file does: its change time cannot be set back, as its modification time can."""
    if not path.exists():
        raise UserError(f"{path} does not exist. Give a source file or a prepared folder.")
    if path.is_dir():
        raise UserError(f"{path} is a folder without a {MANIFEST}. Give a source file or a prepared folder.")
    status = path.stat()
    return _digest(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]
