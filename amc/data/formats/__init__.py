"""One reader for each format. A file is recognised by its content, whatever its name."""

from pathlib import Path

from amc.data.formats.archives import unpack
from amc.data.formats.hdf5 import read_hdf5
from amc.data.formats.pickles import read_pickle
from amc.data.formats.signatures import HEAD_BYTES, diagnose, recognise
from amc.data.source import Source
from amc.errors import UserError


def read_source(path: Path, scratch: Path) -> Source:
    """Open the file at `path`. Its parts may load from files that the reader leaves in `scratch`."""
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    match recognise(head):
        case "pickle":
            return read_pickle(path, scratch)
        case "hdf5":
            return read_hdf5(path)
        case "archive":
            return read_source(unpack(path, scratch), scratch)
    raise UserError(diagnose(head))
