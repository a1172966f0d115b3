"""One writer for a folder in an object store, which has no locks.

The writer rewrites a small object every few seconds. A newcomer that finds one watches it: if it changes, the
writer lives; if not, the writer has died and the folder is free. Each write is on the condition that the object is
still as it was read, so of several that try at once, one succeeds.
"""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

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
    briefly = replace(folder, patient=False)  # The run's own requests wait out an outage, and report it.
    renewed_at = 0.0  # By the wall clock, which runs on while a laptop sleeps.

    def renew(through: Folder, abandoned: bytes | None = None) -> None:
        nonlocal renewed_at
        while not lost.is_set():
            asked = time.time()
            content, version = _read(through)
            if not (content.startswith(owner) or content == abandoned):
                lost.set()
            # A refused write may be our own, sent twice because its answer was lost. The next read tells.
            elif through.objects.swap(_LEASE, b"%b %d" % (owner, time.time_ns()), version):
                renewed_at = asked
                return

    def keep() -> None:
        while not (released.wait(BEAT_SECONDS) or lost.is_set()):
            with suppress(StorageError):
                renew(briefly)

    def fresh() -> bool:
        """Whether it is too soon for anyone to have taken over."""
        return not lost.is_set() and time.time() - renewed_at < (_MISSED_BEATS - 2) * BEAT_SECONDS

    def check() -> None:
        if not fresh():
            renew(folder)
        if lost.is_set():
            raise StorageError(str(taken))

    renew(folder, _watch(folder, taken))
    if lost.is_set():
        raise taken
    keeper = threading.Thread(target=keep, daemon=True)
    keeper.start()
    try:
        with folder.objects.guarded(check):  # A write that has waited out an outage may no longer be ours to make.
            yield check
    finally:
        released.set()
        keeper.join(BEAT_SECONDS)
        if fresh():
            with suppress(StorageError):
                briefly.delete(_LEASE)


def _watch(folder: Folder, taken: UserError) -> bytes:
    """What a dead writer left, or nothing if there is no writer."""
    found = _read(folder)[0]
    for _ in range(_MISSED_BEATS if found else 0):
        time.sleep(BEAT_SECONDS)
        if not (now := _read(folder)[0]):
            return now
        if now != found:
            raise taken
    return found


def _read(folder: Folder) -> tuple[bytes, str | None]:
    try:
        return folder.objects.read(_LEASE)
    except FileNotFoundError:
        return b"", None
