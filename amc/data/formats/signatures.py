"""Telling formats, and broken downloads, by their first bytes."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from amc.errors import UserError

_SIGNATURES = {
    "hdf5": rb"\x89HDF\r\n\x1a\n|MATLAB 7\.3",
    "matlab": rb"MATLAB 5\.0",
    "parquet": rb"PAR1",
    "npy": rb"\x93NUMPY",
    "archive": rb"PK\x03\x04|\x1f\x8b|BZh\d|\xfd7zXZ|.{257}ustar",
    # Protocols 0 and 1 have no magic number, so this is how a dict begins in them.
    "pickle": rb"\x80[\x02-\x05]|\(dp\d+\r?\n|\(d\(|\}q[\x00\x01]",
}
_UNUSABLE = {
    rb"\Z": "It is empty. Download it again.",
    rb"version https://git-lfs": "It is a Git LFS pointer, not the data. Run `git lfs pull` to fetch the data.",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|\?xml|head)": (
        "It is a web page, probably a download's error or login page. Download the data in a browser."
    ),
    _SIGNATURES["npy"]: "It is one array, without labels. Give the folder that holds it and the labels' array.",
}


def recognise(path: Path) -> str | None:
    head = _head(path)
    return next((name for name, start in _SIGNATURES.items() if re.match(start, head, re.DOTALL)), None)


def diagnose(path: Path) -> str:
    """Why a file cannot be read."""
    head = _head(path)
    return next(
        (why for start, why in _UNUSABLE.items() if re.match(start, head, re.DOTALL)),
        "It is not a pickle, HDF5, NumPy, MATLAB, Parquet or SigMF file, nor a tar or zip archive. "
        "For HisarMod or raw captures, give their folder.",
    )


@contextmanager
def damage(kind: str, *errors: type[Exception]) -> Iterator[None]:
    """Turn a library's `errors` on reading into the cause that users know."""
    try:
        yield
    except errors as error:
        if getattr(error, "errno", None):  # the disk's fault, not the file's
            raise
        raise UserError(f"The {kind} is truncated or damaged ({error}). Download it again.") from None


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(512)
