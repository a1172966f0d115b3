"""One writer for a folder in an object store, which has no locks.

The writer rewrites a small object every few seconds. A newcomer that finds one watches it: if it changes, the
writer lives; if not, the writer has died and the folder is free.
"""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from amc.errors import StorageError, UserError
from amc.storage import Folder

BEAT_SECONDS = 2.0
_MISSED_BEATS = 6
_LEASE = ".lease"


@contextmanager
def lease(folder: Folder, taken: UserError) -> Iterator[Callable[[], None]]:
    """Raises `taken` if the folder has a writer. Yields a function that raises it if another took over."""
    owner = uuid.uuid4().hex.encode()
    released, lost = threading.Event(), threading.Event()

    def read() -> bytes:
        return folder.read(_LEASE) if folder.has(_LEASE) else b""

    def renew() -> None:
        folder.write(_LEASE, b"%b %d" % (owner, time.time_ns()))

    def keep() -> None:
        while not released.wait(BEAT_SECONDS):
            with suppress(OSError, StorageError):  # The run's own writes report an outage.
                if not read().startswith(owner):
                    lost.set()
                    return
                renew()

    def check() -> None:
        if lost.is_set():
            raise StorageError(str(taken))

    if found := read():
        for _ in range(_MISSED_BEATS):
            time.sleep(BEAT_SECONDS)
            if read() not in (found, b""):
                raise taken
    renew()
    time.sleep(BEAT_SECONDS / 2)  # Of two that start together, the later write wins and the other sees it.
    if not read().startswith(owner):
        raise taken
    keeper = threading.Thread(target=keep, daemon=True)
    keeper.start()
    try:
        yield check
    finally:
        released.set()
        keeper.join()
        if not lost.is_set():
            with suppress(OSError):
                folder.delete(_LEASE)
