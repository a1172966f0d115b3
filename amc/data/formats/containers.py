"""HDF5, NumPy and MATLAB files, opened as named arrays that are read only where indexed."""

import math
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from amc.data.formats.archives import allowed_size
from amc.data.formats.arrays import Array
from amc.data.formats.signatures import damage
from amc.errors import UserError
from amc.system.cache import require_space
from amc.system.console import note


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
        with damage("NumPy file", ValueError):
            return np.asarray(np.load(self.path, mmap_mode="r")[index])


def open_npy_files(paths: list[Path]) -> dict[str, Array]:
    """The files of a folder, or of an unpacked .npz."""
    arrays: dict[str, Array] = {}
    for path in paths:
        if path.stem in arrays:
            raise UserError(f"It holds several arrays named {path.stem}. Give the folder of one dataset.")
        with damage("NumPy file", ValueError), path.open("rb") as file:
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
        with damage("HDF5 file", OSError), h5py.File(self.path, "r", locking=False) as file:
            values = np.asarray(file[self.name][index])
            if h5py.check_ref_dtype(values.dtype):  # MATLAB's cell of strings
                texts = [_stored(file[reference])[()].astype("<u2").tobytes() for reference in values.ravel()]
                return np.array([text.decode("utf-16-le") for text in texts]).reshape(values.shape)
        return values["real"] + 1j * values["imag"] if values.dtype.names == ("real", "imag") else values


def open_hdf5(path: Path) -> dict[str, Array]:
    """MATLAB's files of version 7.3 are HDF5 too."""
    arrays: dict[str, Array] = {}
    with damage("HDF5 file", OSError, RuntimeError, KeyError), h5py.File(path, "r", locking=False) as file:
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

    with damage("MATLAB file", OSError, ValueError, TypeError, IndexError, zlib.error, matlab.MatReadError):
        for name, shape, _ in matlab.whosmat(str(path), appendmat=False):
            if math.prod(shape) > allowed_size(path):
                raise UserError(f"Its {name} expands far beyond the file's size.")
        note("Reading the MATLAB file")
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
