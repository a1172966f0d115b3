"""One reader for each format. A file is recognised by its content, whatever its name."""

import glob
from dataclasses import replace
from pathlib import Path

from amc.data.formats.archives import unpack
from amc.data.formats.arrays import read_arrays
from amc.data.formats.containers import open_hdf5, open_matlab, open_npy_files
from amc.data.formats.hisarmod import read_hisarmod
from amc.data.formats.parquet import open_parquet
from amc.data.formats.pickles import read_pickle
from amc.data.formats.raw import EXTENSIONS, read_raw
from amc.data.formats.sigmf import read_sigmf, sigmf_files
from amc.data.formats.signatures import diagnose, recognise
from amc.data.options import DEFAULT_READING, Reading
from amc.data.source import Source
from amc.errors import UserError

_DATA = ("pickle", "hdf5", "matlab", "parquet")


def read_source(path: Path, scratch: Path, reading: Reading = DEFAULT_READING) -> Source:
    """Open the file or folder at `path`. Its parts may load from files that the reader leaves in `scratch`."""
    if path.is_dir():
        return _read_folder(path, scratch, reading)
    if path.suffix in (".sigmf-meta", ".sigmf-data"):
        return read_sigmf([path.with_suffix(".sigmf-meta")], path.parent, reading)
    match recognise(path):
        case "pickle":
            return read_pickle(path, scratch)
        case "hdf5":
            return read_arrays(open_hdf5(path), reading)
        case "matlab":
            return read_arrays(open_matlab(path, scratch), reading)
        case "parquet":
            return read_arrays(open_parquet(path, scratch), reading)
        case "archive":
            return _read_folder(unpack(path, scratch / "unpacked"), scratch, reading, nested=True)
    raise UserError(diagnose(path))


def source_files(path: Path) -> list[Path]:
    """Every file that reading `path` may depend on."""
    if path.is_dir():
        # Unlike `Path.rglob`, it follows links to folders, and passes over hidden files.
        found = (path / name for name in glob.iglob("**", root_dir=path, recursive=True))  # noqa: PTH207
        return sorted(file for file in found if file.is_file())
    if path.suffix in (".sigmf-meta", ".sigmf-data"):
        return sigmf_files(path.with_suffix(".sigmf-meta"))
    return [path]


def _read_folder(folder: Path, scratch: Path, reading: Reading, *, nested: bool = False) -> Source:
    files = source_files(folder)
    if reading.member:
        files = [file for file in files if file.as_posix().endswith(f"/{reading.member}")]
    if metas := [file for file in files if file.suffix == ".sigmf-meta"]:
        if any(file.suffix == ".sigmf" for file in files):
            raise UserError("It holds SigMF recordings both packed and unpacked. Keep one form in the folder.")
        return read_sigmf(metas, folder, reading)
    if packed := [file for file in files if file.suffix == ".sigmf"]:
        unpacked = scratch / "sigmf"
        for file in packed:
            unpack(file, unpacked / file.relative_to(folder))
        return read_sigmf([f for f in source_files(unpacked) if f.suffix == ".sigmf-meta"], unpacked, reading)
    if tables := [file for file in files if file.name.lower() in ("train_data.csv", "test_data.csv")]:
        return read_hisarmod(tables)
    if reading.sample_format or any(file.suffix.lower() in EXTENSIONS for file in files):
        return read_raw(files, folder, reading)
    kinds = {file: recognise(file) for file in files}
    found = [file for file, kind in kinds.items() if kind in _DATA or (kind == "archive" and not nested)]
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
