"""The files of a source: those in its folders and archives, each with its kind."""

import glob
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from amc.data.formats.archives import decompress, holds_tar, unpack, zip_names
from amc.data.formats.captures.raw import EXTENSIONS
from amc.data.formats.captures.sigmf import COLLECTION, DATA, META, collection_files, sigmf_files
from amc.data.formats.signatures import recognise

_SIGMF_ARCHIVE = re.compile(r"(?i)\.sigmf(\.tar)?(\.(gz|xz|bz2|zip))?$")
_EXTENSION = re.compile(r"(?i)(\.sigmf|\.tar)?\.(?![\d.]+db)(sigmf-\w+|[a-z][a-z\d]{0,9})$")
_ARCHIVE = re.compile(r"(?i)\.(zip|tgz|tar(\.\w+)?)$")
_DOCUMENTS = (".xlsx", ".docx", ".pptx", ".ods", ".odt", ".whl", ".jar", ".keras")


@dataclass(frozen=True)
class File:
    name: str
    """Its path within the source."""
    path: Path
    kind: str | None
    """What `recognise` gives, except that a zip, tar or compressed file is npz, torch, sigmf or archive."""

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix.lower()


def source_files(path: Path) -> list[Path]:
    """Every file that reading `path` may depend on."""
    if path.is_dir():
        # Unlike `Path.rglob`, it follows links to folders, and passes over hidden files.
        found = (path / name for name in glob.iglob("**", root_dir=path, recursive=True))  # noqa: PTH207
        return sorted(file for file in found if file.is_file())
    if path.suffix == COLLECTION:
        return [path, *(file for meta in collection_files(path) for file in sigmf_files(meta))]
    return sigmf_files(path.with_suffix(META)) if path.suffix in (META, DATA) else [path]


def list_files(path: Path, scratch: Path, prefix: str = "") -> list[File]:
    """In the order of their names. Single compressed files are decompressed into `scratch`."""
    folder = path if path.is_dir() else path.parent
    found = (file for file in source_files(path) if file.is_file() and file.is_relative_to(folder))
    return [_identified(File(prefix + file.relative_to(folder).as_posix(), file, None), scratch) for file in found]


def contents(archive: File, scratch: Path, *, named: bool) -> list[File]:
    """If `named`, the archive counts as a folder in their names."""
    return list_files(unpack(archive.path, _new_folder(scratch)), scratch, f"{archive.name}/" * named)


def is_member(file: File, member: str) -> bool:
    """Whether `member` is the file's name, a folder of it, or a pattern for either."""
    name, member = f"/{file.name}/", f"/{member.strip('/')}/"
    return member in name or fnmatchcase(name, f"*{member}*")


def bare_names(path: Sequence[str]) -> tuple[str, ...]:
    """Without the extensions of the file, and of the archives that it lay in."""
    return *(_ARCHIVE.sub("", name) for name in path[:-1]), _EXTENSION.sub("", path[-1]) or path[-1]


def is_sigmf_archive(name: str) -> bool:
    return bool(_SIGMF_ARCHIVE.search(name))


def _identified(file: File, scratch: Path, compressed: bool = False) -> File:
    kind = recognise(file.path)
    if is_sigmf_archive(file.name):
        kind = "sigmf"
    elif file.suffix in _DOCUMENTS or (kind == "compressed" and compressed):
        kind = "other"
    elif kind == "compressed" and not holds_tar(file.path):
        name = re.sub(r"(?i)\.(gz|bz2|xz)$", "", file.name)
        plain = decompress(file.path, _new_folder(scratch) / PurePosixPath(name).name)
        return _identified(File(name, plain, None), scratch, compressed=True)
    elif kind == "zip":
        names = zip_names(file.path)
        is_torch = any(name.endswith("/data.pkl") for name in names) and any(n.endswith("/version") for n in names)
        is_npz = all(name.endswith(".npy") for name in names) and file.suffix != ".zip"
        kind = "torch" if is_torch else "npz" if is_npz else "archive"
    elif kind in ("tar", "compressed"):
        kind = "archive"
    elif kind == "pickle" and file.suffix in (*EXTENSIONS, DATA):  # Two bytes of samples can pass for a pickle's.
        kind = None
    return replace(file, kind=kind)


def _new_folder(scratch: Path) -> Path:
    return Path(tempfile.mkdtemp(dir=scratch))
