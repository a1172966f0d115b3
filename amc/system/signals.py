"""Ctrl-C, and its equivalents from other programs."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_interrupted = threading.Event()
_depth = 0


def interruption() -> threading.Event:
    """Set by a signal within the outermost `on_interrupt`, so that a wait in any thread can be cut short."""
    return _interrupted


@contextmanager
def on_interrupt(action: Callable[[], None]) -> Iterator[None]:
    """Within it, SIGINT and SIGTERM call `action` in place of their handlers."""
    global _depth, _interrupted
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def handle(*_: object) -> None:
        _interrupted.set()
        action()

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    _depth += 1
    try:
        yield
    finally:
        _depth -= 1
        for number, handler in before.items():
            signal.signal(number, handler)
        if not _depth and _interrupted.is_set():
            _interrupted = threading.Event()  # The old one stays set, for the threads that have yet to see it.


def interrupt() -> None:
    raise KeyboardInterrupt
