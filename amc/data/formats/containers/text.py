"""CSV and other tables of text. One pass finds the rows and their labels; samples are parsed a part at a time."""

import array
import csv
import itertools
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from amc.data.formats.account import progress_if_large
from amc.data.formats.containers.dialects import Dialect, Layout, is_comment, is_complex, is_number, lay_out
from amc.data.formats.containers.stored import Array, Spill, Unreadable
from amc.data.formats.signatures import encoding, head
from amc.errors import UserError

_FIRST_LINES, _BATCH_ROWS = 40, 1024
_MAX_COLUMNS = 1_000
"""Besides those of samples."""
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "-"}
_LISTS = "Its column {} holds lists as text. Give each value a column of its own, or save the table as Parquet."


@dataclass(frozen=True)
class _Samples:
    path: Path
    dialect: Dialect
    places: list[int]
    rows: Array
    """(rows, 3): where each starts and ends, and its line."""
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, index: Any) -> np.ndarray:
        first, *others = index if isinstance(index, tuple) else (index,)
        rows = self.rows[first if isinstance(first, slice) else slice(None)]
        values = np.empty((len(rows), len(self.places)), self.dtype)
        with self.path.open("rb", 2**20) as file:
            for at in range(0, len(rows), _BATCH_ROWS):
                batch, lines = rows[at : at + _BATCH_ROWS], []
                for start, stop, _ in batch.tolist():
                    file.seek(start)
                    lines.append(file.read(stop - start).decode(errors="replace").lstrip("\ufeff"))
                values[at : at + _BATCH_ROWS] = self._parse(lines, batch[:, 2])
        return values[(slice(None), *others)] if isinstance(first, slice) else values[index]

    def _parse(self, lines: list[str], numbers: np.ndarray) -> np.ndarray:
        plain = [_plain(line, self.dialect, self.dtype.kind == "c") for line in lines]
        try:
            return self._load(plain)
        except ValueError as error:
            for line, number in zip(lines, numbers, strict=True):
                cells = [cell.strip() for cell in self.dialect.cells(line)]
                for cell in (cells[place] if place < len(cells) else "" for place in self.places):
                    if not is_number(cell) or ("," in cell and self.dialect.delimiter == ","):
                        raise UserError(
                            f"Line {number:,} of {self.path.name} has {cell[:40]!r} where a sample should be. "
                            "Is it truncated? Write plain numbers, such as -0.25."
                        ) from None
            raise UserError(f"{self.path.name} is damaged, counting from its line {numbers[0]:,}: {error}") from None

    def _load(self, lines: list[str]) -> np.ndarray:
        return np.loadtxt(
            lines,
            self.dtype,
            delimiter=self.dialect.delimiter,
            quotechar='"',
            comments=None,
            usecols=self.places,
            ndmin=2,
        )


def open_text(path: Path, spill: Spill) -> object:
    try:
        path = _as_utf8(path, spill)
        with path.open(encoding="utf-8-sig", newline="\n") as file:
            layout = lay_out(list(itertools.islice(file, _FIRST_LINES)))
        if len(layout.columns) > _MAX_COLUMNS:
            raise UserError(f"It has {len(layout.columns):,} columns that are not numbered, as s0, s1, ... are.")
        rows, columns = _scan(path, layout)
    except UnicodeError:
        raise UserError("It is not UTF-8 text. Save it as CSV UTF-8.") from None
    except csv.Error as error:
        raise UserError(f"It is not a table of numbers: {error}.") from None
    kept, dtype = spill.keep(rows), np.dtype(np.complex64 if layout.is_complex else np.float32)
    return {
        name: _Samples(path, layout.dialect, places, kept, (len(rows), len(places)), dtype)
        for name, places in layout.series.items()
    } | columns


def _as_utf8(path: Path, spill: Spill) -> Path:
    """With line feeds, so that rows can be found by their bytes."""
    start = head(path)
    if encoding(start).startswith("utf-8") and (b"\n" in start or b"\r" not in start[:-1]):
        return path
    with (
        path.open(encoding=encoding(start)) as text,
        (copy := spill.folder() / path.name).open("w", encoding="utf-8") as out,
    ):
        shutil.copyfileobj(text, out)
    return copy


def _scan(path: Path, layout: Layout) -> tuple[np.ndarray, dict[str, object]]:
    dialect, places, rows, stop = layout.dialect, list(layout.columns.values()), array.array("q"), 0
    batches: list[list[np.ndarray]] = [[] for _ in places]
    batch: list[list[str]] = []
    needed = max((max(series) + 1 for series in layout.series.values()), default=0)

    def flush() -> None:
        for name, kept, cells in zip(layout.columns, batches, zip(*batch, strict=True), strict=False):
            if not (kept and isinstance(kept[0], Unreadable)):
                kept.append(_values(name, cells))
        batch.clear()

    with path.open("rb", 2**22) as file, progress_if_large(f"Indexing {path.name}", path) as advance:
        for number, content in enumerate(file, 1):
            start, stop, line = stop, stop + len(content), content.decode().lstrip("\ufeff")
            if number <= layout.skipped or dialect.is_blank(line) or is_comment(line):
                continue
            if places or not dialect.delimiter or line.count(dialect.delimiter) != layout.width - 1:
                cells = dialect.cells(line)
                if len(cells) < needed or "".join(cells[layout.width :]).strip():
                    raise UserError(
                        f"Line {number:,} has {len(cells):,} values, and the others have {layout.width:,}. "
                        "The file is truncated, its frames differ in length, or a cell holds a line break."
                    )
                if layout.header and all(c.strip() == h for c, h in zip(cells, layout.header, strict=False)):
                    continue  # Files that were joined repeat it.
                batch.append([cells[place].strip() if place < len(cells) else "" for place in places])
            rows.extend((start, stop, number))
            if len(batch) == _BATCH_ROWS:
                flush()
            advance(stop)
    flush()
    if not rows:
        raise UserError("It has no rows.")
    return np.frombuffer(rows, np.int64).reshape(-1, 3), dict(zip(layout.columns, map(_joined, batches), strict=True))


def _values(name: str, cells: tuple[str, ...]) -> Any:
    """Numbers if all are, with NaN for those that are missing; and else texts."""
    if cells[0].startswith("[") and len(cells[0]) > 60:
        return Unreadable(_LISTS.format(name))
    distinct = set(cells)
    if not all(is_number(cell) or cell.lower() in _MISSING for cell in distinct):
        return np.array(cells)
    number = complex if any(map(is_complex, distinct)) else float
    values = {c: number(_plain(c, Dialect(";"), number is complex)) if is_number(c) else np.nan for c in distinct}
    return np.array([values[cell] for cell in cells])


def _joined(batches: list[Any]) -> object:
    if unreadable := [batch for batch in batches if isinstance(batch, Unreadable)]:
        return unreadable[0]
    if any(batch.dtype.kind == "U" for batch in batches):
        batches = [b if b.dtype.kind == "U" else np.array([f"{value:.15g}" for value in b]) for b in batches]
    return np.concatenate(batches)


def _plain(text: str, dialect: Dialect, imaginary: bool) -> str:
    """Numbers as Python writes them."""
    text = text.replace("−", "-") if dialect.delimiter == "," else text.replace("−", "-").replace(",", ".")
    if imaginary:
        text = text.lower().replace("i", "j").replace("jnf", "inf").replace("+-", "-")
    return text.replace(" ", "") if dialect.delimiter else text
