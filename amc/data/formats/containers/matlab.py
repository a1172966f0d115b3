"""MATLAB files of versions 5 to 7, whose arrays are under 2 GB each. Those of version 7.3 are HDF5."""

import math
import warnings
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from amc.data.formats.account import progress_if_large
from amc.data.formats.archives import allowed_size
from amc.data.formats.containers.stored import Spill, Unreadable
from amc.data.formats.signatures import damage
from amc.errors import UserError

OBJECT = Unreadable(
    "It holds a MATLAB categorical, string or table, which only MATLAB can read. "
    "Save labels with cellstr(labels), and a table with table2struct."
)


def open_matlab(path: Path, _: Spill) -> object:
    from scipy.io import matlab

    errors = OSError, ValueError, TypeError, IndexError, zlib.error, matlab.MatReadError
    with (
        damage("MATLAB file", *errors),
        progress_if_large(f"Reading {path.name}", path),
        warnings.catch_warnings(action="ignore"),
    ):
        with suppress(TypeError):  # It fails at a MATLAB object, which has no shape.
            for name, shape, _kind in matlab.whosmat(str(path), appendmat=False):
                if math.prod(shape) > allowed_size(path):
                    raise UserError(f"Its {name} expands far beyond the file's size.")
        variables = matlab.loadmat(str(path), appendmat=False, simplify_cells=True)
    return {name: _plain(value) for name, value in variables.items() if not name.startswith("__")}


def _plain(value: Any) -> object:
    """With every struct as a dict, which `loadmat` leaves undone within some cell arrays."""
    from scipy.io import matlab

    if isinstance(value, matlab.MatlabOpaque):
        return OBJECT
    if isinstance(value, matlab.mat_struct):
        value = {name: item for name, item in vars(value).items() if not name.startswith("_")}
    if isinstance(value, np.ndarray) and value.dtype.kind == "O":
        value = value.tolist()
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return value if isinstance(value, np.ndarray) and value.size else value if np.isscalar(value) else None
