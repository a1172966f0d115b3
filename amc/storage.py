"""A folder, on disk or in an object store, whose files appear whole or not at all."""

import errno
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow.fs

from amc.errors import StorageError, UserError

FORMAT_VERSION = 1
"""Version of every stored format: datasets, runs and models."""

_PARTIAL = ".partial"


@dataclass(frozen=True)
class Folder:
    location: str
    """An absolute path or an `s3://` URI."""

    @classmethod
    def at(cls, location: str | os.PathLike[str]) -> "Folder":
        text = os.fspath(location)
        if text.startswith("s3://"):
            return cls(text.rstrip("/"))
        if "://" in text:
            raise UserError(f"{text} cannot be used. Give a path on disk or an s3:// URI.")
        return cls(str(Path(text).expanduser().resolve()))

    def __truediv__(self, name: str) -> "Folder":
        return Folder(f"{self.location}/{name}")

    def __str__(self) -> str:
        return self.location

    @property
    def remote(self) -> bool:
        return self.location.startswith("s3://")

    @cached_property
    def filesystem(self) -> pyarrow.fs.FileSystem:
        if not self.remote:
            return pyarrow.fs.LocalFileSystem()
        return pyarrow.fs.S3FileSystem(
            region=os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"),
            endpoint_override=os.environ.get("AWS_ENDPOINT_URL"),
        )

    def path(self, name: str = "") -> str:
        """Where `filesystem` finds the file `name`, or the folder itself."""
        root = self.location.removeprefix("s3://")
        return f"{root}/{name}" if name else root

    def names(self) -> list[str]:
        """The folder's entries; none if it does not exist."""
        selector = pyarrow.fs.FileSelector(self.path(), allow_not_found=True)
        return sorted(entry.base_name for entry in self.filesystem.get_file_info(selector))

    def has(self, name: str) -> bool:
        return bool(self.filesystem.get_file_info(self.path(name)).is_file)

    def read(self, name: str) -> bytes:
        with self.filesystem.open_input_stream(self.path(name), compression=None) as stream:
            return bytes(stream.read())

    def write(self, name: str, content: bytes) -> None:
        with self.writing(name):
            self._replace(name, content)

    @contextmanager
    def writing(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            fix = "The disk is full. Make room" if full else "Put that right"
            raise StorageError(
                f"Cannot write {self / name}: {error.strerror or error}. {fix}, then run the same command again."
            ) from None

    def _replace(self, name: str, content: bytes) -> None:
        if self.remote:  # An object is visible only once its upload is complete.
            with self.filesystem.open_output_stream(self.path(name), compression=None) as stream:
                stream.write(content)
            return
        target = Path(self.path(name))
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}{_PARTIAL}")
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    def delete(self, name: str) -> None:
        if self.has(name):
            self.filesystem.delete_file(self.path(name))

    def sweep(self) -> None:
        """Delete what killed writers left behind."""
        for name in self.names():
            if name.startswith(".") and name.endswith(_PARTIAL):
                self.delete(name)

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        text = json.dumps({"format_version": FORMAT_VERSION, **content}, indent=2, allow_nan=False)
        self.write(name, f"{text}\n".encode())

    def read_json(self, name: str) -> dict[str, Any]:
        try:
            content = json.loads(self.read(name))
            version = int(content.pop("format_version"))
        except (ValueError, KeyError, TypeError, AttributeError):
            raise UserError(f"{self / name} is damaged, or was not written by amc-search.") from None
        if version > FORMAT_VERSION:
            raise UserError(f"{self / name} has format version {version}. Upgrade amc-search to open it.")
        return dict(content)
