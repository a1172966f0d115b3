"""From what the user names to a prepared dataset."""

import os
import re
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from amc.data import synth
from amc.data.catalog import RADIOML
from amc.data.dataset import INDEX, MANIFEST, NOT_RADIOML, Dataset
from amc.data.formats import read_source, source_files
from amc.data.memo import stamp
from amc.data.options import EVERYTHING, NONE, Data, Reading
from amc.data.selection import subset
from amc.data.shards import write_dataset
from amc.data.sharing import download, fetch, publish
from amc.data.source import Source
from amc.dsp.front_end.feeding import parse_steps
from amc.errors import UserError
from amc.storage import Folder
from amc.system.cache import cache_folder, digest, exclusive
from amc.system.console import note

Location = str | os.PathLike[str]

_DEMO_PER_CELL = {"2016a": 100, "2018": 24}
_SCRATCH = ".preparing"
"""Also marks a folder as holding an unfinished dataset, which may be cleared."""


def open_dataset(data: Location | Data | Dataset) -> Dataset:
    """A prepared folder, or a source, which is prepared once and cached."""
    if isinstance(data, Dataset):
        return data
    data = Data.of(data)
    location = Folder.at(data.location)
    if location.has(MANIFEST):
        dataset = fetch(location) if location.remote else Dataset(Path(location.location))
        _refuse_settled(data.reading, dataset, location)
        return dataset.select(data.selection)
    slot = cache_folder() / digest(location, data.reading)
    current = slot / _stamp(location)
    dataset = prepare(replace(data, selection=EVERYTHING), current)
    for outdated in slot.iterdir():
        if outdated != current:
            shutil.rmtree(outdated, ignore_errors=True)
    return dataset.select(data.selection)


def prepare(source: Location | Data, out: Location) -> Dataset:
    """Write the source, or the frames selected from it, as a prepared dataset in the folder `out`."""
    data = Data.of(source)
    location = Folder.at(data.location)
    parent, _, name = location.location.rpartition("/")
    if location.has(MANIFEST):
        raise UserError(f"{location} is a prepared dataset already. Give it as --data, with any selection.")
    if Path(Folder.at(out).location).is_relative_to(location.location):
        raise UserError(f"--out must lie outside {location}, which would otherwise count it as a part of itself.")

    def read(scratch: Path) -> Source:
        path = Path(location.location)
        if location.remote:
            download(Folder.at(parent), [name], scratch / "download")
            path = scratch / "download" / name
        found = read_source(path, scratch, data.reading)
        for line in found.understood:
            note(line)
        return subset(found, data.selection)

    origin = {"name": Path(data.location).name or name, "synthetic": False, "group": data.reading.group}
    return _deliver(out, origin | {"stamp": digest(_stamp(location), data.reading, data.selection)}, read)


def synthesize(
    shape: str,
    out: Location | None = None,
    *,
    per_cell: int | None = None,
    seed: int = 0,
    frame_length: int | None = None,
) -> Dataset:
    """Write the synthetic dataset `shape`; by default, to the cache."""
    source = synth.synthetic_source(shape, per_cell, seed, *([] if frame_length is None else [frame_length]))
    made = digest(synth.VERSION, shape, len(source.labels), seed, *([] if shape in RADIOML else [source.length]))
    origin = {"name": f"synthetic-{shape}", "synthetic": True, "stamp": made}
    return _deliver(cache_folder() / made if out is None else out, origin, lambda _: source)


def demo_dataset(shape: str) -> Dataset:
    """For a command that was given none."""
    note(f"No --data was given, so this runs on a small set of {NOT_RADIOML}.")
    return synthesize(shape, per_cell=_DEMO_PER_CELL[shape])


def _refuse_settled(reading: Reading, dataset: Dataset, location: Folder) -> None:
    """These would change the frames or their split, and must not pass unheeded."""
    unmet = {
        "--group": reading.group not in (None, dataset.manifest.get("group")),
        "--split-key": reading.split_key and (reading.split_key == NONE) != (dataset.sides is None),
        "--front-end": reading.front_end and [*parse_steps(reading.front_end)] != (dataset.info()["front_end"] or []),
        "--sample-rate": reading.sample_rate and reading.sample_rate != dataset.manifest.get("sample_rate"),
    }
    for option in filter(unmet.get, unmet):
        raise UserError(f"{location} is prepared already, so {option} cannot change it. Give {option} with its source.")


def _deliver(out: Location, origin: dict[str, Any], read: Callable[[Path], Source]) -> Dataset:
    target = Folder.at(out)
    dataset = _build(cache_folder() / origin["stamp"] if target.remote else Path(out), origin, read)
    if target.remote:
        publish(dataset, target)
    return dataset


def _build(out: Path, origin: dict[str, Any], read: Callable[[Path], Source]) -> Dataset:
    out = out.expanduser().resolve()
    if out.is_file():
        raise UserError(f"{out} is a file. Give a folder as --out.")
    with exclusive(out):
        if (out / MANIFEST).exists():
            shutil.rmtree(out / _SCRATCH, ignore_errors=True)
            dataset = Dataset(out)
            if dataset.manifest["stamp"] != origin["stamp"]:
                raise UserError(f"{out} already holds another dataset, {dataset.name}. Choose another --out.")
            for line in dataset.manifest.get("understood", ()):
                note(line)
            return dataset
        existed, scratch = out.exists(), out / _SCRATCH
        if scratch.exists():
            _clear(out)
        if existed and any(not entry.name.startswith(".") for entry in out.iterdir()):
            raise UserError(f"{out} is not empty. Choose a new folder as --out.")
        scratch.mkdir(parents=True)
        try:
            independent = origin["synthetic"] or origin["group"] == NONE
            write_dataset(read(scratch), out, origin, by_content=not independent)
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


def _stamp(source: Folder) -> str:
    """Changes whenever the source does."""
    if source.remote:
        parent, _, name = source.location.rpartition("/")
        if source.location.count("/") > 2 and (found := Folder.at(parent).objects.stat(name)):
            return digest(*found)
        if source.names():
            raise UserError(f"{source} is neither a file nor a prepared dataset. Prepare the folder on disk first.")
    if source.remote or not Path(source.location).exists():
        raise UserError(f"{source} does not exist. Give a source file or a prepared folder.")
    return stamp(source_files(Path(source.location)))
