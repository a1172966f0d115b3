"""A folder, on disk or in an object store, whose files appear whole or not at all."""

import errno
import json
import os
import re
import socket
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow.fs

from amc.errors import StorageError, UserError

if TYPE_CHECKING:
    from amc.s3 import Prefix

FORMAT_VERSION = 1
"""Of checkpoints and exported models."""
_JSON_VERSION = 2
"""Of datasets, runs and stored models, whose JSON files carry it. Version 1 opens as it is."""

_PARTIAL = ".partial"
_DISK = pyarrow.fs.LocalFileSystem()


@dataclass(frozen=True)
class Folder:
    location: str
    """An absolute path or an `s3://` URI."""
    endpoint: str | None = None
    region: str | None = None
    """These two travel with the folder to other nodes. Keys never do: each node has its own."""
    patient: bool | None = field(default=None, repr=False, compare=False)
    """Whether to wait out an outage of S3. By default, only once it has answered this process."""

    @classmethod
    def at(cls, location: str | os.PathLike[str]) -> Folder:
        text = os.fspath(location)
        if text.startswith("s3://"):
            env = os.environ.get
            endpoint = env("AWS_ENDPOINT_URL_S3") or env("AWS_ENDPOINT_URL")
            return cls(text.rstrip("/"), endpoint, env("AWS_REGION") or env("AWS_DEFAULT_REGION"))
        if "://" in text:
            raise UserError(f"{text} cannot be used. Give a path on disk or an s3:// URI.")
        return cls(str(Path(text).expanduser().resolve()))

    def __truediv__(self, name: str) -> Folder:
        return replace(self, location=f"{self.location}/{name}")

    def __str__(self) -> str:
        return self.location

    @property
    def remote(self) -> bool:
        return self.location.startswith("s3://")

    @property
    def objects(self) -> Prefix:
        from amc.s3 import Prefix  # A run on disk need not load boto3.

        return Prefix(self.location, self.endpoint, self.region, self.patient)

    def reached(self) -> Folder:
        """For a process that may start during an outage: another has reached the folder, so its address is right."""
        return replace(self, patient=True)

    def path(self, name: str) -> str:
        return f"{self.location}/{name}"

    def names(self) -> list[str]:
        """The folder's entries; none if it does not exist."""
        if self.remote:
            return self.objects.names()
        selector = pyarrow.fs.FileSelector(self.location, allow_not_found=True)
        return sorted(entry.base_name for entry in _DISK.get_file_info(selector))

    def has(self, name: str) -> bool:
        return bool(self.objects.stat(name) if self.remote else _DISK.get_file_info(self.path(name)).is_file)

    def require(self, name: str) -> None:
        """Raise unless this machine sees a file that is known to be there."""
        try:
            if self.has(name):
                return
            cause = "It must be a folder that all nodes share, or an s3:// URI"
        except (OSError, StorageError) as error:
            cause = str(error).rstrip(".")
        raise UserError(f"{self} cannot be reached from {socket.gethostname()}. {cause}.")

    def check_writable(self) -> None:
        name = f".{uuid.uuid4().hex}{_PARTIAL}"
        self.write(name, b"")
        self.delete(name)

    def read(self, name: str) -> bytes:
        return self.objects.read(name)[0] if self.remote else Path(self.path(name)).read_bytes()

    def write(self, name: str, content: bytes) -> None:
        if self.remote:
            self.objects.write(name, content)
            return
        with self.writing(name), replacing(Path(self.path(name))) as partial:
            partial.write_bytes(content)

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

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            if self.remote:
                self.objects.delete(name)
            else:
                Path(self.path(name)).unlink()

    def sweep(self) -> None:
        """Delete what killed writers left behind."""
        for name in self.names():
            if name.startswith(".") and name.endswith(_PARTIAL):
                self.delete(name)

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        text = json.dumps({"format_version": _JSON_VERSION, **content}, indent=2, allow_nan=False)
        self.write(name, f"{text}\n".encode())

    def read_json(self, name: str) -> dict[str, Any]:
        try:
            content = json.loads(self.read(name))
            version = int(content.pop("format_version"))
        except ValueError, KeyError, TypeError, AttributeError:
            raise UserError(f"{self / name} is damaged, or was not written by amc-search.") from None
        if version > _JSON_VERSION:
            raise UserError(f"{self / name} has format version {version}. Upgrade amc-search to open it.")
        return dict(content)


def file_name(text: str) -> str:
    """One part of a path, from names that may hold any character."""
    return re.sub(r"[^\w.-]+", "_", text)


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path to write, which becomes `target` if all goes well."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}{_PARTIAL}")
    try:
        yield partial
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
