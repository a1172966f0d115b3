"""NumPy's .npy and .npz files."""

import math
from pathlib import Path
from tokenize import TokenError

import numpy as np

from amc.data.formats.archives import unpack
from amc.data.formats.containers.pickles import open_pickle
from amc.data.formats.containers.stored import Mapped, Spill, Unreadable, strides
from amc.data.formats.containers.tree import insert
from amc.data.formats.names import natural
from amc.data.formats.signatures import damage
from amc.errors import UserError


def open_npy(path: Path, spill: Spill) -> object:
    with damage("NumPy file", ValueError, TokenError), path.open("rb") as file:
        old = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, fortran, dtype = read_header(file)
        offset = file.tell()
        if not dtype.hasobject and path.stat().st_size < offset + math.prod(shape) * dtype.itemsize:
            raise ValueError(f"{path.name} ends early")
    if not dtype.hasobject:
        return Mapped(path, offset, shape, dtype, strides(shape, dtype, fortran))
    try:
        return open_pickle(path, spill, offset)
    except UserError as error:
        return Unreadable(f"Its array {path.stem} holds Python objects. {error}")


def open_npz(path: Path, spill: Spill) -> object:
    folder = unpack(path, spill.folder())
    files = {file.relative_to(folder).with_suffix("").as_posix(): file for file in folder.rglob("*.npy")}
    tree: dict[str, object] = {}
    for name in sorted(files, key=natural):
        insert(tree, name.split("/"), open_npy(files[name], spill))
    return tree
