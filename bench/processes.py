"""A search as a process that can be watched and killed. The fault tests use it too."""

import contextlib
import os
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Mapping, Sequence

import psutil

_TAG = "AMC_PROCESS_TAG"


class Launched:
    """A module run as a program. It knows its descendants, orphans included, by a tag in their environment."""

    def __init__(
        self, module: str, *arguments: object, env: Mapping[str, str] | None = None, prefix: Sequence[str] = ()
    ) -> None:
        self._tag, self._strangers = uuid.uuid4().hex, set(psutil.process_iter())
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [*prefix, sys.executable, "-m", module, *map(str, arguments)],
            # Ray's process titles would overwrite the environment that other processes can read.
            env={**(env or os.environ), _TAG: self._tag, "SPT_NOENV": "1"},
            stdout=self._log,
            stderr=self._log,
            start_new_session=True,
        )
        self._seen: set[psutil.Process] = set()

    def __enter__(self) -> Launched:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill_all()
        self._log.close()

    @property
    def output(self) -> str:
        self._log.seek(0)
        return self._log.read()

    def family(self, title: str = "") -> list[psutil.Process]:
        """Its living processes whose command line starts with `title`."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process in self._strangers:
                    continue
                if process in self._seen or process.parent() in self._seen or process.environ().get(_TAG) == self._tag:
                    self._seen.add(process)
                    if process.status() != psutil.STATUS_ZOMBIE and " ".join(process.cmdline()).startswith(title):
                        found.append(process)
        return found

    def stopped(self) -> list[psutil.Process]:
        found = []
        for process in self.family():
            with contextlib.suppress(psutil.Error):
                found += [process] * (process.status() == psutil.STATUS_STOPPED)
        return found

    def left_running(self, killed: bool) -> list[psutil.Process]:
        """Once it has ended. After a `kill -9` only those that train count: Ray's idle ones take a minute to go."""
        if not killed:
            return self.family()
        return list({*self.family("ray::Worker"), *self.family("ray::Trial")} - set(self.stopped()))

    def kill_all(self) -> None:
        while family := self.family():
            for process in family:
                with contextlib.suppress(psutil.Error):
                    process.kill()
        self.process.wait()
