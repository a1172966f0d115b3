"""Raw captures, interleaved I and Q without a header."""

from functools import partial
from pathlib import Path

import numpy as np

from amc.data.formats.captures import Recording
from amc.errors import UserError, unknown

_FORMATS = {"cf32": ("<f4", 0.0, 1), "cs16": ("<i2", 0.0, 2**15), "cs8": ("i1", 0.0, 2**7), "cu8": ("u1", 127.5, 2**7)}
"""A value's type, its zero and its full scale."""
_SIGMF_TYPES = {"cf32": "cf32_le", "cs16": "ci16_le", "cs8": "ci8", "cu8": "cu8"}

EXTENSIONS = {
    **{f".{name}": name for name in _FORMATS},
    **dict.fromkeys((".cfile", ".complex", ".fc32"), "cf32"),
    # Universal Radio Hacker counts the bits of a whole pair.
    ".complex16s": "cs8",
    ".complex16u": "cu8",
    ".complex32s": "cs16",
}
_NOT_SAMPLES = (".parquet", ".txt", ".md", ".json", ".xml", ".csv", ".png", ".jpg", ".pdf", ".log", ".db", ".ini")


def may_hold_samples(file: Path) -> bool:
    return file.suffix.lower() not in _NOT_SAMPLES and file.name not in ("README", "LICENSE")


def open_raw(file: Path, name: str, sample_format: str | None) -> Recording:
    form = sample_format or EXTENSIONS.get(file.suffix.lower())
    if form is None:
        raise UserError(f"The extension of {name} does not tell its format. Give --sample-format, or move it.")
    if form not in _FORMATS:
        raise unknown("sample format", form, _FORMATS)
    return Recording(
        name=name,
        data=file,
        edges=[0, file.stat().st_size // (2 * np.dtype(_FORMATS[form][0]).itemsize)],
        read=partial(_read, file, form),
        metadata={
            "global": {"core:datatype": _SIGMF_TYPES[form], "core:version": "1.2.0"},
            "captures": [{"core:sample_start": 0}],
        },
    )


def _read(path: Path, form: str, start: int, count: int) -> np.ndarray:
    dtype, zero, scale = _FORMATS[form]
    values = np.fromfile(path, dtype, 2 * count, offset=2 * start * np.dtype(dtype).itemsize)
    return ((values.astype(np.float32) - zero) / scale).view(np.complex64)
