"""HDF5, NumPy, MATLAB and Parquet files, opened as named arrays that are read only where indexed."""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa

from amc.data.disk import require_space
from amc.data.formats.archives import allowed_size
from amc.data.formats.arrays import Array
from amc.errors import UserError


@contextmanager
def _damage(kind: str, *errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        if getattr(error, "errno", None):  # the disk's fault, not the file's
            raise
        raise UserError(f"The {kind} file is truncated or damaged ({error}). Download it again.") from None


@dataclass
class _Npy:
    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, index: Any) -> np.ndarray:
        if self.dtype.hasobject:
            raise UserError(
                f"Its array {self.path.stem} holds Python objects, which could run code when loaded. "
                "Save it with .astype(str) or as numbers."
            )
        with _damage("NumPy", ValueError):
            return np.asarray(np.load(self.path, mmap_mode="r")[index])


def open_npy_files(paths: list[Path]) -> dict[str, Array]:
    """The files of a folder, or of an unpacked .npz."""
    arrays: dict[str, Array] = {}
    for path in paths:
        if path.stem in arrays:
            raise UserError(f"It holds several arrays named {path.stem}. Give the folder of one dataset.")
        with _damage("NumPy", ValueError), path.open("rb") as file:
            old = np.lib.format.read_magic(file) == (1, 0)
            shape, _, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(
                file
            )
            if not dtype.hasobject and path.stat().st_size < file.tell() + math.prod(shape) * dtype.itemsize:
                raise ValueError(f"{path.name} ends early")
        arrays[path.stem] = _Npy(path, shape, dtype)
    return arrays


@dataclass
class _Hdf5:
    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, index: Any) -> np.ndarray:
        with _damage("HDF5", OSError), h5py.File(self.path, "r", locking=False) as file:
            values = np.asarray(file[self.name][index])
            if h5py.check_ref_dtype(values.dtype):  # MATLAB's cell of strings
                texts = [_stored(file[reference])[()].astype("<u2").tobytes() for reference in values.ravel()]
                return np.array([text.decode("utf-16-le") for text in texts]).reshape(values.shape)
        return values["real"] + 1j * values["imag"] if values.dtype.names == ("real", "imag") else values


def open_hdf5(path: Path) -> dict[str, Array]:
    """MATLAB's files of version 7.3 are HDF5 too."""
    arrays: dict[str, Array] = {}
    with _damage("HDF5", OSError, RuntimeError, KeyError), h5py.File(path, "r", locking=False) as file:
        links: dict[str, object] = {}
        file.visititems_links(links.__setitem__)
        for name, link in links.items():
            if isinstance(link, h5py.ExternalLink):
                raise UserError(f"Its {name} is a link to another file, which is never followed.")
        for name in links:
            if not name.startswith("#") and isinstance(item := file.get(name), h5py.Dataset) and item.shape:
                if _stored(item).nbytes > allowed_size(path):
                    raise UserError(f"Its {name} expands to {item.nbytes / 1e9:,.1f} GB, far beyond the file's size.")
                dtype = np.dtype(np.complex64) if item.dtype.names == ("real", "imag") else item.dtype
                arrays[name] = _Hdf5(path, name, item.shape, dtype)
    return arrays


def _stored(item: h5py.Dataset) -> h5py.Dataset:
    if item.is_virtual or item.external:
        raise UserError(f"Its {item.name} is a link to another file, which is never followed.")
    return item


def open_matlab(path: Path, scratch: Path) -> dict[str, Array]:
    """Versions 5 to 7, whose arrays are under 2 GB each."""
    from scipy.io import matlab

    with _damage("MATLAB", OSError, ValueError, TypeError, IndexError, zlib.error, matlab.MatReadError):
        for name, shape, _ in matlab.whosmat(str(path), appendmat=False):
            if math.prod(shape) > allowed_size(path):
                raise UserError(f"Its {name} expands far beyond the file's size.")
        variables = matlab.loadmat(str(path), appendmat=False, squeeze_me=True)
    arrays: dict[str, Array] = {}
    for name, values in variables.items():
        if isinstance(values, np.ndarray) and not name.startswith("__") and not values.dtype.names:
            texts = values.dtype.hasobject and all(isinstance(value, str) for value in values.flat)
            if texts or not values.dtype.hasobject:
                values = values.astype(str) if texts else values
                require_space(scratch, values.nbytes)
                np.save(target := scratch / f"{len(arrays)}.npy", values)
                arrays[name] = _Npy(target, values.shape, values.dtype)
    return arrays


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
        _damage("Parquet", OSError, pa.ArrowInvalid),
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
            with target.open("wb") as out:
                for batch in file.iter_batches(1024, columns=columns):
                    values = np.stack(_same_shape([_rectangular(column) for column in batch.columns]), 1)
                    shapes.add(values.shape[1:])
                    out.write(values.astype(np.float32).data)
                    if len(shapes) > 1:
                        raise UserError(_RAGGED)
                    if out.tell() > allowed_size(path):
                        raise UserError(f"Its {name} expands far beyond the file's size.")
            arrays[name] = _Raw(target, _squeezed(file.metadata.num_rows, shapes), np.dtype(np.float32))
    return arrays


_RAGGED = "Its frames differ in length, or some are missing."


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
