"""HDF5 files, and MATLAB's of version 7.3."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from amc.data.formats.archives import allowed_size
from amc.data.formats.containers.matlab import OBJECT
from amc.data.formats.containers.pickles import DATAFRAME
from amc.data.formats.containers.stored import Spill
from amc.data.formats.containers.torchsig import is_torchsig, open_torchsig
from amc.data.formats.containers.tree import MAX_ARRAYS, TOO_MANY, insert
from amc.data.formats.names import natural, parse
from amc.data.formats.signatures import damage
from amc.errors import UserError

_COMPLEX = ("real", "imag")
_SMALL_BYTES = 2**16
"""Such arrays are copied out at once. Opening the file for each takes longer, the more of them it has."""


@dataclass(frozen=True)
class _Dataset:
    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, index: Any) -> np.ndarray:
        with damage("HDF5 file", OSError), h5py.File(self.path, "r", locking=False) as file:
            return _joined(np.asarray(file[self.name][index]))


def open_hdf5(path: Path, spill: Spill) -> object:
    errors = OSError, RuntimeError, KeyError, ValueError, TypeError
    with damage("HDF5 file", *errors), h5py.File(path, "r", locking=False) as file:
        if is_torchsig(file):
            return open_torchsig(file, lambda name: _checked(_item(file, name), path), spill, allowed_size(path))
        links: dict[str, object] = {}
        file.visititems_links(links.__setitem__)
        for name, link in links.items():
            if isinstance(link, h5py.ExternalLink):
                raise _linked(name)
        names = sorted((name for name in links if not name.startswith("#")), key=natural)
        if len(names) > MAX_ARRAYS:
            raise UserError(TOO_MANY)
        tree = _attributes(file)
        for name in names:
            if (item := file.get(name)) is not None:
                value = _value(item, name, path) if isinstance(item, h5py.Dataset) else {}
                if isinstance(value, _Dataset) and item.nbytes <= _SMALL_BYTES and item.dtype.kind in "fiuc":
                    value = spill.keep(item[()])
                insert(tree, name.split("/"), value)
                for key, value in _attributes(item).items():
                    insert(tree, [*name.split("/"), key], value)
    return tree


def _attributes(item: Any) -> dict[str, Any]:
    """Those that name classes, or say one thing of all the frames."""
    names = list(item.attrs)
    if "pandas_type" in names:
        raise UserError(DATAFRAME)
    meant = {name: role for name in names if (role := parse(name).role) and role != "iq" and not parse(name).rest}
    values = {name: np.asarray(item.attrs[name]) for name in meant}
    return {name: v for name, v in values.items() if v.size == 1 or meant[name] == "classes" or v.dtype.kind in "OSU"}


def _value(item: h5py.Dataset, name: str | None, path: Path) -> object:
    """`name` is None within a cell array."""
    _checked(item, path)
    attributes = list(item.attrs)
    kind = np.asarray(item.attrs["MATLAB_class"]).astype(str) if "MATLAB_class" in attributes else None
    if item.shape is None or "MATLAB_empty" in attributes:
        return None
    if "MATLAB_object_decode" in attributes:
        return OBJECT
    if h5py.check_ref_dtype(item.dtype):
        cells = np.empty(item.shape, object)
        for place, reference in np.ndenumerate(item[()]):
            cells[place] = _cell(item.file[reference], path)
        return cells.T
    if kind == "char" or (kind is None and name is None and item.dtype == np.uint16):
        rows = [row.astype("<u2").tobytes().decode("utf-16-le", "replace") for row in np.atleast_2d(item[()].T)]
        return rows[0] if len(rows) == 1 else rows
    if name is None or item.size <= 1 or item.dtype.kind == "O":
        return _joined(np.asarray(item[()]))
    return _Dataset(path, name, item.shape, np.dtype(np.complex64) if item.dtype.names == _COMPLEX else item.dtype)


def _cell(item: Any, path: Path) -> object:
    if isinstance(item, h5py.Group):
        return {name: _cell(item[name], path) for name in item}
    return _value(item, None, path)


def _item(file: h5py.File, name: str) -> h5py.Dataset:
    steps = name.split("/")
    for depth in range(len(steps)):
        if not isinstance(file.get("/".join(steps[: depth + 1]), getlink=True), h5py.HardLink | None):
            raise _linked(name)
    return file[name]


def _checked(item: h5py.Dataset, path: Path) -> h5py.Dataset:
    if item.is_virtual or item.external:
        raise _linked(item.name)
    if item.shape and item.nbytes > allowed_size(path):
        raise UserError(f"Its {item.name} expands to {item.nbytes / 1e9:,.1f} GB, far beyond the file's size.")
    return item


def _linked(name: str) -> UserError:
    return UserError(f"Its {name} is a link to another file, which is never followed.")


def _joined(values: np.ndarray) -> np.ndarray:
    return values["real"] + 1j * values["imag"] if values.dtype.names == _COMPLEX else values
