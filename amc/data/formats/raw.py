"""Raw captures, interleaved I and Q without a header, in a folder for each class."""

import os
from functools import partial
from pathlib import Path

import numpy as np

from amc.data.formats.captures import Segment, cut
from amc.data.options import Reading
from amc.data.source import Source
from amc.errors import UserError, unknown

_FORMATS = {"cf32": ("<f4", 0.0, 1), "cs16": ("<i2", 0.0, 2**15), "cs8": ("i1", 0.0, 2**7), "cu8": ("u1", 127.5, 2**7)}
"""A value's type, its zero and its full scale."""

EXTENSIONS = {
    **{f".{name}": name for name in _FORMATS},
    **dict.fromkeys((".cfile", ".complex", ".fc32"), "cf32"),
    # Universal Radio Hacker counts the bits of a whole pair.
    ".complex16s": "cs8",
    ".complex16u": "cu8",
    ".complex32s": "cs16",
}
_NOT_SAMPLES = (".txt", ".md", ".json", ".xml", ".csv", ".png", ".jpg", ".pdf", ".log", ".db", ".ini")


def read_raw(files: list[Path], folder: Path, reading: Reading) -> Source:
    if reading.sample_format and reading.sample_format not in _FORMATS:
        raise unknown("sample format", reading.sample_format, _FORMATS)
    files = [f for f in files if f.suffix.lower() not in _NOT_SAMPLES and f.name not in ("README", "LICENSE")]
    labels = labels_from_folders(files)
    segments = []
    for file in files:
        name, form = str(file.relative_to(folder)), reading.sample_format or EXTENSIONS.get(file.suffix.lower())
        if form is None:
            raise UserError(f"The extension of {name} does not tell its format. Give --sample-format, or move it.")
        if file not in labels:
            raise UserError(f"{name} has no class. Put the captures of each class in a folder named for it.")
        count = file.stat().st_size // (2 * np.dtype(_FORMATS[form][0]).itemsize)
        segments.append(
            Segment(recording=name, label=labels[file], start=0, count=count, read=partial(_read, file, form))
        )
    return cut(segments, reading)


def labels_from_folders(files: list[Path]) -> dict[Path, str]:
    """A file's class is the first folder in its path that the files do not all share."""
    root = os.path.commonpath([file.parent for file in files]) if files else ""
    paths = {file: file.relative_to(root).parts for file in files}
    return {file: parts[0] for file, parts in paths.items() if len(parts) > 1 and not parts[0].endswith(".sigmf")}


def _read(path: Path, form: str, start: int, count: int) -> np.ndarray:
    dtype, zero, scale = _FORMATS[form]
    values = np.fromfile(path, dtype, 2 * count, offset=2 * start * np.dtype(dtype).itemsize)
    return ((values.astype(np.float32) - zero) / scale).view(np.complex64)
