"""One reader for each format. A file is recognised by its content, whatever its name."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from amc.data.formats.archives import unpack
from amc.data.formats.arrays import read_arrays
from amc.data.formats.captures import cut, labelled_segments, labels_from_folders
from amc.data.formats.containers import open_hdf5, open_matlab, open_npy_files
from amc.data.formats.finder import ARCHIVE, DATA, META, open_captures, source_files
from amc.data.formats.hisarmod import read_hisarmod
from amc.data.formats.parquet import open_parquet
from amc.data.formats.pickles import read_pickle
from amc.data.formats.raw import EXTENSIONS, may_hold_samples
from amc.data.formats.signatures import diagnose, recognise
from amc.data.options import DEFAULT_READING, Reading
from amc.data.source import Source
from amc.errors import UserError

_READERS: dict[str | None, Callable[[Path, Path, Reading], Source]] = {
    "pickle": lambda path, scratch, _: read_pickle(path, scratch),
    "hdf5": lambda path, _, reading: read_arrays(open_hdf5(path), reading),
    "matlab": lambda path, scratch, reading: read_arrays(open_matlab(path, scratch), reading),
    "parquet": lambda path, scratch, reading: read_arrays(open_parquet(path, scratch), reading),
    "archive": lambda path, scratch, reading: _read_folder(unpack(path, scratch / "unpacked"), scratch, reading, True),
}
"""By the name that `recognise` gives. Each takes the file, a folder for files of its own, and the options."""


def read_source(path: Path, scratch: Path, reading: Reading = DEFAULT_READING) -> Source:
    """Open the file or folder at `path`. Its parts may load from files that the reader leaves in `scratch`."""
    if path.is_dir():
        return _read_folder(path, scratch, reading)
    if path.suffix in (META, DATA):
        return _read_captures([path.with_suffix(META)], path.parent, scratch, reading)
    if reader := _READERS.get(recognise(path)):
        return reader(path, scratch, reading)
    raise UserError(diagnose(path))


def _read_captures(files: list[Path], folder: Path, scratch: Path, reading: Reading) -> Source:
    found = list(open_captures(files, folder, reading.sample_format, scratch / "sigmf"))
    labels = labels_from_folders([each.name for each in found])
    return cut([part for each in found for part in labelled_segments(each, labels.get(each.name))], reading)


def _read_folder(folder: Path, scratch: Path, reading: Reading, nested: bool = False) -> Source:
    files = source_files(folder)
    if reading.member:
        files = [file for file in files if file.as_posix().endswith(f"/{reading.member}")]
    if sigmf := [file for file in files if file.suffix in (META, ARCHIVE)]:
        if len({file.suffix for file in sigmf}) > 1:
            raise UserError("It holds SigMF recordings both packed and unpacked. Keep one form in the folder.")
        return _read_captures(sigmf, folder, scratch, reading)
    if tables := [file for file in files if file.name.lower() in ("train_data.csv", "test_data.csv")]:
        return read_hisarmod(tables)
    if reading.sample_format or any(file.suffix.lower() in EXTENSIONS for file in files):
        return _read_captures(list(filter(may_hold_samples, files)), folder, scratch, reading)
    kinds = {file: recognise(file) for file in files}
    found = [file for file, kind in kinds.items() if kind in _READERS and not (kind == "archive" and nested)]
    arrays = [file for file, kind in kinds.items() if kind == "npy"]
    if arrays and not found:
        return read_arrays(open_npy_files(arrays), reading)
    if len(found) == 1:
        return read_source(
            found[0], scratch, reading if kinds[found[0]] != "archive" else replace(reading, member=None)
        )
    if found:
        names = ", ".join(str(file.relative_to(folder)) for file in found[:8])
        raise UserError(f"It holds several datasets: {names}. Choose one with --member.")
    if reading.member:
        raise UserError(f"It holds no dataset named {reading.member}.")
    raise UserError("It holds no dataset. Unpack any archive within it; for raw captures, give --sample-format.")
