"""Ctrl-C, and its equivalents from other programs."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

interrupted = threading.Event()
"""Set from a signal until the outermost `on_interrupt` ends, so that a wait in any thread can be cut short."""
_depth = 0


@contextmanager
def on_interrupt(action: Callable[[], None]) -> Iterator[None]:
    """Within it, SIGINT and SIGTERM call `action` in place of their handlers."""
    global _depth
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def handle(*_: object) -> None:
        interrupted.set()
        action()

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    _depth += 1
    try:
        yield
    finally:
        _depth -= 1
        for number, handler in before.items():
            signal.signal(number, handler)
        if not _depth:
            interrupted.clear()


def interrupt() -> None:
    raise KeyboardInterrupt
