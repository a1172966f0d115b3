"""The RadioML 2016 family: a pickled dict from (class, SNR) to an array (frames, 2, length).

Nothing that the file names is ever called, not even NumPy, whose unpickling trusts its input. The few
names that such a file needs are replaced with stand-ins that write each array's bytes to a scratch file.
"""

import math
import numbers
import pickle
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from amc.console import progress
from amc.data.source import Frames, Source, part_spans
from amc.errors import UserError

_EXPECTED = "A RadioML pickle is a dict from (class, SNR) to an array of shape (frames, 2, length)."


class _Dtype:
    def __init__(self, code: str, *_: object) -> None:
        if not re.fullmatch(r"[cfiuSU]\d{1,3}", code):
            raise UserError(f"It holds NumPy values of type {code!r}. {_EXPECTED}")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    """Frames that lie in the scratch file, as float32, from byte `offset` on."""

    def __init__(self, spill: Callable[[np.ndarray], int]) -> None:
        self.spill = spill

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, fortran, data = state
        self.fill(data, dtype, shape, "F" if fortran else "C")

    def fill(self, data: Any, dtype: _Dtype, shape: Any, order: Any, axes: Any = None) -> "_Array":
        array = np.frombuffer(_as_bytes(data), dtype.dtype)
        array = array.reshape(shape).transpose(axes) if order == "K" else array.reshape(shape, order=order)
        if array.dtype.kind == "c":
            array = np.stack([array.real, array.imag], 1)
        if array.ndim != 3 or 2 not in array.shape[1:]:
            raise UserError(f"It holds an array of shape {array.shape}. {_EXPECTED}")
        array = array if array.shape[1] == 2 else array.swapaxes(1, 2)
        self.frames, _, self.length = array.shape
        self.offset = self.spill(array)
        return self


def _as_bytes(data: Any, *_: object) -> Any:
    return data.encode("latin1") if isinstance(data, str) else data


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], spill: Callable[[np.ndarray], int]) -> None:
        super().__init__(file, encoding="latin1")
        # Each is a fresh function, so a file that sets attributes on one changes nothing that lasts.
        self._stand_ins: dict[str, Any] = {
            "numpy.ndarray": None,
            "numpy.dtype": lambda *arguments: _Dtype(*arguments),
            "numpy.core.multiarray._reconstruct": lambda *_: _Array(spill),
            "numpy.core.numeric._frombuffer": lambda *state: _Array(spill).fill(*state),
            "numpy.core.multiarray.scalar": lambda kind, data: np.frombuffer(_as_bytes(data), kind.dtype).item(),
            "_codecs.encode": lambda text, _: text,
            "__builtin__.bytes": lambda: b"",
        }

    def find_class(self, module: str, name: str) -> Any:
        qualified = f"{module.replace('numpy._core', 'numpy.core')}.{name}"
        if qualified not in self._stand_ins:
            raise UserError(f"The pickle asks to run {module}.{name}, which was refused. {_EXPECTED}")
        return self._stand_ins[qualified]


def read_pickle(path: Path, scratch: Path) -> Source:
    spilled = scratch / "frames.f32"
    cells = _cells(_unpickle(path, spilled))
    lengths = sorted({array.length for array in cells.values()})
    if len(lengths) > 1:
        raise UserError(f"Its frames differ in length: some have {lengths[0]} samples, some {lengths[-1]}.")
    classes = sorted({name for name, _ in cells})
    counts = [array.frames for array in cells.values()]
    length = lengths[0]
    rows = np.concatenate([a.offset // (8 * max(length, 1)) + np.arange(a.frames) for a in cells.values()])
    return Source(
        classes=classes,
        length=length,
        labels=np.repeat([classes.index(name) for name, _ in cells], counts),
        snrs=np.repeat([snr for _, snr in cells], counts),
        parts=[(len(rows[s]), partial(_load, spilled, length, rows[s])) for s in part_spans(len(rows), length)],
    )


def _unpickle(path: Path, spilled: Path) -> object:
    with (
        path.open("rb", buffering=2**22) as file,
        spilled.open("wb") as out,
        progress("Reading the pickle", path.stat().st_size) as advance,
    ):
        if re.match(rb"\(dp\d+\r\n", file.read(16)):
            raise UserError("Its line ends were changed to CRLF. Download it as a binary, or run dos2unix.")
        file.seek(0)

        def spill(array: np.ndarray) -> int:
            offset = out.tell()
            out.write(np.ascontiguousarray(array, np.float32).data)
            advance(file.tell())
            return offset

        try:
            return _Unpickler(file, spill).load()
        except (UserError, OSError):
            raise
        except Exception as error:  # A damaged pickle can raise nearly anything.
            raise UserError(f"The pickle is truncated or damaged ({error}). Download it again.") from None


def _cells(content: object) -> dict[tuple[str, float], _Array]:
    """The arrays, sorted by class and SNR so that the order of the dict does not matter."""
    if not isinstance(content, dict) or not content:
        raise UserError(f"The pickle holds no dict of frames. {_EXPECTED}")
    cells = {}
    for key, array in content.items():
        match key:
            case (str() | bytes() as name, numbers.Real() as snr) if (
                isinstance(array, _Array) and hasattr(array, "offset") and math.isfinite(snr)
            ):
                cell = (name.decode("latin1") if isinstance(name, bytes) else name, float(snr))
            case _:
                raise UserError(f"The pickle has an entry {key!r:.60} of another kind. {_EXPECTED}")
        if cell in cells:
            raise UserError(f"The pickle has two entries for {cell[0]} at {cell[1]:g} dB.")
        cells[cell] = array
    return dict(sorted(cells.items()))


def _load(spilled: Path, length: int, rows: np.ndarray) -> Frames:
    return np.asarray(np.memmap(spilled, np.float32, "r").reshape(-1, 2, length)[rows])
