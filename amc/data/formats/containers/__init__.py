"""Every container, and a folder of them, opened as one tree of named arrays."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from amc.data.formats.containers.hdf5 import open_hdf5
from amc.data.formats.containers.matlab import open_matlab
from amc.data.formats.containers.numpy_files import open_npy, open_npz
from amc.data.formats.containers.parquet import open_parquet
from amc.data.formats.containers.pickles import open_pickle, open_torch
from amc.data.formats.containers.stored import Array, Spill, Unreadable
from amc.data.formats.containers.text import open_text
from amc.data.formats.containers.tree import MAX_ARRAYS, TOO_MANY, branches
from amc.data.formats.files import File, bare_names
from amc.data.formats.names import natural, parse
from amc.data.formats.signatures import breakage, head
from amc.errors import UserError

CONTAINERS: dict[str | None, Callable[[Path, Spill], object]] = {
    "pickle": open_pickle,
    "torch": open_torch,
    "hdf5": open_hdf5,
    "matlab": open_matlab,
    "npy": open_npy,
    "npz": open_npz,
    "parquet": open_parquet,
    "text": open_text,
}
"""By a file's kind. Each gives its content as dicts, lists and tuples of arrays and plain values."""

_TABLES = (".csv", ".tsv")
_BINARY = (".h5", ".hdf5", ".mat", ".npy", ".npz", ".pkl", ".pickle", ".pt", ".parquet")


@dataclass(frozen=True)
class Leaf:
    file: str
    inner: tuple[str, ...]
    """The path within the file."""
    names: tuple[str, ...]
    """The whole path, without extensions."""
    array: Array
    matlab: bool


def is_container(file: File, alone: bool) -> bool:
    """Among other files, a text counts only if it is named or looks like data."""
    if file.kind != "text":
        return file.kind in CONTAINERS
    if alone or file.suffix in _TABLES:
        return not breakage(file.path)
    return file.suffix in (".txt", ".dat") and (
        _has_role(file) or bool(re.fullmatch(rb"[-+\d\s.,;eEij()]+", head(file.path)))
    )


def refuse_broken(file: File) -> None:
    """A file that is named as a container, and is none, is not to be left out in passing."""
    if file.suffix in _BINARY:
        raise UserError(f"{file.name} {breakage(file.path) or 'is damaged, or not what its extension says.'}")


def open_tree(files: list[File], scratch: Path) -> list[Leaf]:
    leaves: list[Leaf] = []
    with Spill(scratch) as spill:
        for file in sorted(files, key=lambda file: natural(file.name)):
            try:
                found = list(branches(CONTAINERS[file.kind](file.path, spill), file.path, spill))
            except UserError as error:
                if len(files) == 1:
                    raise
                if not _is_by_product(file):
                    raise UserError(f"{file.name}: {error}") from None
                found = [((), Unreadable(f"{file.name}: {error}"))]
            outer, matlab = bare_names(file.name.split("/")), head(file.path).startswith(b"MATLAB")
            leaves += [Leaf(file.name, inner, (*outer, *inner), array, matlab) for inner, array in found]
            if len(leaves) > MAX_ARRAYS:
                raise UserError(TOO_MANY)
    return leaves


def _has_role(file: File) -> bool:
    name = parse(bare_names([file.path.name])[0])
    return name.role in ("iq", "label", "snr", "split") and all(map(str.isdecimal, name.rest))


def _is_by_product(file: File) -> bool:
    """Such as a table of results or a trained model, which need not be readable."""
    if file.kind == "text":
        return not _has_role(file) and not re.search(rb"([-+\d.eEij()]+[,;\s]+){32}", head(file.path))
    return bool(re.search(r"(?i)model|weights|checkpoint|ckpt|scaler|encoder|history", file.path.name))
