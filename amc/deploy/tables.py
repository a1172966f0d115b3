"""The table that a command writes for its captures, as Parquet or CSV."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from amc.errors import UserError
from amc.reports.text import for_spreadsheet
from amc.storage import replacing

_WRITERS = {".parquet": pyarrow.parquet.ParquetWriter, ".csv": pyarrow.csv.CSVWriter}


def on_disk(location: str | os.PathLike[str]) -> Path:
    if "://" in os.fspath(location):
        raise UserError(f"{location} cannot be used: captures and their results are files on disk.")
    return Path(location).expanduser().absolute()


def table_file(out: str | os.PathLike[str], source: Path) -> Path:
    target = on_disk(out)
    if target.suffix.lower() not in _WRITERS or target.is_dir() or target.resolve() == source.resolve():
        raise UserError(f"--out must be a file whose name ends in .parquet or .csv, not {out}.")
    return target


@contextmanager
def writing(target: Path, schema: pa.Schema) -> Iterator[Callable[[pa.Table], None]]:
    """Yields a function that adds rows. The file appears when all have been added."""
    form = target.suffix.lower()

    def inert(column: pa.ChunkedArray) -> pa.Array:
        coded = column.combine_chunks().dictionary_encode()
        return pa.array(map(for_spreadsheet, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)

    def add(rows: pa.Table) -> None:
        columns = [inert(each) if form == ".csv" and each.type == pa.string() else each for each in rows.columns]
        writer.write_table(pa.table(columns, schema=schema))

    with replacing(target) as partial, _WRITERS[form](partial, schema) as writer:
        yield add
