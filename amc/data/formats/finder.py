"""Finding the recordings in a file, an archive or a folder."""

import glob
from collections.abc import Iterator
from pathlib import Path

from amc.data.formats.archives import unpack
from amc.data.formats.captures import Recording
from amc.data.formats.raw import EXTENSIONS, may_hold_samples, open_raw
from amc.data.formats.sigmf import open_sigmf, sigmf_files
from amc.errors import UserError

META, DATA, ARCHIVE = ".sigmf-meta", ".sigmf-data", ".sigmf"


def find_recordings(path: Path, sample_format: str | None, scratch: Path) -> list[Recording]:
    """In the order of their names. Archives are unpacked into `scratch`."""
    meta = path.with_suffix(META) if path.suffix == DATA else Path(f"{path}{META}")
    if (path.suffix == DATA and not sample_format) or not path.exists():
        if not meta.is_file():
            missing = f"{meta}, which describes {path.name}," if path.exists() else path
            raise UserError(f"{missing} does not exist.")
        path = meta
    files = list(filter(may_hold_samples, source_files(path))) if path.is_dir() else [path]
    found = list(open_captures(files, path if path.is_dir() else path.parent, sample_format, scratch))
    if not found:
        raise UserError(f"{path} holds no SigMF recording, and no capture ending in {', '.join(EXTENSIONS)}.")
    return found


def source_files(path: Path) -> list[Path]:
    """Every file that reading `path` may depend on."""
    if path.is_dir():
        # Unlike `Path.rglob`, it follows links to folders, and passes over hidden files.
        found = (path / name for name in glob.iglob("**", root_dir=path, recursive=True))  # noqa: PTH207
        return sorted(file for file in found if file.is_file())
    return sigmf_files(path.with_suffix(META)) if path.suffix in (META, DATA) else [path]


def open_captures(files: list[Path], folder: Path, sample_format: str | None, scratch: Path) -> Iterator[Recording]:
    """Those among `files`, each named by its path within `folder`. Archives are unpacked into `scratch`."""
    described = {sigmf_files(file)[1] for file in files if file.suffix == META}
    for file in files:
        name = str(file.relative_to(folder))
        if file.suffix == META:
            yield open_sigmf(file, name)
        elif file.suffix != ARCHIVE:
            if file not in described:
                yield open_raw(file, name, sample_format)
        else:
            inside = source_files(unpack(file, scratch / name))
            yield from open_captures([each for each in inside if each.suffix == META], scratch, None, scratch)
