"""Telling work that hangs from work that is slow.

Work calls `beat` whenever it gets somewhere. Between beats, a process that computes is given far longer than one
that only waits. Time in which the watcher itself did not run, as after Ctrl-Z or in a sleeping laptop, is not counted.
"""

import math
import os
import resource
import signal
import sys
import sysconfig
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from amc.errors import HungError, UserError
from amc.system.signals import demand_ending

_HUNG = "It hung"
_LOOK_SECONDS = 0.5
_LONGEST_GAP = 2.0
_BUSY_SHARE = 0.05
"""Of a core. Ray's own threads use less."""
_SECONDS_PER_READ = 0.005
_NOT_THE_USERS = sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), str(Path(__file__).parents[2]), "<"

_beats = 0
_excuses: list[None] = []


def beat() -> None:
    global _beats
    _beats += 1


@contextmanager
def excused() -> Iterator[None]:
    """For work that is known to take long without a beat, such as compiling or waiting for storage."""
    _excuses.append(None)
    try:
        yield
    finally:
        beat()
        _excuses.pop()


def is_hang(cause: str | None) -> bool:
    return bool(cause and cause.startswith(_HUNG))


@dataclass(frozen=True, kw_only=True)
class Patience:
    """The seconds that may pass without a beat."""

    idle: float
    busy: float
    excused: float
    starting: float
    """For a process that is starting to give any sign of life."""

    @classmethod
    def within(cls, seconds: float = math.inf) -> Patience:
        """For a run that has that long. No trial could finish in it whose one step takes a quarter of that."""
        try:
            base = float(os.environ.get("AMC_HANG_SECONDS", 60))
        except ValueError:
            base = math.nan
        if not base > 0:
            raise UserError("AMC_HANG_SECONDS must be a number above 0.")
        step = seconds / 4
        idle, busy = min(base, max(base / 4, step)), min(60 * base, max(base, step))
        return cls(idle=idle, busy=busy, excused=max(20 * base, seconds), starting=base)


class Stopwatch:
    """It counts only the time in which it is read often."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._read_at, self._seconds = time.monotonic(), 0.0

    def read(self) -> float:
        before, self._read_at = self._read_at, time.monotonic()
        self._seconds += min(self._read_at - before, _LONGEST_GAP)
        return self._seconds


class Watch:
    """Until it is closed, it calls `on_hang` with the cause if `thread` hangs at a time when beats are `expected`."""

    def __init__(
        self,
        thread: threading.Thread,
        patience: Patience,
        on_hang: Callable[[str], None],
        expected: Callable[[], bool] = lambda: True,
    ) -> None:
        self._thread, self._patience, self._on_hang, self._expected = thread, patience, on_hang, expected
        self.stalled_seconds = 0.0
        """Since the last beat."""
        self._closed = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _watch(self) -> None:
        patience, clock, beats, effort, busy_at = self._patience, Stopwatch(), None, math.inf, 0.0
        while not self._closed.wait(_LOOK_SECONDS):
            if beats != _beats or not self._expected():
                clock.reset()
                beats, effort, busy_at, self.stalled_seconds = _beats, math.inf, 0.0, 0.0
                continue
            before, effort, seconds = effort, _effort(), clock.read()
            if effort - before > _BUSY_SHARE * (seconds - self.stalled_seconds) or _excuses:
                busy_at = seconds
            self.stalled_seconds = seconds
            if seconds - busy_at > patience.idle or seconds > (patience.excused if _excuses else patience.busy):
                beats = None
                self._on_hang(
                    f"{_HUNG}{_place(self._thread)}: no progress for {seconds:.0f} s. "
                    "If it is only slow, raise AMC_HANG_SECONDS."
                )


@contextmanager
def guard(patience: Patience, overdue: Callable[[], bool] | None = None) -> Iterator[None]:
    """If the main thread hangs within it, a `HungError` is raised there.

    With `overdue`, only while that holds; a command then ends even if the error cannot be raised.
    """
    if (thread := threading.current_thread()) is not threading.main_thread():
        yield
        return
    main, causes = threading.get_ident(), list[str]()

    def alarm(cause: str) -> None:
        causes.append(cause)
        signal.pthread_kill(main, signal.SIGURG)  # which does nothing if it comes after the handler has gone
        if overdue:
            demand_ending()

    def handle(*_: object) -> None:
        if causes:
            raise HungError(causes.pop())

    before = signal.signal(signal.SIGURG, handle)
    watch = Watch(thread, patience, alarm, overdue or (lambda: True))
    try:
        yield
    finally:
        watch.close()
        signal.signal(signal.SIGURG, before)


def _effort() -> float:
    """Seconds that this process and its children have spent computing, or reading mapped files and swap."""
    usage = resource.getrusage(resource.RUSAGE_SELF)
    seconds = usage.ru_utime + usage.ru_stime + _SECONDS_PER_READ * usage.ru_majflt
    seconds -= time.thread_time()  # The watching itself is no sign of life.
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            seconds += 0 if child.name().startswith(("ray", "gcs_server")) else sum(child.cpu_times()[:2])
    return seconds


def _place(thread: threading.Thread) -> str:
    """The innermost line of the user's own code that it is in, or else the innermost of all."""
    frame = sys._current_frames().get(thread.ident or 0)
    if not (stack := traceback.extract_stack(frame) if frame else ()):
        return ""
    line = next((each for each in reversed(stack) if not each.filename.startswith(_NOT_THE_USERS)), stack[-1])
    return f" at line {line.lineno} of {Path(line.filename).name}, `{line.line}`"
