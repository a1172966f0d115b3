"""Optuna's journal, in a file that survives being cut off at any byte."""

import json
import os
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from optuna.storages.journal import BaseJournalBackend

from amc.errors import DamagedError
from amc.storage import Folder

JOURNAL = "study.journal"
_SUM = "crc32"
"""The last key of a line, which Optuna ignores: the checksum of the whole file up to that key."""


class Journal(BaseJournalBackend):
    """Writes the format of Optuna's `JournalFileBackend`, for one writer, and only on `commit`.

    That backend would leave its lock file behind when killed, and append to a half-written line.
    """

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        content = folder.read(JOURNAL) if folder.has(JOURNAL) else b""
        self._content = bytearray(content[: content.rfind(b"\n") + 1])
        self._committed = len(self._content)
        self._forgotten = 0
        self._logs: list[dict[str, Any]] = []
        self._sum = whole = 0
        for line in self._content.splitlines(keepends=True):
            try:
                self._logs.append(self._verified(line))
            except ValueError, AttributeError:
                raise DamagedError(
                    f"{folder / JOURNAL} is damaged in line {len(self._logs) + 1}. Restore it, or cut it to its first "
                    f"{whole} bytes to continue from there."
                ) from None
            whole += len(line)

    def read_logs(self, log_number_from: int) -> Iterable[dict[str, Any]]:
        # The one reader never goes back, so what it has read need not be kept.
        del self._logs[: log_number_from - self._forgotten]
        self._forgotten = log_number_from
        return list(self._logs)

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        for log in logs:
            start = json.dumps(log, separators=(",", ":")).removesuffix("}").encode()
            self._content += (line := start + _ending(zlib.crc32(start, self._sum)))
            self._logs.append(self._verified(line))

    def commit(self) -> None:
        if self._committed == len(self._content):
            return
        if self._folder.remote or not self._committed:  # Objects cannot be appended to.
            self._folder.write(JOURNAL, bytes(self._content))
        else:
            with self._folder.writing(JOURNAL), Path(self._folder.path(JOURNAL)).open("r+b") as file:
                file.truncate(self._committed)
                file.seek(self._committed)
                file.write(self._content[self._committed :])
                file.flush()
                os.fsync(file.fileno())
        self._committed = len(self._content)

    def _verified(self, line: bytes | bytearray) -> dict[str, Any]:
        """The log in the file's next line. Those that the first release or Optuna itself wrote have no checksum."""
        log = json.loads(line)
        stored = log.pop(_SUM, None)
        if stored is not None and stored != zlib.crc32(line.removesuffix(_ending(stored)), self._sum):
            raise ValueError("its checksum differs")
        self._sum = zlib.crc32(line, self._sum)
        return dict(log)


def _ending(checksum: int) -> bytes:
    return f',"{_SUM}":{checksum}}}\n'.encode()
