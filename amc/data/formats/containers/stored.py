"""Arrays that stay on disk until they are indexed."""

import math
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np

from amc.data.formats.signatures import damage
from amc.errors import UserError
from amc.system.cache import require_space

_SMALL = 2**20
RAGGED = "Its frames differ in length, or some are missing."


class Array(Protocol):
    """Picklable, and read only where it is indexed."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, index: Any) -> np.ndarray: ...


def is_array(value: object) -> bool:
    return hasattr(value, "shape") and not isinstance(value, np.generic)


def size(array: Array) -> int:
    return math.prod(array.shape)


def squeezed(shape: Iterable[int]) -> tuple[int, ...]:
    return tuple(length for length in shape if length != 1)


def is_one_signal(array: Array) -> bool:
    """One row of values, or an I and a Q."""
    shape = squeezed(array.shape)
    return len(shape) == 1 or (len(shape) == 2 and 2 in shape and array.dtype.kind != "c")


@dataclass(frozen=True)
class Mapped:
    """A stretch of a file."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    strides: tuple[int, ...] | None = None

    def __getitem__(self, index: Any) -> np.ndarray:
        if not size(self):
            return np.empty(self.shape, self.dtype)[index]
        with damage(f"file {self.path.name}", ValueError, TypeError):
            content = np.memmap(self.path, np.uint8, "r")
            values = np.asarray(np.ndarray(self.shape, self.dtype, content, self.offset, self.strides)[index])
        return values.copy() if values.nbytes < _SMALL else values  # A view keeps the file open.


def strides(shape: tuple[int, ...], dtype: np.dtype, fortran: bool) -> tuple[int, ...]:
    return tuple(dtype.itemsize * math.prod(shape[:n] if fortran else shape[n + 1 :]) for n in range(len(shape)))


@dataclass(frozen=True)
class Field:
    """Of an array of records."""

    records: Array
    name: str

    @property
    def shape(self) -> tuple[int, ...]:
        return self.records.shape + self.records.dtype[self.name].shape

    @property
    def dtype(self) -> np.dtype:
        return self.records.dtype[self.name].base

    def __getitem__(self, index: Any) -> np.ndarray:
        return self.records[index][self.name] if isinstance(index, slice) else self.records[...][self.name][index]


@dataclass(frozen=True)
class Unreadable:
    """Something that matters only if it turns out to be needed."""

    why: str
    shape: tuple[int, ...] = (0,)
    dtype: np.dtype = np.dtype("V1")  # noqa: RUF009

    def __getitem__(self, index: Any) -> np.ndarray:
        raise UserError(self.why)


class Spill:
    """One file for the arrays that a container gives only in memory."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self.path = self.folder() / "arrays"
        self._file = self.path.open("wb", buffering=0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def write(self, content: Any) -> int:
        """Returns where the bytes of `content` start."""
        offset, view = self._file.tell(), memoryview(content)
        if view.nbytes > _SMALL:
            require_space(self._scratch, view.nbytes)
        while view:
            view = view[self._file.write(view) :]
        return offset

    def keep(self, values: np.ndarray) -> Mapped:
        fortran = values.flags.f_contiguous
        offset = self.write(values.ravel("F" if fortran else "C").view(np.uint8))
        return Mapped(self.path, offset, values.shape, values.dtype, strides(values.shape, values.dtype, fortran))

    def join(self, pieces: Iterable[np.ndarray], limit: int) -> Mapped:
        """The `pieces` along their first axis, in the type of the first, and of `limit` bytes at most."""
        offset, rows, first = self._file.tell(), 0, None
        for piece in pieces:
            first = piece[:0] if first is None else first
            if piece.shape[1:] != first.shape[1:]:
                raise UserError(RAGGED)
            if self.write(piece.astype(first.dtype, "C", copy=False).ravel().view(np.uint8)) - offset > limit:
                raise UserError("Its frames expand far beyond the file's size.")
            rows += len(piece)
        first = np.empty(0) if first is None else first
        return Mapped(self.path, offset, (rows, *first.shape[1:]), first.dtype)
