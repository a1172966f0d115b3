"""Loading the frames of many arrays, a part at a time."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from amc.data.formats.arrays.shapes import WHOLE, Framed
from amc.data.formats.captures.recording import Read
from amc.data.source import Frames, part_spans
from amc.errors import UserError

Piece = tuple[Framed, slice, np.ndarray | None]
"""Some consecutive frames and, unless all are kept, which."""


def to_parts(arrays: list[Framed], kept: np.ndarray) -> Iterator[tuple[int, Callable[[], Frames]]]:
    """Large arrays are divided, and small ones share a part."""
    length, start = arrays[0].length, 0
    most = part_spans(len(kept), length)[0].stop
    pieces: list[Piece] = []
    held = 0
    for framed in arrays:
        for span in part_spans(framed.count, length):
            mask = kept[start + span.start : start + span.stop]
            if held + (count := int(mask.sum())) > most:
                yield held, partial(_load, pieces, held)
                pieces, held = [], 0
            pieces += [(framed, span, None if mask.all() else mask)] * bool(count)
            held += count
        start += framed.count
    if pieces:
        yield held, partial(_load, pieces, held)


def reader(framed: Framed) -> Read:
    """For an array that is one long signal."""
    if (
        framed.axis != WHOLE
        or (max(framed.array.shape) != framed.length and framed.arrangement != "interleaved")
        or framed.arrangement == "real"
    ):
        raise UserError("Only complex or interleaved signals, or an I and a Q, can be cut into frames.")
    return partial(_read, framed)


def _read(framed: Framed, start: int, count: int) -> np.ndarray:
    shape = framed.array.shape
    step = max(shape) // framed.length
    index = tuple(slice(step * start, step * (start + count)) if n == max(shape) else slice(None) for n in shape)
    i, q = framed.arranged(framed.array[index][None])[0]
    return (i + 1j * q).astype(np.complex64)


def _load(pieces: list[Piece], count: int) -> Frames:
    loaded = (framed.load(span) if mask is None else framed.load(span)[mask] for framed, span, mask in pieces)
    if len(pieces) == 1:
        return next(loaded)
    frames, done = np.empty((count, 2, pieces[0][0].length), np.float32), 0
    with np.errstate(over="ignore"):
        for values in loaded:
            frames[done : done + len(values)] = values
            done += len(values)
    return frames
