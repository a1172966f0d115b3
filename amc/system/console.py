"""Progress and notes, on standard error."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from errno import EIO, EPIPE
from functools import cache
from pathlib import Path
from typing import IO, Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn


class Expendable:
    """A stream whose output is dropped once its reader has gone, as `head` or a closed terminal does."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._forgiven():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._forgiven():
            self._stream.flush()

    @contextmanager
    def _forgiven(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in (EPIPE, EIO):
                raise
            with Path(os.devnull).open("w") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())


class _Console(Console):
    @property
    def file(self) -> Any:
        return Expendable(super().file)

    @file.setter
    def file(self, stream: IO[str]) -> None:
        self._file = stream


# Markup is off because names from users' files pass through here.
console = _Console(stderr=True, markup=False, highlight=False, emoji=False)


def note(text: str) -> None:
    console.print(text, soft_wrap=True)


def one_line(error: BaseException) -> str:
    return " ".join(" ".join([*getattr(error, "__notes__", ()), f"{type(error).__name__}: {error}"]).split())[:500]


def notices() -> Callable[[str | None], None]:
    """A `note` that says each thing once."""
    return cache(lambda text: note(text) if text else None)


@contextmanager
def progress(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """A bar on a terminal, one line elsewhere. Yields a function that takes the amount done so far."""
    if not console.is_terminal:
        note(description)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn())
    with Progress(
        *columns, TimeRemainingColumn(), console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda done: bar.update(task, completed=done)
