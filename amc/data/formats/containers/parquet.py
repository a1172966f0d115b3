"""Parquet files. A row is a frame: a list, a list of lists, a tensor, or a column for each value."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from amc.data.formats.account import progress_if_large
from amc.data.formats.archives import allowed_size
from amc.data.formats.containers.series import numbered_series
from amc.data.formats.containers.stored import RAGGED, Spill, Unreadable, squeezed
from amc.data.formats.signatures import damage
from amc.errors import UserError

_BATCH_ROWS = 1024


def open_parquet(path: Path, spill: Spill) -> object:
    import pyarrow.parquet as pq

    arrays: dict[str, Any] = {}
    with (
        damage("Parquet file", OSError, pa.ArrowInvalid),
        pq.ParquetFile(path, buffer_size=2**16, pre_buffer=False) as file,
        progress_if_large(f"Reading {path.name}", path) as advance,
    ):

        def batches(columns: list[str]) -> Iterator[np.ndarray]:
            for number, batch in enumerate(file.iter_batches(_BATCH_ROWS, columns=columns, use_threads=False)):
                advance(path.stat().st_size * _BATCH_ROWS * number / file.metadata.num_rows)
                values = np.stack([_rectangular(batch[name]) for name in columns], 1)
                values = values.reshape(len(values), *squeezed(values.shape[1:]))
                yield values if values.dtype.kind == "u" else values.astype(np.float32)

        nested = {f.name: [f.name] for f in file.schema_arrow if getattr(f.type, "storage_type", f.type).num_fields}
        plain = [name for name in file.schema_arrow.names if name not in nested]
        wide = {name: [plain[place] for place in places] for name, places in numbered_series(plain).items()}
        in_series = {name for columns in wide.values() for name in columns}
        plain = [name for name in plain if name not in in_series]
        for name, columns in (nested | wide).items():
            try:
                arrays[name] = spill.join(batches(columns), allowed_size(path))
            except UserError as error:
                arrays[name] = Unreadable(str(error))
        for name in plain:
            arrays[name] = _plain(name, file, path)
    return arrays


def _plain(name: str, file: Any, path: Path) -> object:
    """A missing number is NaN, and a missing text is empty."""
    if file.metadata.num_rows > allowed_size(path):
        raise UserError(f"Its {name} expands far beyond the file's size.")
    column = file.read([name])[0]
    column = column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or pa.types.is_boolean(column.type):
        return (column.cast(pa.float64()) if column.null_count else column).to_numpy()
    try:
        coded = column.cast(pa.large_string()).fill_null("").combine_chunks().dictionary_encode()
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return Unreadable(f"Its column {name} holds {column.type}. Store frames as lists of numbers.")
    return np.array(coded.dictionary.to_pylist(), str)[coded.indices.to_numpy()]


def _rectangular(column: pa.Array) -> np.ndarray:
    """Lists within lists as one array."""
    if isinstance(column, pa.FixedShapeTensorArray):
        return column.to_numpy_ndarray()
    column, shape = getattr(column, "storage", column), [len(column)]
    while hasattr(column, "value_lengths"):
        lengths = column.value_lengths().unique()
        if len(lengths) != 1 or column.null_count:
            raise UserError(RAGGED)
        shape.append(lengths[0].as_py())
        column = column.flatten()
    if not (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
        raise UserError(f"It has a column of {column.type}. Store frames as lists of numbers.")
    return column.to_numpy(zero_copy_only=False).reshape(shape)
