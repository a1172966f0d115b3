"""Telling the user what is being read, and what was understood."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from amc.system.console import progress

_SHOWN = 3
_LARGE = 2**24
_PLURALS = {"iq": "Frames", "label": "labels", "snr": "SNRs", "split": "split", "group": "groups"}


@dataclass
class Account:
    origins: dict[str, str] = field(default_factory=dict)
    """By role, where it came from."""
    remarks: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    unlabelled: int = 0

    def lines(self) -> list[str]:
        origins = "; ".join(
            f"{what} from {self.origins[role]}" for role, what in _PLURALS.items() if role in self.origins
        )
        return [f"{origins}.", *self.remarked()]

    def remarked(self) -> list[str]:
        left_out = [count(self.unlabelled, "unlabelled frame")] * bool(self.unlabelled)
        left_out += [some(self.left_out)] * bool(self.left_out)
        remarks = [*dict.fromkeys(self.remarks), *[f"Left out: {'; '.join(left_out)}."] * bool(left_out)]
        return [" ".join(remarks)] * bool(remarks)


def some(names: Iterable[str], most: int = _SHOWN) -> str:
    """The first few, and how many more there are."""
    names = list(dict.fromkeys(names))
    shown = names if len(names) <= most + 1 else names[:most]
    return ", ".join(name[:120] for name in shown) + f" and {len(names) - most:,} more" * (shown != names)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def progress_if_large(description: str, file: Path) -> AbstractContextManager[Callable[[float], None]]:
    """In bytes of `file`. A folder of small files would otherwise print a line for each."""
    size = file.stat().st_size
    return progress(description, size) if size >= _LARGE else nullcontext(lambda _: None)
