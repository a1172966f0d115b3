"""Progress and notes, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

# Markup is off because names from users' files pass through here.
console = Console(stderr=True, markup=False, highlight=False, emoji=False)


def note(text: str) -> None:
    console.print(text, soft_wrap=True)


def one_line(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:500]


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
