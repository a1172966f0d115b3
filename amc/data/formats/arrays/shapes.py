"""How the frames lie in an array, and how I and Q lie in a frame."""

from dataclasses import dataclass

import numpy as np

from amc.data.formats.arrays.nodes import Node
from amc.data.formats.containers.stored import Array, is_one_signal, size, squeezed
from amc.data.formats.samples import to_unit
from amc.data.source import MIN_LENGTH, Frames
from amc.errors import UserError

FIRST, LAST, WHOLE = "frames-first", "frames-last", "whole"
"""The axis of the frames; or the array is one signal."""
_FLAT = ("interleaved", "planar", "real")
_PROBES, _PROBE_FRAMES = 8, 64
_END_COLUMNS = 3


@dataclass(frozen=True)
class Framed:
    """An array as frames."""

    array: Array
    axis: str
    arrangement: str
    length: int
    bits: int | None
    """Of unsigned samples."""

    @property
    def count(self) -> int:
        return count_along(self.array, self.axis)

    def load(self, span: slice) -> Frames:
        return self.arranged(_take(self.array, self.axis, span))

    def arranged(self, values: np.ndarray) -> Frames:
        values = to_unit(values, self.bits) if self.bits else values
        if self.arrangement == "planar":
            return values.reshape(len(values), 2, -1)
        if self.arrangement == "interleaved":
            return values.reshape(len(values), -1, 2).swapaxes(1, 2)
        values = values.reshape(len(values), -1)
        if self.arrangement == "real":
            from scipy.signal import hilbert

            values = hilbert(values)
        return np.stack([values.real, values.imag], 1)


def could_be_frames(array: Array) -> bool:
    shape, is_complex = squeezed(array.shape), array.dtype.kind == "c"
    if array.dtype.kind not in "fiuc" or max(shape, default=0) < MIN_LENGTH:
        return False
    return (
        is_complex
        or len(shape) > 2
        or (len(shape) == 2 and (2 in shape or min(shape) >= MIN_LENGTH or shape[1] >= 2 * MIN_LENGTH))
    )


def count_along(array: Array, axis: str) -> int:
    return 1 if axis == WHOLE else array.shape[0 if axis == FIRST else -1]


def possible_axes(node: Node, layout: str | None) -> list[str]:
    """MATLAB users often keep frames along the last axis."""
    array = node.array
    if array.dtype.kind not in "fiuc":
        array[:0]  # One that is unreadable says why.
        raise UserError(f"Its frames, {node.title}, hold values of type {array.dtype}, not numbers.")
    if size(array) and (is_one_signal(array) or not squeezed(array.shape)):
        return [WHOLE]
    if layout in (FIRST, LAST):
        return [layout]
    lengths = {axis: _length(_frame_shape(array, axis), array.dtype) for axis in (FIRST, LAST)}
    return [axis for axis, length in lengths.items() if length >= MIN_LENGTH] or [FIRST]


def likelier_axis(node: Node, shapes: set[tuple[int, ...]]) -> str:
    """Where no labels count the frames. `shapes` are those of all the source's arrays of frames."""
    firsts, lasts = ({shape[end] for shape in shapes} for end in (0, -1))
    if (len(firsts) == 1) != (len(lasts) == 1):
        return LAST if len(firsts) == 1 else FIRST
    first, last = (node.array.shape[end].bit_count() == 1 for end in (0, -1))  # Lengths are mostly powers of two.
    if node.matlab and first != last:
        return LAST if first else FIRST
    if not node.matlab and (last or not first):
        return FIRST
    raise either_end(node)


def either_end(node: Node) -> UserError:
    return UserError(
        f"Its frames, of shape {node.array.shape}, could lie along either end. "
        f"Give --layout {FIRST} or --layout {LAST}."
    )


def frame(node: Node, axis: str, flat: str | None) -> Framed:
    """`flat` is the arrangement of a frame that is one row of real numbers."""
    array, shape = node.array, _frame_shape(node.array, axis)
    match shape:
        case [length] if array.dtype.kind == "c":
            arrangement = "complex"
        case [2, length] | [length, 2] if array.dtype.kind != "c":
            arrangement = "planar" if shape[0] == 2 else "interleaved"
        case [values] if flat and (flat == "real" or values % 2 == 0):
            arrangement, length = flat, values if flat == "real" else values // 2
        case [values]:
            raise UserError(
                f"Each frame is {values} real numbers, an odd count. If it is a real signal, give --layout real."
            )
        case _:
            raise UserError(
                f"Each frame of {node.title} has the shape {shape}; it must be complex, (2, length) or (length, 2)."
            )
    return Framed(array, axis, arrangement, length, _bits(array, axis))


def is_flat(node: Node, axis: str) -> bool:
    return node.array.dtype.kind != "c" and len(_frame_shape(node.array, axis)) == 1


def flat_arrangement(flat: list[tuple[Node, str]], layout: str | None, twin: Node | None) -> str | None:
    """The option, or else what the samples show beyond doubt. `twin` is another array that could be the Q."""
    values = _frame_shape(flat[0][0].array, flat[0][1])[0]
    _refuse_labels_within(*flat[0], values)
    if layout in _FLAT or values % 2:
        return layout if layout in _FLAT else None
    if not twin:
        alike = [each for each in flat if _frame_shape(each[0].array, each[1]) == (values,)]
        probes = [_probe(node.array, axis) for node, axis in alike[:: -(-len(alike) // _PROBES)]]
        if values <= 2**17 and (shown := _shown_arrangement(np.concatenate(probes))):
            return shown
    name = flat[0][0].title
    give = f"If it is I and {twin.title} is Q, give --iq-key {name},{twin.title}. Otherwise give" if twin else "Give"
    raise UserError(
        f"Each frame of {name} is {values} real numbers. {give} --layout interleaved if they alternate I and Q, "
        "--layout planar if all of I comes first, or --layout real for a real signal."
    )


def _refuse_labels_within(node: Node, axis: str, values: int) -> None:
    """Rows of a few values more than a power of two, whose ends take few, whole values, hold more than samples."""
    extra = values - 2 ** (values.bit_length() - 1) if values > 2 * MIN_LENGTH else 0
    if not 0 < extra <= _END_COLUMNS or axis == WHOLE or not size(node.array):
        return
    rows = _probe(node.array, axis)
    distinct = 1 + (np.diff(np.sort(rows, 0), axis=0) != 0).sum(0)
    whole = (rows == rows.round()).all(0)
    unlike = whole & ((2 * distinct < np.median(distinct)) | (whole.mean() < 0.5))
    if any(unlike[np.arange(first, first + extra)].all() for first in range(-extra, 1)):
        raise UserError(
            f"Each row of {node.title} has {values - extra} samples and {extra} more, which look like labels. "
            "Name those columns in a header, such as label and snr, or save them as arrays of their own."
        )


def _shown_arrangement(rows: np.ndarray) -> str | None:
    """Neighbouring samples of a signal are alike, and I is unlike Q.

    So planar rows have one seam, in the middle, and in interleaved rows each value is like the next but one.
    """
    rows = rows[np.isfinite(rows).all(1)]
    rows = rows - rows.mean(0) if len(rows) else rows
    rows = rows[rows.any(1)]
    if len(rows) < _PROBE_FRAMES or rows.shape[1] < 2 * MIN_LENGTH:
        return None
    rows /= np.sqrt((rows**2).mean(1, keepdims=True))
    next_one, next_but_one = ((rows[:, :-lag] * rows[:, lag:]).mean(0) for lag in (1, 2))
    middle, noise = len(next_one) // 2, len(rows) ** -0.5
    others = np.delete(next_one, middle)
    if next_one[middle] < min(others.min(), others.mean() / 2, others.mean() - 4 * max(noise, others.std())):
        return "planar" if others.mean() > 0.15 else None
    alternates = next_but_one.mean() > max(0.15, 5 * abs(next_one.mean()))
    return (
        "interleaved" if alternates and next_but_one[middle - 1 : middle + 1].min() > next_but_one.mean() / 2 else None
    )


def _probe(array: Array, axis: str) -> np.ndarray:
    """Some frames from all over the array, as rows."""
    count = count_along(array, axis)
    starts = range(0, count, max(_PROBE_FRAMES, count // _PROBES))
    rows = np.concatenate([_take(array, axis, slice(start, start + _PROBE_FRAMES)) for start in starts])
    return rows.reshape(len(rows), -1).astype(float)


def _bits(array: Array, axis: str) -> int | None:
    """A converter of 12 or 14 bits fills only a part of a wider type, and centres on half of its own range."""
    if array.dtype.kind != "u":
        return None
    if array.dtype.itemsize == 1 or not size(array):
        return 8
    return 1 + round(np.log2(max(1.0, _probe(array, axis).mean())))


def _take(array: Array, axis: str, span: slice) -> np.ndarray:
    return array[...][None] if axis == WHOLE else array[..., span].T if axis == LAST else array[span]


def _frame_shape(array: Array, axis: str) -> tuple[int, ...]:
    return squeezed(array.shape if axis == WHOLE else array.shape[1:] if axis == FIRST else array.shape[-2::-1])


def _length(shape: tuple[int, ...], dtype: np.dtype) -> int:
    """Of a frame of this shape; 0 if it is none."""
    if len(shape) == 1:
        return shape[0]
    return shape[0] * shape[1] // 2 if len(shape) == 2 and 2 in shape and dtype.kind != "c" else 0
