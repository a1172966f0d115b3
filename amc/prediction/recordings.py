"""Finding the recordings in a file, an archive or a folder."""

from collections.abc import Iterator
from pathlib import Path

from amc.data.formats.archives import unpack
from amc.data.formats.captures import Recording
from amc.data.formats.raw import EXTENSIONS, may_hold_samples, open_raw
from amc.data.formats.sigmf import open_sigmf, sigmf_files
from amc.errors import UserError

_META, _DATA, _ARCHIVE = ".sigmf-meta", ".sigmf-data", ".sigmf"


def find_recordings(path: Path, sample_format: str | None, scratch: Path) -> list[Recording]:
    """In the order of their names. Archives are unpacked into `scratch`."""
    meta = path.with_suffix(_META) if path.suffix == _DATA else Path(f"{path}{_META}")
    if (path.suffix == _DATA and not sample_format) or not path.exists():
        if not meta.is_file():
            missing = f"{meta}, which describes {path.name}," if path.exists() else path
            raise UserError(f"{missing} does not exist.")
        path = meta
    if path.is_dir():
        found = list(_within(path, "", sample_format, scratch))
    else:
        found = list(_in_file(path, path.name, sample_format, scratch))
    if not found:
        raise UserError(f"{path} holds no SigMF recording, and no capture ending in {', '.join(EXTENSIONS)}.")
    return found


def _within(folder: Path, prefix: str, sample_format: str | None, scratch: Path) -> Iterator[Recording]:
    names = {file: file.relative_to(folder) for file in sorted(folder.rglob("*")) if file.is_file()}
    files = [file for file, name in names.items() if not any(part.startswith(".") for part in name.parts)]
    described = {sigmf_files(file)[1] for file in files if file.suffix == _META}
    for file in files:
        if file not in described and may_hold_samples(file):
            yield from _in_file(file, f"{prefix}{names[file]}", sample_format, scratch)


def _in_file(file: Path, name: str, sample_format: str | None, scratch: Path) -> Iterator[Recording]:
    if file.suffix == _META:
        yield open_sigmf(file, name)
    elif file.suffix != _ARCHIVE:
        yield open_raw(file, name, sample_format)
    elif scratch not in file.parents:
        yield from _within(unpack(file, scratch / name), f"{name}/", sample_format, scratch)
