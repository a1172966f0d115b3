"""A run's summary on a terminal of 80 by 24. What does not fit is in its report."""

import textwrap
from collections.abc import Mapping
from enum import IntEnum, auto
from pathlib import Path

import pandas as pd

from amc.storage import Folder

WIDTH, HEIGHT = 80, 24
_LEAST_ROWS = 6
"""Of the table, its head included. Findings make way for so many."""


class Weight(IntEnum):
    """Of a finding. The lighter ones are left out first, and of equal ones the later."""

    KNOWN = auto()
    """It was shown as the run began, and makes way for any row of the table."""
    USUAL = auto()
    VITAL = auto()


def summary(title: str, table: pd.DataFrame, findings: Mapping[str, Weight], ending: list[str]) -> str:
    head, room = wrapped(title), HEIGHT - 1 - sum(-(-len(line) // WIDTH) for line in ending)  # One is the prompt's.
    rows, kept = _rows(table), list(findings)
    room -= len(head) + 2
    for line in sorted(findings, key=findings.__getitem__, reverse=True)[::-1]:
        wanted = len(rows) if findings[line] is Weight.KNOWN else min(len(rows), _LEAST_ROWS)
        if len(wrapped(*kept)) + wanted > room and kept[1:]:
            kept.remove(line)
    if len(rows) > (room := max(1, room - len(wrapped(*kept)))):
        rows[room - 1 :] = [f"and {len(rows) - room + 1} more rows in the report"]
    return "\n".join([*head, "", *rows, "", *wrapped(*kept), *ending])


def wrapped(*paragraphs: str) -> list[str]:
    return [line for text in paragraphs for line in textwrap.wrap(text, WIDTH, break_on_hyphens=False)]


def nearby(folder: Folder) -> str:
    """From the working directory, if it is within that."""
    path = Path(folder.location)
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else folder.location


def _rows(table: pd.DataFrame) -> list[str]:
    """Without those that are the same in every column, but for the score."""
    if table.shape[1] > 1:
        table = table[(table.nunique(axis=1) > 1) | (table.index == "validation accuracy")]
    cells = [["", *table.columns], *([name, *row] for name, row in table.iterrows())]
    most = (WIDTH - max(len(row[0]) for row in cells)) // max(1, table.shape[1]) - 2
    cells = [[row[0], *(cell if len(cell) <= most else f"{cell[: most - 1]}…" for cell in row[1:])] for row in cells]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return [
        "  ".join([row[0].ljust(first), *(row[n].rjust(width) for n, width in enumerate(widths, 1))]) for row in cells
    ]
