"""How a table of text is laid out, judged from its first rows."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from amc.data.formats.containers.series import numbered_series
from amc.data.formats.names import parse
from amc.data.source import MIN_LENGTH
from amc.errors import UserError

_REAL = r"(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?|nan|inf)"
_COMPLEX = rf"[-+−]?\s*{_REAL}(?:\s*[-+−]\s*-?{_REAL})?[ij]"
_NUMBER = re.compile(rf"(?i)[-+−]?\s*{_REAL}|{_COMPLEX}|\({_COMPLEX}\)")
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]|#+[,;\t])")
"""A row may begin with a spreadsheet's error, such as #DIV/0!."""
_END_COLUMNS = 3


@dataclass(frozen=True)
class Dialect:
    delimiter: str | None
    """None for any white space."""

    def cells(self, line: str) -> list[str]:
        if '"' in line:
            line = line.strip() if self.delimiter is None else line
            return next(csv.reader([line], delimiter=self.delimiter or " ", skipinitialspace=True))
        return line.split(self.delimiter)

    def is_blank(self, line: str) -> bool:
        return not line.lstrip(f' \t\r\n"\x1a\xa0{self.delimiter or ""}')


@dataclass(frozen=True, kw_only=True)
class Layout:
    dialect: Dialect
    skipped: int
    """Lines before the first row of data."""
    header: list[str] | None
    width: int
    """Cells in a row, without empty ones at its end."""
    series: dict[str, list[int]]
    """The columns that hold samples."""
    columns: dict[str, int]
    """Each other column."""
    is_complex: bool


def lay_out(lines: list[str]) -> Layout:
    dialect = _dialect([line for line in lines if line.strip() and not is_comment(line)])
    rows = {n: _trimmed(dialect.cells(line.lstrip("#"))) for n, line in enumerate(lines) if not dialect.is_blank(line)}
    body = [number for number in rows if not is_comment(lines[number])]
    if not body:
        raise UserError("It has no rows.")
    filled = {number: sum(map(bool, row)) for number, row in rows.items()}
    usual = Counter(filled[number] for number in reversed(body)).most_common(1)[0][0]
    first = next(number for number in body if 2 * filled[number] > usual)  # Titles have fewer cells.
    data = [rows[number] for number in body if number > first]
    header = None
    if data and _is_header(rows[first], data):
        header, first = rows[first], first + 1
    else:
        data.insert(0, rows[first])
        if first and is_comment(lines[first - 1]) and len(rows.get(first - 1, ())) == len(data[0]):
            header = rows[first - 1] if len(data[0]) > 1 else None  # as numpy.savetxt writes one
    width = len(header) if header else Counter(map(len, data)).most_common(1)[0][0]
    if header and all(len(row) == width + 1 for row in data):  # R leaves the names of rows without a heading.
        header, width = ["", *header], width + 1
    data = [row for row in data if len(row) == width] or [[""] * width]
    numbered = header == list(map(str, range(width))) and width > MIN_LENGTH  # by pandas, labels and all
    series, columns = _with_header(header) if header and not numbered else _without_header(data)
    samples = (row[place] for row in data for places in series.values() for place in places)
    return Layout(
        dialect=dialect,
        skipped=first,
        header=header,
        width=width,
        series=series,
        columns=columns,
        is_complex=any(map(is_complex, samples)),
    )


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_complex(cell: str) -> bool:
    return cell.rstrip(")")[-1:].lower() in ("i", "j") and is_number(cell)


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line))


def _dialect(lines: list[str]) -> Dialect:
    """Where commas occur beside another delimiter, they are decimal."""
    unquoted = [re.sub(r'"[^"]*"', "0", line) for line in lines]
    for delimiter in ";\t|,":
        if 2 * sum(delimiter in line for line in unquoted) > len(lines):
            return Dialect(delimiter)
    spaced = 2 * sum(sum(map(is_number, line.split()[:8])) > 1 and " + " not in line for line in unquoted) > len(lines)
    return Dialect(None if spaced else ",")


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_header(row: list[str], data: list[list[str]]) -> bool:
    below = data[-1] if len(data[-1]) == len(row) else data[0]
    for place, (cell, value) in enumerate(zip(row, below, strict=False)):
        if cell and not is_number(cell):
            repeated = any(other[place : place + 1] == [cell] for other in data[:-1])
            if is_number(value) or (parse(cell).role and not parse(cell).rest and not repeated):
                return True
    counted = [cell for cell in row if is_number(cell)]  # pandas numbers the columns that have no name.
    return counted == list(map(str, range(len(counted)))) and (len(counted) >= MIN_LENGTH or row[:2] == ["", "0"])


def _with_header(header: list[str]) -> tuple[dict[str, list[int]], dict[str, int]]:
    series = numbered_series(header)
    taken = {place for places in series.values() for place in places}
    columns: dict[str, int] = {}
    for place, name in enumerate(header):
        if place not in taken and name and columns.setdefault(name, place) != place:
            raise UserError(f"Its column {name} occurs twice.")
    return series, columns


def _without_header(rows: list[list[str]]) -> tuple[dict[str, list[int]], dict[str, int]]:
    """Texts are not samples, and nor are a few columns of whole numbers at either end of fractions."""
    width = len(rows[0])
    places = [place for place in range(width) if any(is_number(row[place]) for row in rows)]
    whole = [
        all(re.fullmatch(r"[-+]?\d+([.,]0*)?|-?\d\.\d0{8,}e\+01|-?\d\.0+e\+00", row[p]) for row in rows) for p in places
    ]
    if len(rows) > 1 and len(places) > MIN_LENGTH and False in whole:
        start, stop = whole.index(False), whole[::-1].index(False)
        if max(start, stop) <= _END_COLUMNS and not any(whole[start : len(whole) - stop]):
            places = places[start : len(places) - stop]
    if width == 1:
        return {}, {"": 0}
    if len(places) < min(width, MIN_LENGTH):
        places = []
    columns = {f"column {place + 1}": place for place in sorted(set(range(width)) - set(places))}
    return ({"samples" if columns else "": places} if places else {}), columns
