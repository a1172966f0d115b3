"""From what the user names to a prepared dataset."""

import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pyarrow.fs import FileType

from amc.data import synth
from amc.data.dataset import INDEX, MANIFEST, Dataset
from amc.data.disk import cache_folder, digest, exclusive
from amc.data.formats import read_source
from amc.data.shards import write_dataset
from amc.data.sharing import download, fetch, publish
from amc.data.source import Source
from amc.errors import UserError
from amc.storage import Folder

Location = str | os.PathLike[str]

_SCRATCH = ".preparing"
"""Also marks a folder as holding an unfinished dataset, which may be cleared."""


def open_dataset(data: Location | Dataset) -> Dataset:
    """A prepared folder, or a source file, which is prepared once and cached."""
    if isinstance(data, Dataset):
        return data
    location = Folder.at(data)
    if location.remote and location.has(MANIFEST):
        return fetch(location)
    if not location.remote and Path(location.path(MANIFEST)).is_file():
        return Dataset(Path(location.location))
    slot = cache_folder() / digest(location)
    current = slot / _stamp(location)
    dataset = prepare(data, current)
    for outdated in slot.iterdir():
        if outdated != current:
            shutil.rmtree(outdated, ignore_errors=True)
    return dataset


def prepare(source: Location, out: Location) -> Dataset:
    """Write the source file as a prepared dataset in the folder `out`."""
    if Folder.at(out).remote:
        dataset = open_dataset(source)
        publish(dataset, Folder.at(out))
        return dataset
    file = Folder.at(source)
    parent, _, name = file.location.rpartition("/")

    def read(scratch: Path) -> Source:
        if not file.remote:
            return read_source(Path(file.location), scratch)
        download(Folder.at(parent), [name], scratch / "download")
        return read_source(scratch / "download" / name, scratch)

    return _build(Path(out), {"name": Path(source).name, "synthetic": False, "stamp": _stamp(file)}, read)


def synthesize(shape: str, out: Location | None = None, *, per_cell: int | None = None, seed: int = 0) -> Dataset:
    """Write a synthetic dataset in the shape of RadioML's 2016a, 2016b or 2018; by default, to the cache."""
    source = synth.synthetic_source(shape, per_cell, seed)
    stamp = digest(synth.VERSION, shape, len(source.labels), seed)
    origin = {"name": f"synthetic-{shape}", "synthetic": True, "stamp": stamp}
    target = cache_folder() / stamp if out is None or Folder.at(out).remote else Path(out)
    dataset = _build(target, origin, lambda _: source)
    if out is not None and Folder.at(out).remote:
        publish(dataset, Folder.at(out))
    return dataset


def _build(out: Path, origin: dict[str, Any], read: Callable[[Path], Source]) -> Dataset:
    out = out.expanduser().resolve()
    if out.is_file():
        raise UserError(f"{out} is a file. Give a folder as --out.")
    with exclusive(out):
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


def _stamp(file: Folder) -> str:
    """Changes whenever the file does: its change time cannot be set back, as its modification time can."""
    entry = file.filesystem.get_file_info(file.path())
    if not entry.is_file:
        what = "does not exist" if entry.type == FileType.NotFound else f"is a folder without a {MANIFEST}"
        raise UserError(f"{file} {what}. Give a source file or a prepared folder.")
    status = None if file.remote else Path(file.location).stat()
    return digest(entry.size, entry.mtime_ns, status and (status.st_ctime_ns, status.st_ino))
