"""Raw captures, interleaved I and Q without a header."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from amc.data.formats.captures.recording import Recording, describe
from amc.data.formats.samples import to_unit
from amc.errors import UserError, unknown

_FORMATS = {
    "cf32": ("<f4", "cf32_le"),
    "cf64": ("<f8", "cf64_le"),
    "cs16": ("<i2", "ci16_le"),
    "cu16": ("<u2", "cu16_le"),
    "cs8": ("i1", "ci8"),
    "cu8": ("u1", "cu8"),
}
"""A value's type in NumPy, and a sample's in SigMF."""

EXTENSIONS = {
    **{f".{name}": name for name in _FORMATS},
    **dict.fromkeys((".cfile", ".complex", ".fc32"), "cf32"),
    **{".fc64": "cf64", ".sc16": "cs16", ".ci16": "cs16", ".sc8": "cs8", ".ci8": "cs8"},
    # Universal Radio Hacker counts the bits of a whole pair.
    **{".complex16s": "cs8", ".complex16u": "cu8", ".complex32s": "cs16", ".complex32u": "cu16"},
}


@dataclass(frozen=True)
class Samples:
    """Reads a file of samples, in chunks that may have other bytes between them."""

    path: Path
    dtype: np.dtype
    starts: tuple[int, ...] = (0,)
    """Each chunk's first sample."""
    offsets: tuple[int, ...] = (0,)
    """And its first byte."""
    real: bool = False

    def __call__(self, start: int, count: int) -> np.ndarray:
        width, stop, pieces = 1 if self.real else 2, start + count, []
        for chunk in range(bisect_right(self.starts, start) - 1, bisect_right(self.starts, stop - 1)):
            first = max(start, self.starts[chunk])
            last = min([stop, *self.starts[chunk + 1 : chunk + 2]])
            offset = self.offsets[chunk] + (first - self.starts[chunk]) * width * self.dtype.itemsize
            pieces.append(np.fromfile(self.path, self.dtype, width * (last - first), offset=offset))
        values = to_unit(pieces[0] if len(pieces) == 1 else np.concatenate(pieces))
        return values if self.real else values.view(np.complex64)


def open_raw(file: Path, name: str, sample_format: str | None) -> Recording:
    form = sample_format or EXTENSIONS.get(file.suffix.lower())
    if form is None:
        raise UserError(f"The extension of {name} does not tell its format. Give --sample-format, or move it.")
    if form not in _FORMATS:
        raise unknown("sample format", form, _FORMATS)
    dtype, datatype = np.dtype(_FORMATS[form][0]), _FORMATS[form][1]
    total = file.stat().st_size // (2 * dtype.itemsize)
    metadata = describe(datatype, *_tuning(file.name))
    return Recording(name=name, data=file, edges=[0, total], read=Samples(file, dtype), metadata=metadata)


def _tuning(name: str) -> tuple[float | None, float | None]:
    """The sample rate and frequency, from the names that Gqrx and rtl_433 give their captures."""
    if gqrx := re.search(r"gqrx_\d{8}_\d{6}_(\d+)_(\d+)_fc", name):
        return float(gqrx[2]), float(gqrx[1])
    if rtl := re.search(r"_(\d+(?:\.\d+)?)M_(\d+(?:\.\d+)?)k\.", name):
        return float(f"{rtl[2]}e3"), float(f"{rtl[1]}e6")
    return None, None
