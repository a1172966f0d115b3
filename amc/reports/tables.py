"""A report's table, and its forms: text, CSV and LaTeX."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from amc.reports.text import for_latex, for_spreadsheet
from amc.runs.run import show

_WIDE_COLUMNS = 4
_BLOCK_CHARACTERS = 64
"""About what one of a page's two columns holds in the smallest type that is still easy to read."""
_LONGEST_CELL, _SHORTEST_HEAD = 22, 7
_SIZES = {"small": 4, "footnotesize": 3, "scriptsize": 2, "tiny": 1.5}
"""Each with the points that pad a cell."""


@dataclass(frozen=True)
class Column:
    """How a column of the frame is shown."""

    name: str
    title: str
    format: str = ""
    unit: str = ""
    scale: float = 1
    best: Literal["max", "min"] | None = None
    """Which value is set in bold."""
    spread: str | None = None
    """The column that follows a ±."""
    up_to: str | None = None
    """The column that ends a range."""

    @classmethod
    def percent(cls, name: str, title: str, **more: Any) -> Column:
        return cls(name, title, ".1f", "%", 100, **more)

    @property
    def head(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title

    def number(self, value: Any) -> str:
        if pd.isna(value):
            return ""
        if isinstance(value, bool | np.bool_):
            return "yes" if value else "no"
        if self.format == _THREE_DIGITS:
            return f"{value * self.scale:,.{_decimals(value * self.scale)}f}"
        return format(value * self.scale, self.format) if self.format else show(value)

    def cells(self, frame: pd.DataFrame) -> list[str]:
        cells = list(map(self.number, frame[self.name]))
        for other, link in ((self.spread, " ± "), (self.up_to, " to " if "+" in self.format else "\N{EN DASH}")):
            if other in frame:
                ends = map(self.number, frame[other])
                cells = [f"{cell}{link}{end}" if end else cell for cell, end in zip(cells, ends, strict=True)]
        return cells


_THREE_DIGITS = ".3"


def _decimals(value: float) -> int:
    """For three significant digits, and never an exponent."""
    return max(0, 2 - int(f"{value:.2e}".partition("e")[2]))


@dataclass(frozen=True)
class Table:
    name: str
    """Of its files."""
    title: str
    frame: pd.DataFrame
    """The CSV has all of it, with every digit."""
    formats: Mapping[str, str] = field(default_factory=dict)
    """By column, where there are no `columns`."""
    on_page: bool = True
    """False where a figure shows the same."""
    columns: Sequence[Column] = ()
    """What a reader sees. By default every column of the frame, under its name."""
    best_in_row: bool = False
    """Set in bold the highest of each row's formatted numbers."""
    caption: str = ""

    @property
    def wide(self) -> bool:
        return len(self._columns) > _WIDE_COLUMNS

    @property
    def _columns(self) -> list[Column]:
        given = self.columns or [Column(n, n.replace("_", " "), self.formats.get(n, "")) for n in self.frame]
        return [each for each in given if each.name in self.frame and self.frame[each.name].notna().any()]

    def heads(self) -> list[str]:
        return [column.head for column in self._columns]

    def rows(self) -> list[list[tuple[str, bool]]]:
        """Each cell's text, and whether it is bold. Numbers that look the same are bold together."""
        columns, frame = self._columns, self.frame
        numbers = np.array([list(map(column.number, frame[column.name])) for column in columns]).T
        bold = np.zeros(numbers.shape, bool)
        for place, column in enumerate(columns):
            if column.best and len(frame) > 1:
                bold[:, place] = numbers[:, place] == column.number(frame[column.name].agg(column.best))
        if self.best_in_row and len(rivals := [n for n, column in enumerate(columns) if column.format]) > 1:
            highest = frame[[columns[n].name for n in rivals]].max(axis=1).map(columns[rivals[0]].number)
            bold[:, rivals] = numbers[:, rivals] == highest.to_numpy()[:, None]
        cells = zip(*(column.cells(frame) for column in columns), strict=True)
        return [list(zip(row, map(bool, marks), strict=True)) for row, marks in zip(cells, bold, strict=True)]

    def text(self) -> str:
        """With the units on a line of their own, to suit a terminal."""
        rows = [[text for text, _ in row] for row in self.rows()]
        units = [column.unit and f"({column.unit})" for column in self._columns]
        lines = [[column.title for column in self._columns], *[units] * any(units), *rows]
        widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
        return "\n".join(
            "  ".join(
                f"{cell:{'>' if self._numeric(column) else '<'}{width}}"
                for cell, column, width in zip(line, self._columns, widths, strict=True)
            ).rstrip()
            for line in lines
        )

    def csv(self) -> str:
        safe = self.frame.map(lambda value: for_spreadsheet(value) if isinstance(value, str) else value)
        return str(safe.rename(columns=for_spreadsheet).to_csv(index=False))

    def latex(self) -> str:
        """It needs no package, and takes the largest type in which it fits the line.

        Long text is wrapped, and many columns are set as several blocks that each repeat the first.
        """
        columns, rows = self._columns, self.rows()
        widths = [_width(column, [row[n][0] for row in rows]) for n, column in enumerate(columns)]
        blocks = [self._tabular(columns, rows, widths, places) for places in _blocks(widths)]
        body = "\\\\\n\\noalign{\\medskip}\n".join(blocks)
        body = f"\\begin{{tabular}}{{@{{}}l@{{}}}}\n{body}\n\\end{{tabular}}" if blocks[1:] else body
        tries = "".join(rf"\amcfit\{size}{{{points}pt}}" for size, points in _SIZES.items())
        return (
            f"% {' '.join(f'{self.title}. {self.caption}'.split())}\n{{\\def\\amctable{{%\n{body}}}%\n"
            "\\def\\amcfit#1#2{\\ifdim\\wd0>\\linewidth\\sbox0{#1\\tabcolsep#2\\relax\\amctable}\\fi}%\n"
            f"\\sbox0{{\\amctable}}{tries}\\usebox0}}%\n"
        )

    def _tabular(
        self, columns: list[Column], rows: list[list[tuple[str, bool]]], widths: list[int], places: list[int]
    ) -> str:
        sides = {n: "r" if self._numeric(columns[n]) else "l" for n in places}
        head = " & ".join(_stacked(_head_lines(columns[n], widths[n]), sides[n], "b") for n in places)

        def cell(text: str, bold: bool, n: int) -> str:
            if sides[n] == "l":
                return _stacked(textwrap.wrap(text, widths[n]), "l", "t")
            number = for_latex(text.replace(" ± ", "±").replace("-", "\N{MINUS SIGN}"))
            return rf"\textbf{{\boldmath {number}}}" if bold else number

        lines = [" & ".join(cell(*row[n], n) for n in places) + r" \\" for row in rows]
        start = rf"\begin{{tabular}}{{@{{}}{''.join(sides.values())}@{{}}}}"
        return "\n".join([start, r"\hline", head + r" \\", r"\hline", *lines, r"\hline", r"\end{tabular}"])

    def _numeric(self, column: Column) -> bool:
        return bool(column.format) or self.frame[column.name].dtype.kind in "iuf"


def _width(column: Column, cells: list[str]) -> int:
    """In characters."""
    longest = max(len(cell.replace(" ± ", "±")) for cell in [*cells, *column.title.split(), column.unit])
    return min(_LONGEST_CELL, longest)


def _head_lines(column: Column, width: int) -> list[str]:
    lines = textwrap.wrap(column.title, max(_SHORTEST_HEAD, width), break_on_hyphens=False)
    return [*lines, *[f"({column.unit})"] * bool(column.unit)]


def _stacked(lines: list[str], side: str, anchor: str) -> str:
    text = r"\\".join(map(for_latex, lines))
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{text}\end{{tabular}}" if lines[1:] else text


def _blocks(widths: list[int]) -> Iterator[list[int]]:
    """As few as fit, with about as many columns in each."""
    others = np.arange(1, len(widths))
    for count in range(1, max(2, len(widths))):
        blocks = [[0, *map(int, block)] for block in np.array_split(others, count)]
        if all(sum(widths[n] for n in block) <= _BLOCK_CHARACTERS for block in blocks):
            break
    return iter(blocks)
