"""Pickles and torch files.

Nothing that the file names is ever called, not even NumPy, whose unpickling trusts its input. The few
names that such a file needs are replaced with stand-ins that note where each array's bytes lie.
"""

import codecs
import io
import math
import pickle
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from amc.data.formats.account import progress_if_large
from amc.data.formats.archives import unpack
from amc.data.formats.containers.stored import Array, Mapped, Spill, strides
from amc.errors import UserError

DATAFRAME = (
    'It holds a pandas DataFrame. Save that with df.to_parquet("data.parquet") or, if its cells hold arrays, '
    'with np.savez("data.npz", **{name: np.stack(df[name]) for name in df}).'
)
_OLD_TORCH = "It holds tensors in torch's old format. Load it in Python, and save it again with torch.save."
_EXPECTED = "It may hold only dicts, lists and tuples of arrays, tensors, numbers and text."
_DAMAGED = "The pickle is truncated or damaged ({}). Download it again."
_OLD_TORCH_MAGIC = 0x1950A86A20F9469CFC6C
_LONG_LINE, _HUGE_LINE = 1024, 2**26
_STORAGES = {
    **{"Half": "f2", "Float": "f4", "Double": "f8", "ComplexFloat": "c8", "ComplexDouble": "c16"},
    **{"Char": "i1", "Short": "i2", "Int": "i4", "Long": "i8", "Byte": "u1", "Bool": "b1"},
}


class _Dtype:
    def __init__(self, code: str, *_: object) -> None:
        if not re.fullmatch(r"[bcfiuSUO]\d{1,4}", code):
            raise UserError(f"It holds NumPy values of type {code!r}. {_EXPECTED}")
        self.dtype = np.dtype("O" if code[0] == "O" else code)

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
class _Escaped:
    """An array in a text pickle."""

    data: _Bytes
    shape: tuple[int, ...]
    dtype: np.dtype
    strides: tuple[int, ...]

    def __getitem__(self, index: Any) -> np.ndarray:
        try:
            return np.asarray(np.ndarray(self.shape, self.dtype, self.data.read(), 0, self.strides)[index])
        except (ValueError, TypeError) as error:
            raise UserError(_DAMAGED.format(error)) from None


class _Later:
    """An object that a pickle makes first, and fills afterwards."""

    def __init__(self, fill: Callable[[Any], object]) -> None:
        self._fill, self.content = fill, None

    def __setstate__(self, state: Any) -> None:
        self.content = self._fill(state)  # type: ignore[assignment]


class _Dict(dict[Any, Any]):
    def __setstate__(self, _: object) -> None:
        """An OrderedDict may have attributes."""


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], keep: Callable[[bytes], _Bytes], refer: Callable[[Any], _Bytes]) -> None:
        super().__init__(file, encoding="latin1")
        self._keep, self._refer = keep, refer
        # Each is a fresh function or class, so a file that sets attributes on one changes nothing that lasts.
        self._stand_ins: dict[str, Any] = {
            **dict.fromkeys(("numpy.ndarray", "builtins.list", "builtins.dict", "builtins.int")),
            "numpy.dtype": lambda *arguments: _Dtype(*arguments),
            "numpy.core.multiarray._reconstruct": lambda *_: _Later(self._reconstructed),
            "numpy.core.numeric._frombuffer": lambda *state: self._array(*state),
            "numpy.core.multiarray.scalar": lambda kind, data: np.frombuffer(_as_bytes(data), kind.dtype).item(),
            "_codecs.encode": lambda text, _: text,
            "builtins.bytes": lambda: b"",
            "builtins.complex": lambda real, imag: complex(float(real), float(imag)),
            "collections.defaultdict": lambda *_: _Dict(),
            "collections.OrderedDict": lambda items=(): _Dict(items),
            "torch._utils._rebuild_tensor_v2": lambda *state: _tensor(*state[:4], *state[6:]),
            "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
            "torch.utils.data.dataset.TensorDataset": type("_", (), {"__setstate__": _keep_tensors}),
            **{f"torch.{name}Storage": code for name, code in _STORAGES.items()},
        }

    def persistent_load(self, reference: Any) -> object:
        return (
            (self._refer(reference[2]), np.dtype(str(reference[1])))
            if type(reference) is tuple
            else self._refer(reference)
        )

    def find_class(self, module: str, name: str) -> Any:
        qualified = f"{module.replace('numpy._core', 'numpy.core').replace('__builtin__', 'builtins')}.{name}"
        if module.partition(".")[0] == "pandas":
            raise UserError(DATAFRAME)
        if qualified == "torch.storage._load_from_bytes":
            raise UserError(_OLD_TORCH)
        if qualified not in self._stand_ins:
            raise UserError(f"The pickle asks to run {module}.{name}, which was refused. {_EXPECTED}")
        return self._stand_ins[qualified]

    def _reconstructed(self, state: tuple[Any, ...]) -> object:
        _, shape, dtype, fortran, data = state
        if not dtype.dtype.hasobject:
            return self._array(data, dtype, shape, "F" if fortran else "C")
        return np.fromiter(data, object, len(data)).reshape(shape)

    def _array(self, data: Any, kind: _Dtype, shape: Any, order: Any, axes: Any = None) -> Array:
        data, shape = data if isinstance(data, _Bytes) else self._keep(_as_bytes(data)), tuple(map(int, shape))
        if kind.dtype.hasobject or math.prod(shape) * kind.dtype.itemsize > data.size or min(shape, default=0) < 0:
            raise ValueError("an array is shorter than its shape")
        axes = tuple(map(int, axes or range(len(shape))))
        if sorted(axes) != list(range(len(shape))):
            raise ValueError("an array's axes are not valid")
        steps = strides(shape, kind.dtype, order == "F")
        shape, steps = tuple(shape[axis] for axis in axes), tuple(steps[axis] for axis in axes)
        if data.escaped and data.size > _HUGE_LINE:  # Each part would unescape the whole of it.
            return self._array(data.read(), kind, shape, order)
        if data.escaped:
            return _Escaped(data, shape, kind.dtype, steps)
        return Mapped(data.path, data.offset, shape, kind.dtype, steps)


def open_pickle(path: Path, spill: Spill, offset: int = 0, storages: Path | None = None) -> object:
    """`storages` is the folder of a torch file's tensors."""
    with path.open("rb", buffering=2**22) as file, progress_if_large("Reading the pickle", path) as advance:
        file.seek(offset)
        start = file.read(16)
        file.seek(offset)
        if re.match(rb"\(dp\d+\r\n", start):
            raise UserError("Its line ends were changed to CRLF. Download it as a binary, or run dos2unix.")

        def keep(data: bytes) -> _Bytes:
            advance(file.tell())
            return _Bytes(spill.path, spill.write(data), len(data))

        strings: list[_Bytes] = []
        stream = _without_long_strings(file, path, strings, advance) if start.startswith(b"(d") else file
        refer = partial(_storage, storages) if storages else lambda number: strings[int(number)]
        try:
            content = _settled(_Unpickler(stream, keep, refer).load(), {})
        except UserError:
            raise
        except Exception as error:  # A damaged pickle can raise nearly anything.
            if getattr(error, "errno", None):
                raise
            raise UserError(_DAMAGED.format(error)) from None
    if isinstance(content, int) and content == _OLD_TORCH_MAGIC:
        raise UserError(_OLD_TORCH)
    return content


def open_torch(path: Path, spill: Spill) -> object:
    """A zip archive with a pickle, and a file for each tensor's values."""
    content = next(unpack(path, spill.folder()).rglob("data.pkl"))
    return open_pickle(content, spill, storages=content.parent / "data")


def _settled(value: Any, done: dict[int, Any]) -> object:
    """With each stand-in replaced by its content. What occurs many times is gone through once."""
    if isinstance(value, str | int | float | bytes | complex | Mapped | _Escaped):
        return value
    if id(value) not in done:
        if isinstance(value, dict):
            result: object = {key: _settled(item, done) for key, item in value.items()}
        elif isinstance(value, list | tuple):
            result = type(value)(_settled(item, done) for item in value)
        elif isinstance(value, np.ndarray):
            result = np.fromiter((_settled(item, done) for item in value.flat), object, value.size).reshape(value.shape)
        else:
            result = _settled(value.content, done) if hasattr(value, "content") else None
        done[id(value)] = result
    return done[id(value)]


def _keep_tensors(dataset: Any, state: dict[str, Any]) -> None:
    dataset.content = state["tensors"]


def _storage(folder: Path, key: str) -> _Bytes:
    if not key.isalnum() or not (folder / key).is_file():
        raise ValueError("a tensor has no values")
    return _Bytes(folder / key, 0, (folder / key).stat().st_size)


def _tensor(storage: tuple[_Bytes, np.dtype], offset: int, shape: Any, steps: Any, flags: Any = None) -> Mapped:
    (data, dtype), shape, steps = storage, tuple(map(int, shape)), tuple(map(int, steps))
    last = offset + sum((length - 1) * step for length, step in zip(shape, steps, strict=True))
    if (
        dtype.hasobject
        or min(offset, *shape, *steps, 0) < 0
        or (all(shape) and (last + 1) * dtype.itemsize > data.size)
    ):
        raise ValueError("a tensor is shorter than its shape")
    if flags and any(flags.values()):
        raise UserError("It holds a lazily conjugated or negated tensor. Save it with .resolve_conj().resolve_neg().")
    return Mapped(data.path, offset * dtype.itemsize, shape, dtype, tuple(step * dtype.itemsize for step in steps))


def _as_bytes(data: Any) -> Any:
    return data.encode("latin1") if isinstance(data, str) else data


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
