"""Tar and zip archives that hold one dataset beside its licence and notes."""

import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from amc.console import progress
from amc.data.disk import require_space
from amc.data.formats.signatures import HEAD_BYTES, recognise
from amc.errors import UserError

MAX_EXPANSION = 1_000
"""Of the archive's size. Samples of radio signals compress about fivefold at best."""
_ALWAYS_ALLOWED = 2**26


def unpack(archive: Path, scratch: Path) -> Path:
    """Copy the one data file out of `archive`. Names in the archive never become paths on disk."""
    target, found, size = scratch / "unpacked", None, archive.stat().st_size
    allowance = max(MAX_EXPANSION * size, _ALWAYS_ALLOWED)
    with archive.open("rb") as file, progress(f"Unpacking {archive.name}", size) as advance:
        try:
            for name, length, member in _members(file):
                if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
                    raise UserError(f"Its entry {name!r} points outside the archive, so it is not trusted.")
                allowance -= length
                if allowance < 0:
                    raise UserError(f"It expands to over {MAX_EXPANSION:,} times its size. Unpack it yourself.")
                head = member.read(HEAD_BYTES)
                if recognise(head) in (None, "archive"):
                    continue
                if found:
                    raise UserError(f"It holds both {found} and {name}. Unpack it and give the one you want.")
                found = name
                require_space(scratch, length)
                with target.open("wb") as copy:
                    copy.write(head)
                    while chunk := member.read(2**22):
                        copy.write(chunk)
                        advance(file.tell())
        except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, OSError) as error:
            if getattr(error, "errno", None):  # the disk's fault, not the archive's
                raise
            raise UserError(f"The archive is truncated or damaged ({error}). Download it again.") from None
    if not found:
        raise UserError("The archive holds no dataset. If it holds another archive, unpack it first.")
    return target


def _members(file: IO[bytes]) -> Iterator[tuple[str, int, IO[bytes]]]:
    """The name, size and content of each regular file."""
    if file.read(2) == b"PK":
        with zipfile.ZipFile(file) as zipped:
            for entry in zipped.infolist():
                if entry.flag_bits & 1:
                    raise UserError("The archive is encrypted. Unpack it yourself.")
                with zipped.open(entry) as member:
                    yield entry.filename, entry.file_size, member
        return
    file.seek(0)
    with tarfile.open(fileobj=file) as tar:
        for item in tar:
            if item.isfile() and (content := tar.extractfile(item)):
                yield item.name, item.size, content
