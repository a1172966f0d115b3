"""A report's table, and its forms: text, CSV and LaTeX."""

import itertools
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from amc.reports.text import for_latex, for_spreadsheet
from amc.runs.run import show

_WIDE_COLUMNS = 4
_LAYOUTS = {"wide": (78, 22), "narrow": (50, 12)}
"""The characters of small type in the line of an `article` and in one of two columns, and how far text is wrapped."""
_SHORTEST_HEAD, _LONGEST_WORD = 7, 18
_SIZES = {"small": 4, "footnotesize": 3, "scriptsize": 2}
"""Each with the points that pad a cell."""
_THREE_DIGITS = ".3"
"""As a format, it never gives an exponent."""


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
            exponent = int(f"{value * self.scale:.2e}".partition("e")[2])
            return f"{value * self.scale:,.{max(0, 2 - exponent)}f}"
        return format(value * self.scale, self.format) if self.format else show(value)

    def cells(self, frame: pd.DataFrame) -> list[str]:
        cells = list(map(self.number, frame[self.name]))
        for other, link in ((self.spread, " ± "), (self.up_to, " to " if "+" in self.format else "\N{EN DASH}")):
            if other in frame:
                ends = map(self.number, frame[other])
                cells = [f"{cell}{link}{end}" if end else cell for cell, end in zip(cells, ends, strict=True)]
        return cells


@dataclass(frozen=True)
class Table:
    name: str
    """Of its files."""
    title: str
    frame: pd.DataFrame
    """The CSV has all of it, with every digit."""
    on_page: bool = True
    """False where a figure shows the same."""
    columns: Sequence[Column] = ()
    """What a reader sees. By default every column of the frame, under its name."""
    best_in_row: bool = False
    """Set in bold the highest of each row's formatted numbers."""
    caption: str = ""
    keys: int = 1
    """How many of the first columns name a row."""

    @property
    def wide(self) -> bool:
        return len(self._columns) > _WIDE_COLUMNS

    @property
    def _columns(self) -> list[Column]:
        given = self.columns or [Column(n, n.replace("_", " ")) for n in self.frame]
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
            leads = numbers[:, rivals] == highest.to_numpy()[:, None]
            bold[:, rivals] = leads & (~leads & (numbers[:, rivals] != "")).any(axis=1, keepdims=True)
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
        """It needs no package. TeX takes the first layout and size of type in which it fits the page."""
        layouts: dict[str, str] = {}
        for name, limits in _LAYOUTS.items():
            layouts.setdefault(self._layout(*limits), name)
        sizes = "".join(rf"\amcfit\{size}{{{points}pt}}" for size, points in _SIZES.items())
        first, *others = (rf"\let\amctable\amc{name}" for name in layouts.values())
        lines = [
            f"% {' '.join(f'{self.title}. {self.caption}'.split())}",
            r"\begingroup",
            *(f"\\def\\amc{name}{{%\n{body}}}%" for body, name in layouts.items()),
            r"\def\amcfit#1#2{\ifnum0\ifdim\wd0>\linewidth1\fi\ifdim\dimexpr\ht0+\dp0>.9\textheight1\fi>0",
            r"  \sbox0{#1\tabcolsep#2\relax\amctable}\fi}%",
            rf"{first}\sbox0{{\amctable}}{sizes}%",
            *(rf"\ifdim\wd0>\linewidth{other}{sizes}\fi" for other in others),
            r"\amcfit\tiny{1.5pt}\usebox0\endgroup\ignorespaces",
        ]
        return "\n".join(lines) + "\n"

    def _layout(self, line: int, wrapped: int) -> str:
        """The longest text is wrapped first. If that is not enough, it is set as blocks that each repeat the keys."""
        columns, rows = self._columns, self.rows()
        widths = [_width(column, [row[n][0] for row in rows]) for n, column in enumerate(columns)]
        texts = [n for n, column in enumerate(columns) if not self._numeric(column)]
        least = {n: max(wrapped, _longest_word(columns[n].title, *(row[n][0] for row in rows))) for n in texts}
        while sum(widths) + len(widths) > line and (long := [n for n in texts if widths[n] > least[n]]):
            widths[max(long, key=widths.__getitem__)] -= 1
        first, *more = (self._tabular(columns, rows, widths, each) for each in _blocks(widths, self.keys, line))
        body = "\\\\\n\\noalign{\\medskip}\n".join([first, *more])
        return f"\\begin{{tabular}}{{@{{}}l@{{}}}}\n{body}\n\\end{{tabular}}" if more else body

    def _tabular(
        self, columns: list[Column], rows: list[list[tuple[str, bool]]], widths: list[int], places: list[int]
    ) -> str:
        sides = {n: "r" if self._numeric(columns[n]) else "l" for n in places}
        head = " & ".join(_stacked(_head_lines(columns[n], widths[n]), sides[n], "b") for n in places)

        def cell(text: str, bold: bool, n: int) -> str:
            if sides[n] == "l":
                return _stacked(textwrap.wrap(text, widths[n], break_on_hyphens=False), "l", "t")
            number = for_latex(text.replace(" ± ", "±").replace("-", "\N{MINUS SIGN}"))
            return rf"\textbf{{\boldmath {number}}}" if bold else number

        lines = [" & ".join(cell(*row[n], n) for n in places) + r" \\" for row in rows]
        start = rf"\begin{{tabular}}{{@{{}}{''.join(sides.values())}@{{}}}}"
        return "\n".join([start, r"\hline", head + r" \\", r"\hline", *lines, r"\hline", r"\end{tabular}"])

    def _numeric(self, column: Column) -> bool:
        return bool(column.format) or self.frame[column.name].dtype.kind in "iuf"


def _width(column: Column, cells: list[str]) -> int:
    """In characters."""
    width = max([_longest_word(column.title), *(len(cell.replace(" ± ", "±")) for cell in cells)])
    return max([width, *map(len, _head_lines(column, width))])


def _longest_word(*texts: str) -> int:
    """Of those that are not to be broken."""
    return min(_LONGEST_WORD, max((len(word) for text in texts for word in text.split()), default=0))


def _head_lines(column: Column, width: int) -> list[str]:
    lines = textwrap.wrap(column.title, max(_SHORTEST_HEAD, width), break_on_hyphens=False)
    return [*lines, *[f"({column.unit})"] * bool(column.unit)]


def _stacked(lines: list[str], side: str, anchor: str) -> str:
    text = r"\\".join(map(for_latex, lines))
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{text}\end{{tabular}}" if lines[1:] else text


def _blocks(widths: list[int], keys: int, line: int) -> list[list[int]]:
    """The places of the columns in as few blocks as fit, with about as many in each."""
    others = len(widths) - keys
    for count in range(1, max(1, others) + 1):
        ends = [keys + others * n // count for n in range(count + 1)]
        blocks = [[*range(keys), *range(*pair)] for pair in itertools.pairwise(ends)]
        if all(sum(widths[n] + 1 for n in block) <= line for block in blocks):
            break
    return blocks
