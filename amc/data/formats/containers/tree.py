"""From dicts, lists, tuples, structs and cell arrays to a tree of named arrays."""

import math
import numbers
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from amc.data.formats.archives import allowed_size
from amc.data.formats.containers.stored import Array, Field, Spill, is_array, is_one_signal, size, squeezed
from amc.data.formats.names import parse
from amc.errors import UserError

MAX_ARRAYS = 1_000_000
TOO_MANY = f"It holds over {MAX_ARRAYS:,} arrays. Stack the frames into fewer."
_MAX_DEPTH = 32
_KEPT_IN_MEMORY = 16
"""Values. Larger arrays go to disk, so that no task is sent frames."""
_PLAIN = (str, bytes, numbers.Number, np.generic, type(None))
_WRITTEN_CELL = re.compile(r"\(b?'(.+)', (-?\d+(?:\.\d+)?)\)")
"""RadioML's key as text, which is all that HDF5 and .npz take."""

Branches = Iterator[tuple[tuple[str, ...], Array]]


def branches(content: object, file: Path, spill: Spill) -> Branches:
    """Each array in the `content` of `file`, with its path. A list of records gives an array for each field."""
    return _Walk(allowed_size(file), spill).visit(content, ())


class _Walk:
    def __init__(self, limit: int, spill: Spill) -> None:
        self._bytes_left, self._spill, self._visited = limit, spill, 0

    def visit(self, value: Any, path: tuple[str, ...]) -> Branches:
        self._visited += 1
        if self._visited > 2 * MAX_ARRAYS:
            raise UserError(TOO_MANY)
        if len(path) > _MAX_DEPTH:
            raise UserError(f"Its content is nested over {_MAX_DEPTH} deep.")
        if isinstance(value, np.ndarray) and value.dtype.kind == "O":
            value = value.reshape(squeezed(value.shape)).tolist()
        role = parse(path[-1]).role if path else None
        if isinstance(value, dict) and role in ("label", "classes") and (classes := _class_list(value)):
            value, path = classes, (*path[:-1], "classes")
        if isinstance(value, _PLAIN) and value is not None:
            value = np.asarray(value)
        if isinstance(value, list | tuple):
            value = dict(enumerate(value)) if _are_columns(value, role) else self._sequence(value)
        if isinstance(value, dict):
            for name, item in _named(value):
                yield from self.visit(item, (*path, name) if name else path)
        elif is_array(value) and value.dtype.names:
            for name in value.dtype.names:
                yield from self.visit(
                    value[name] if isinstance(value, np.ndarray) else Field(value, name), (*path, name)
                )
        elif is_array(value):
            self._spend(size(value) * value.dtype.itemsize)
            large = isinstance(value, np.ndarray) and value.size > _KEPT_IN_MEMORY and value.dtype.kind in "fiuc"
            yield path, self._spill.keep(value) if large else value

    def _spend(self, size: int) -> None:
        """A pickle can refer to one array, or one list, any number of times."""
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise UserError("Its arrays expand far beyond the file's size.")

    def _sequence(self, items: Sequence[Any]) -> object:
        """One array, a dict of columns, or else the items by their numbers."""
        if not items:
            return None
        if all(isinstance(item, _PLAIN) for item in items):
            return _column(items)
        # A short tuple holds different things, and a list holds many of a kind.
        if isinstance(items, list) or len(items) > 6:
            if all(is_array(item) and item.dtype.kind != "O" for item in items):
                if all(size(item) == 1 for item in items):
                    return _column([item[...].item() for item in items])
                if len({(squeezed(item.shape), item.dtype) for item in items}) == 1 and is_one_signal(items[0]):
                    rows = (item[...].reshape(1, *squeezed(item.shape)) for item in items)
                    return self._spill.join(rows, self._bytes_left)
            elif all(isinstance(item, dict) and item.keys() == items[0].keys() for item in items):
                if all(map(_is_one_value, items[0].values())):
                    self._spend(len(items) * len(items[0]))
                    return {key: [item[key] for item in items] for key in items[0]}
            elif all(isinstance(item, list | tuple) and len(item) == len(items[0]) for item in items):
                table = self._rows(items)
                return dict(enumerate(items)) if table is None else table
        return dict(enumerate(items))

    def _rows(self, rows: Sequence[Sequence[Any]]) -> object:
        self._spend(len(rows) * len(rows[0]))
        kinds = {"plain" if isinstance(v, _PLAIN) else "array" if is_array(v) else type(v) for v in rows[0]}
        if kinds in ({"plain"}, {list}, {tuple}):
            shape: list[int] = []
            inner: Any = rows
            while isinstance(inner, list | tuple) and inner and len(shape) < _MAX_DEPTH:
                shape.append(len(inner))
                inner = inner[0]
            self._spend(math.prod(shape))
            try:
                values = np.array(rows) if isinstance(inner, _PLAIN) else None
            except ValueError:  # ragged
                return None
            return None if values is None or values.dtype.kind == "O" else values
        if len(kinds) > 1 and all(map(_is_one_value, rows[0])):
            return dict(enumerate(map(list, zip(*rows, strict=True))))
        return None


def _are_columns(items: Sequence[Any], role: str | None) -> bool:
    """Whether they are arrays of SNRs or labels, each for one of several arrays of frames. One-hot rows are not."""
    if role not in ("label", "snr") or not items or not is_array(items[0]) or size(items[0]) <= 2:
        return False
    return role == "snr" or items[0].dtype.kind not in "fiub" or any(item[...].sum() != 1 for item in items[:2])


def _is_one_value(value: Any) -> bool:
    """Of one frame: its samples, or something said of it."""
    if isinstance(value, list | tuple):
        return (
            len(value) == 2
            or not value
            or isinstance(value[0], _PLAIN)
            or (isinstance(value[0], list) and len(value[0]) == 2)
        )
    return isinstance(value, _PLAIN) or (is_array(value) and (size(value) <= 1 or is_one_signal(value)))


def _column(items: Sequence[Any]) -> np.ndarray:
    """None is a missing value."""
    if any(isinstance(item, str | bytes) for item in items):
        return np.array(["" if item is None else _text(item) for item in items])
    values = np.array([np.nan if item is None else item for item in items])
    return values.astype(str) if values.dtype.kind == "O" else values


def _class_list(mapping: dict[Any, Any]) -> list[str] | None:
    """From {"BPSK": 0, ...} or {0: "BPSK", ...}."""
    for pairs in (list(mapping.items()), [(value, key) for key, value in mapping.items()]):
        typed = all(isinstance(number, int) and isinstance(name, str) for number, name in pairs)
        if typed and sorted(number for number, _ in pairs) in (list(range(n, n + len(pairs))) for n in (0, 1)):
            return [name for _, name in sorted(pairs)]
    return None


def _named(mapping: dict[Any, Any]) -> Iterator[tuple[str, Any]]:
    """RadioML's keys, (class, SNR), are sorted so that the order of the dict does not matter."""
    cells = []
    for key, value in mapping.items():
        if isinstance(key, str) and (written := _WRITTEN_CELL.fullmatch(key)):
            key = written[1], float(written[2])
        match key:
            case (str() | bytes() as name, numbers.Real() as snr) | (numbers.Real() as snr, str() | bytes() as name):
                cells.append((_text(name).strip(), float(snr), _text(name), value))
            case (numbers.Integral() as number, numbers.Real() as snr):
                cells.append((str(number), float(snr), str(number), value))
            case _:
                yield " ".join(map(_text, key)) if isinstance(key, tuple) else _text(key), value
    for label, level, spelled, frames in sorted(cells, key=lambda cell: cell[:3]):
        yield f"({spelled}, {level:g})", {"frames": frames, "class": label, "SNR": level}


def _text(value: object) -> str:
    return value.decode("latin1") if isinstance(value, bytes) else str(value) if isinstance(value, _PLAIN) else "?"


def insert(tree: dict[str, Any], path: Sequence[str], value: object) -> None:
    """Put `value` into nested dicts. An array can have children, as HDF5's has attributes: it is then named ""."""
    for name in path[:-1]:
        if not isinstance(tree.setdefault(name, {}), dict):
            tree[name] = {"": tree[name]}
        tree = tree[name]
    tree[path[-1]] = value
