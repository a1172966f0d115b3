"""Tar and zip archives, and single compressed files."""

import bz2
import gzip
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any

from amc.data.formats.account import progress_if_large
from amc.data.formats.signatures import damage, head
from amc.errors import UserError
from amc.system.cache import require_space

MAX_EXPANSION = 1_000
"""Of the archive's size. Samples of radio signals compress about fivefold at best."""
MAX_ENTRIES = 100_000
_ALWAYS_ALLOWED = 2**26
_ERRORS = tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, OSError
_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {b"\x1f": gzip.open, b"B": bz2.open, b"\xfd": lzma.open}
_TOO_LARGE = (
    f"It expands to over {MAX_EXPANSION:,} times its size or {MAX_ENTRIES:,} files. "
    "If you trust it, unpack it yourself."
)


def allowed_size(path: Path) -> int:
    """The most bytes that a compressed file may expand to."""
    return max(MAX_EXPANSION * path.stat().st_size, _ALWAYS_ALLOWED)


def holds_tar(compressed: Path) -> bool:
    with damage("archive", *_ERRORS), _decompressed(compressed) as file:
        return bool(file.read(512)[257:262] == b"ustar")


def zip_names(archive: Path) -> list[str]:
    with damage("archive", *_ERRORS), zipfile.ZipFile(archive) as zipped:
        return zipped.namelist()


def decompress(compressed: Path, target: Path) -> Path:
    """Write the content of a gzip, bzip2 or xz file to the file `target`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with damage("compressed file", *_ERRORS), _decompressed(compressed) as file, target.open("wb") as copy:
        while chunk := file.read(2**22):
            require_space(target.parent, len(chunk))
            if copy.tell() + len(chunk) > allowed_size(compressed):
                raise UserError(_TOO_LARGE)
            copy.write(chunk)
    return target


def unpack(archive: Path, target: Path) -> Path:
    """Copy the archive's regular files into the folder `target`. Links and devices are passed over."""
    allowance = allowed_size(archive)
    target.mkdir(parents=True, exist_ok=True)
    with (
        archive.open("rb") as file,
        progress_if_large(f"Unpacking {archive.name}", archive) as advance,
        damage("archive", *_ERRORS),
    ):
        try:
            for number, (name, length, member) in enumerate(_members(file)):
                inside = PurePosixPath(name.replace("\\", "/"))
                if inside.is_absolute() or ".." in inside.parts:
                    raise UserError(f"Its entry {name!r} points outside the archive, so it is not trusted.")
                allowance -= length
                if allowance < 0 or number >= MAX_ENTRIES:
                    raise UserError(_TOO_LARGE)
                require_space(target, length)
                (target / inside).parent.mkdir(parents=True, exist_ok=True)
                with (target / inside).open("wb") as copy:
                    while chunk := member.read(2**22):
                        copy.write(chunk)
                        advance(file.tell())
        except NotImplementedError as error:
            raise UserError(f"The archive cannot be read ({error}). Unpack it yourself.") from None
    return target


def _members(file: IO[bytes]) -> Iterator[tuple[str, int, IO[bytes]]]:
    """The name, size and content of each regular file."""
    if file.read(2) == b"PK":
        with zipfile.ZipFile(file) as zipped:
            for entry in zipped.infolist():
                if entry.flag_bits & 1:
                    raise UserError("The archive is encrypted. Unpack it yourself.")
                if not entry.is_dir():
                    with zipped.open(entry) as member:
                        yield entry.filename, entry.file_size, member
        return
    file.seek(0)
    with tarfile.open(fileobj=file) as tar:
        for item in tar:
            if item.isfile() and (content := tar.extractfile(item)):
                yield item.name, item.size, content


def _decompressed(path: Path) -> Any:
    return _DECOMPRESSORS[head(path)[:1]](path)
