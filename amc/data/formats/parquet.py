"""Parquet files, opened as named arrays."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from amc.data.formats.archives import allowed_size
from amc.data.formats.arrays import Array
from amc.data.formats.signatures import damage
from amc.errors import UserError
from amc.system.console import progress

_RAGGED = "Its frames differ in length, or some are missing."


@dataclass
class _Raw:
    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, index: Any) -> np.ndarray:
        return np.asarray(np.memmap(self.path, self.dtype, "r", shape=self.shape)[index])


def open_parquet(path: Path, scratch: Path) -> dict[str, Array]:
    """A row is a frame. Its samples are a list, a list of lists or a tensor, or two lists named I and Q."""
    import pyarrow.parquet as pq

    arrays: dict[str, Any] = {}
    with (
        damage("Parquet file", OSError, pa.ArrowInvalid),
        pq.ParquetFile(path, buffer_size=2**22, pre_buffer=False) as file,
    ):
        nested = {f.name: [f.name] for f in file.schema_arrow if getattr(f.type, "storage_type", f.type).num_fields}
        plain = [name for name in file.schema_arrow.names if name not in nested]
        lower = {name.lower(): name for name in nested}
        if {"i", "q"} <= lower.keys():
            nested = {"iq": [lower["i"], lower["q"]]}
        for name, column in zip(plain, file.read(plain).columns, strict=True):
            values = column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
            arrays[name] = _Column(name, values)
        for name, columns in nested.items():
            target, shapes = scratch / f"{len(arrays)}.f32", set()
            with target.open("wb") as out, progress(f"Reading {name}", file.metadata.num_rows) as advance:
                for number, batch in enumerate(file.iter_batches(1024, columns=columns)):
                    advance(1024 * number)
                    values = np.stack(_same_shape([_rectangular(column) for column in batch.columns]), 1)
                    shapes.add(values.shape[1:])
                    out.write(values.astype(np.float32).data)
                    if len(shapes) > 1:
                        raise UserError(_RAGGED)
                    if out.tell() > allowed_size(path):
                        raise UserError(f"Its {name} expands far beyond the file's size.")
            arrays[name] = _Raw(target, _squeezed(file.metadata.num_rows, shapes), np.dtype(np.float32))
    return arrays


class _Column:
    def __init__(self, name: str, values: pa.ChunkedArray) -> None:
        self._name, self._missing, self._values = name, values.null_count, values.to_numpy()
        self.shape, self.dtype = self._values.shape, self._values.dtype

    def __getitem__(self, index: Any) -> np.ndarray:
        if self._missing:
            raise UserError(f"Its column {self._name} is empty in {self._missing:,} rows.")
        return self._values[index]


def _squeezed(rows: int, shapes: set[tuple[int, ...]]) -> tuple[int, ...]:
    return rows, *(size for size in next(iter(shapes), (0,)) if size != 1)


def _same_shape(arrays: list[np.ndarray]) -> list[np.ndarray]:
    if len({array.shape for array in arrays}) > 1:
        raise UserError(_RAGGED)
    return arrays


def _rectangular(column: pa.Array) -> np.ndarray:
    """Lists within lists as one array."""
    if isinstance(column, pa.FixedShapeTensorArray):
        return column.to_numpy_ndarray()
    column, shape = getattr(column, "storage", column), [len(column)]
    while hasattr(column, "value_lengths"):
        lengths = column.value_lengths().unique()
        if len(lengths) != 1 or column.null_count:
            raise UserError(_RAGGED)
        shape.append(lengths[0].as_py())
        column = column.flatten()
    if not (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
        raise UserError(f"It has a column of {column.type}. Store frames as lists of numbers, and drop other lists.")
    return column.to_numpy(zero_copy_only=False).reshape(shape)
