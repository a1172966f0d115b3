"""Looking after the processes and files of a Ray that this process starts."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from amc.errors import UserError
from amc.system.cache import unfit
from amc.system.console import note

_LONGEST_PATH = 32
"""Ray adds some 70 bytes for its sockets, whose paths can have 103."""
_ROOM = 32 * 2**20
_LOOK_SECONDS, _STOPPED_LOOKS = 1.0, 3


def temporary_folder() -> str:
    """The user's, if Ray can work in it, and else the system's."""
    chosen = [os.environ[name] for name in ("RAY_TMPDIR", "TMPDIR") if os.environ.get(name)]
    problems = []
    for folder in dict.fromkeys(map(os.path.abspath, [*chosen, "/tmp", "/var/tmp"])):
        if len(os.fsencode(folder)) > _LONGEST_PATH:
            problems.append(f"{folder} is too long a path for a socket")
        elif problem := unfit(Path(folder) / "ray", _ROOM):
            problems.append(problem)
        else:
            return folder
    raise UserError(f"Ray has no folder for its temporary files: {'; '.join(problems)}. Set TMPDIR to another.")


def family(ids: list[int]) -> list[psutil.Process]:
    """Those processes, and their descendants."""
    found = []
    for each in ids:
        with suppress(psutil.Error):
            found += [process := psutil.Process(each), *process.children(recursive=True)]
    return found


def children() -> set[int]:
    return {child.pid for child in psutil.Process().children()}


def kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


@contextmanager
def kept_running(ids: Callable[[], list[int]]) -> Iterator[None]:
    """Within it, any of the `family` of `ids()` that stays stopped while this process runs is continued.

    Ray cannot replace its own services, and hands work to a stopped process as to any other.
    """
    closed = threading.Event()

    def keep() -> None:
        looks: dict[psutil.Process, int] = {}
        while not closed.wait(_LOOK_SECONDS):
            before, looks = looks, {}
            for process in family(ids()):
                with suppress(psutil.Error):
                    if process.status() == psutil.STATUS_STOPPED:
                        looks[process] = before.get(process, 0) + 1
                    if looks.get(process) == _STOPPED_LOOKS:
                        process.resume()
                        del looks[process]
                        note(f"Ray's process {process.pid} was stopped, and has been continued.")

    threading.Thread(target=keep, daemon=True).start()
    try:
        yield
    finally:
        closed.set()
