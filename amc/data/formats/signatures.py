"""Telling formats, and broken downloads, by their first bytes."""

import re

HEAD_BYTES = 512

_SIGNATURES = {
    "archive": rb"PK\x03\x04|\x1f\x8b|BZh\d|\xfd7zXZ|.{257}ustar",
    "hdf5": rb"\x89HDF\r\n\x1a\n",
    # Protocols 0 and 1 have no magic number, so this is how a dict begins in them.
    "pickle": rb"\x80[\x02-\x05]|\(dp\d+\r?\n|\(d\(|\}q[\x00\x01]",
}
_BROKEN = {
    rb"\Z": "It is empty. Download it again.",
    rb"version https://git-lfs": "It is a Git LFS pointer, not the data. Run `git lfs pull` to fetch the data.",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|\?xml|head)": (
        "It is a web page, probably a download's error or login page. Download the data in a browser."
    ),
}


def recognise(head: bytes) -> str | None:
    return next((name for name, start in _SIGNATURES.items() if re.match(start, head, re.DOTALL)), None)


def diagnose(head: bytes) -> str:
    """Why a file that begins with `head` cannot be read."""
    return next(
        (why for start, why in _BROKEN.items() if re.match(start, head, re.DOTALL)),
        "It is not a RadioML pickle or HDF5 file, nor a tar or zip archive of one.",
    )
