"""Ctrl-C, and its equivalents from other programs."""

import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

INTERRUPTS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
STOP_SECONDS = 10.0
"""For trainings to reach a checkpoint."""
_ENDING_SECONDS = 25
"""For a command to end in good order. SLURM waits 30 before it kills."""
_ECHO_SECONDS = 2.0
"""`timeout`, and a terminal that closes, send their signal twice. The second must not break into the tidying up."""

_interrupted = threading.Event()
_depth = 0
_signalled_at = -math.inf
_wakeup: int | None = None


def interruption() -> threading.Event:
    """Set by a signal within the outermost `on_interrupt`, so that a wait in any thread can be cut short."""
    return _interrupted


@contextmanager
def on_interrupt(action: Callable[[], None]) -> Iterator[None]:
    """Within it, SIGINT, SIGTERM and SIGHUP call `action` in place of their handlers. `nohup` keeps its effect."""
    global _depth, _interrupted
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def handle(*_: object) -> None:
        global _signalled_at
        if not _interrupted.is_set() or time.monotonic() - _signalled_at > _ECHO_SECONDS:
            _signalled_at = time.monotonic()
            _interrupted.set()
            action()

    heeded = [n for n in INTERRUPTS if n != signal.SIGHUP or signal.getsignal(n) != signal.SIG_IGN]
    before = {number: signal.signal(number, handle) for number in heeded}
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


def enforce_ending(leave: Callable[[bool], None]) -> None:
    """For a program's entry point. If it outlasts a signal or `demand_ending`, another thread calls `leave`.

    The argument says whether it was a signal. Python runs no handler while the main thread is stuck in a library,
    but it does write the signal's number to a pipe.
    """
    global _wakeup
    reading, _wakeup = os.pipe()
    os.set_blocking(_wakeup, False)
    signal.set_wakeup_fd(_wakeup, warn_on_full_buffer=False)

    def wait() -> None:
        while (number := os.read(reading, 1)[0]) not in (0, *INTERRUPTS):
            pass
        for _ in range(_ENDING_SECONDS):  # In steps, so that time in which the job was suspended does not count.
            time.sleep(1)
        leave(bool(number))

    threading.Thread(target=wait, daemon=True).start()


def demand_ending() -> None:
    """Outside a command, where the process is the user's own, it does nothing."""
    if _wakeup is not None:
        os.write(_wakeup, b"\0")
