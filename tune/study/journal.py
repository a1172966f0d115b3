"""Optuna's journal, in a file that survives being cut off at any byte."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from optuna.storages.journal import BaseJournalBackend

from amc.errors import UserError
from amc.storage import Folder

JOURNAL = "study.journal"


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
        try:
            self._logs = [json.loads(line) for line in self._content.splitlines()]
        except ValueError:
            raise UserError(f"{folder / JOURNAL} is damaged. Restore it, or choose another --out.") from None

    def read_logs(self, log_number_from: int) -> Iterable[dict[str, Any]]:
        # The one reader never goes back, so what it has read need not be kept.
        del self._logs[: log_number_from - self._forgotten]
        self._forgotten = log_number_from
        return list(self._logs)

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        for log in logs:
            line = json.dumps(log, separators=(",", ":"))
            self._content += f"{line}\n".encode()
            self._logs.append(json.loads(line))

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
