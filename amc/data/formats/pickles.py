"""The RadioML 2016 family: a pickled dict from (class, SNR) to an array (frames, 2, length).

Nothing that the file names is ever called, not even NumPy, whose unpickling trusts its input. The few
names that such a file needs are replaced with stand-ins that note where each array's bytes lie.
"""

import codecs
import io
import math
import numbers
import pickle
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from amc.data.source import Frames, Source, part_spans, spans
from amc.errors import UserError
from amc.system.console import progress

_EXPECTED = "A RadioML pickle is a dict from (class, SNR) to an array of shape (frames, 2, length)."

_DAMAGED = "The pickle is truncated or damaged ({}). Download it again."
_LONG_LINE = 1024


class _Dtype:
    def __init__(self, code: str, *_: object) -> None:
        if not re.fullmatch(r"[cfiuSU]\d{1,3}", code):
            raise UserError(f"It holds NumPy values of type {code!r}. {_EXPECTED}")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


@dataclass(frozen=True)
class _Bytes:
    """A stretch of a file."""

    path: Path
    offset: int
    size: int
    escaped: bool = False

    def read(self) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            content = file.read(self.size)
        return codecs.escape_decode(content)[0] if self.escaped else content


@dataclass(frozen=True)
class _Stored:
    data: _Bytes
    dtype: np.dtype
    shape: tuple[int, ...]
    axes: tuple[int, ...]
    """From the stored order of the axes to the array's."""

    @property
    def size(self) -> tuple[int, int]:
        """The number of frames, and their length."""
        match [self.shape[axis] for axis in self.axes], self.dtype.kind:
            case ([frames, length], "c") | ([frames, 2, length] | [frames, length, 2], "f" | "i" | "u"):
                return frames, length
        raise UserError(f"It holds an array of {self.dtype} and shape {self.shape}. {_EXPECTED}")

    def load(self) -> Frames:
        try:
            array = np.frombuffer(self.data.read(), self.dtype).reshape(self.shape).transpose(self.axes)
        except ValueError as error:
            raise UserError(_DAMAGED.format(error)) from None
        if self.dtype.kind == "c":
            return np.stack([array.real, array.imag], 1)
        return array if array.shape[1] == 2 else array.swapaxes(1, 2)


class _Array:
    def __init__(self, spill: Callable[[Any], _Bytes]) -> None:
        self.spill = spill
        self.stored: _Stored | None = None

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, fortran, data = state
        self.fill(data, dtype, shape, "F" if fortran else "C")

    def fill(self, data: Any, dtype: _Dtype, shape: Any, order: Any, axes: Any = None) -> "_Array":
        data, shape = data if isinstance(data, _Bytes) else self.spill(data), tuple(map(int, shape))
        if not 0 <= math.prod(shape) * dtype.dtype.itemsize <= data.size or min(shape) < 0:
            raise ValueError("an array is shorter than its shape")
        step = -1 if order == "F" else 1
        axes = tuple(map(int, axes or range(len(shape))))[::step]
        if sorted(axes) != list(range(len(shape))):
            raise ValueError("an array's axes are not valid")
        self.stored = _Stored(data, dtype.dtype, shape[::step], axes)
        return self


def _as_bytes(data: Any, *_: object) -> Any:
    return data.encode("latin1") if isinstance(data, str) else data


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], spill: Callable[[Any], _Bytes], strings: list[_Bytes]) -> None:
        super().__init__(file, encoding="latin1")
        self._strings = strings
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

    def persistent_load(self, number: str) -> _Bytes:
        return self._strings[int(number)]

    def find_class(self, module: str, name: str) -> Any:
        qualified = f"{module.replace('numpy._core', 'numpy.core')}.{name}"
        if qualified not in self._stand_ins:
            raise UserError(f"The pickle asks to run {module}.{name}, which was refused. {_EXPECTED}")
        return self._stand_ins[qualified]


def read_pickle(path: Path, scratch: Path) -> Source:
    cells = _cells(_unpickle(path, scratch / "arrays"))
    lengths = sorted({array.size[1] for array in cells.values()})
    if len(lengths) > 1:
        raise UserError(f"Its frames differ in length: some have {lengths[0]} samples, some {lengths[-1]}.")
    classes = sorted({name for name, _ in cells})
    arrays, counts = list(cells.values()), [array.size[0] for array in cells.values()]
    per_part = max(1, len(arrays) // max(1, len(part_spans(sum(counts), lengths[0]))))
    return Source(
        classes=classes,
        length=lengths[0],
        labels=np.repeat([classes.index(name) for name, _ in cells], counts),
        snrs=np.repeat([snr for _, snr in cells], counts),
        parts=[(sum(counts[s]), partial(_load, arrays[s])) for s in spans(len(arrays), per_part) if sum(counts[s])],
    )


def _unpickle(path: Path, spilled: Path) -> object:
    with (
        path.open("rb", buffering=2**22) as file,
        spilled.open("wb") as out,
        progress("Reading the pickle", path.stat().st_size) as advance,
    ):
        head = file.read(16)
        file.seek(0)
        if re.match(rb"\(dp\d+\r\n", head):
            raise UserError("Its line ends were changed to CRLF. Download it as a binary, or run dos2unix.")

        def spill(data: Any) -> _Bytes:
            advance(file.tell())
            return _Bytes(spilled, out.tell(), out.write(_as_bytes(data)))

        strings: list[_Bytes] = []
        stream = _without_long_strings(file, path, strings, advance) if head.startswith(b"(d") else file
        try:
            return _Unpickler(stream, spill, strings).load()
        except (UserError, OSError):
            raise
        except Exception as error:  # A damaged pickle can raise nearly anything.
            raise UserError(_DAMAGED.format(error)) from None


def _without_long_strings(
    file: IO[bytes], path: Path, strings: list[_Bytes], advance: Callable[[float], None]
) -> IO[bytes]:
    """A text pickle with references to `strings` in place of its long ones.

    Unescaping those is nearly all the work of loading one, and so can be left to the tasks.
    """
    rest, offset = io.BytesIO(), 0
    for line in file:
        if len(line) > _LONG_LINE and line[:2] + line[-2:] in (b"S''\n", b'S""\n'):
            rest.write(b"P%d\n" % len(strings))
            strings.append(_Bytes(path, offset + 2, len(line) - 4, escaped=True))
            advance(offset)
        else:
            rest.write(line)
        offset += len(line)
    rest.seek(0)
    return rest


def _cells(content: object) -> dict[tuple[str, float], _Stored]:
    """The arrays, sorted by class and SNR so that the order of the dict does not matter."""
    if not isinstance(content, dict) or not content:
        raise UserError(f"The pickle holds no dict of frames. {_EXPECTED}")
    cells = {}
    for key, array in content.items():
        match key:
            case (str() | bytes() as name, numbers.Real() as snr) if (
                isinstance(array, _Array) and array.stored and math.isfinite(snr)
            ):
                cell = (name.decode("latin1") if isinstance(name, bytes) else name, float(snr))
            case _:
                raise UserError(f"The pickle has an entry {key!r:.60} of another kind. {_EXPECTED}")
        if cell in cells:
            raise UserError(f"The pickle has two entries for {cell[0]} at {cell[1]:g} dB.")
        cells[cell] = array.stored
    return dict(sorted(cells.items()))


def _load(arrays: list[_Stored]) -> Frames:
    return np.concatenate([array.load() for array in arrays])
