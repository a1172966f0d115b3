"""RadioML 2018.01A: frames X (frames, length, 2), one-hot labels Y and SNRs Z."""

from functools import partial
from pathlib import Path

import h5py
import numpy as np

from amc.data.catalog import LAYOUTS
from amc.data.source import Frames, Source, part_spans, spans
from amc.errors import UserError


def read_hdf5(path: Path) -> Source:
    classes = LAYOUTS["2018"].classes
    try:
        with h5py.File(path, "r", locking=False) as file:
            x, y, z = (_array(file, name) for name in "XYZ")
            if x.ndim != 3 or x.shape[2] != 2 or y.shape != (len(x), len(classes)) or z.size != len(x):
                raise UserError(
                    f"Its X, Y and Z have the shapes {x.shape}, {y.shape} and {z.shape}. "
                    "RadioML 2018 has (frames, length, 2), (frames, 24) and (frames, 1)."
                )
            frames, length, _ = x.shape
            if not frames:
                raise UserError("It holds no frames.")
            columns = np.concatenate([_hot_column(y[span]) for span in spans(frames, 2**16)])
            snrs = z[()].reshape(-1).astype(np.float32)
    except OSError as error:
        raise UserError(f"The HDF5 file is truncated or damaged ({error}). Download it again.") from None
    present, labels = np.unique(columns, return_inverse=True)
    return Source(
        classes=[classes[column] for column in present],
        length=length,
        labels=labels,
        snrs=snrs,
        parts=[(span.stop - span.start, partial(_load, path, span)) for span in part_spans(frames, length)],
    )


def _array(file: h5py.File, name: str) -> h5py.Dataset:
    link = file.get(name, getlink=True)
    if link is None:
        raise UserError(f"It has no array {name}, only: {', '.join(file) or 'nothing'}.")
    array = file[name] if isinstance(link, h5py.HardLink) else None
    if not isinstance(array, h5py.Dataset) or array.is_virtual or array.external:
        raise UserError(f"Its {name} is a link or a group, not an array stored in the file itself.")
    if array.dtype.kind not in "fiub":
        raise UserError(f"Its {name} holds values of type {array.dtype}, not real numbers.")
    return array


def _hot_column(one_hot: np.ndarray) -> np.ndarray:
    if (np.count_nonzero(one_hot, axis=1) != 1).any():
        raise UserError("Its Y is not one-hot: some frames have no class, or several.")
    return (one_hot != 0).argmax(1)


def _load(path: Path, span: slice) -> Frames:
    try:
        with h5py.File(path, "r", locking=False) as file:
            return file["X"][span].swapaxes(1, 2)
    except OSError as error:
        raise UserError(f"Its frames from {span.start:,} on are damaged ({error}).") from None
