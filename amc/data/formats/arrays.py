"""Named arrays of frames, labels and SNRs, whichever container they came in."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Protocol

import numpy as np

from amc.data.catalog import RADIOML
from amc.data.options import Reading
from amc.data.source import MAX_CLASSES, MAX_FRAMES, Frames, Source, part_spans, spans
from amc.errors import UserError
from amc.system.console import note

_NAMES = {
    "iq": ("x", "data", "iq", "signals", "samples"),
    "label": ("y", "mod", "mod_label", "label", "labels", "modulation", "mods"),
    "snr": ("z", "snr", "snr_label", "snrs"),
    "classes": ("classes", "class_names"),
}
_WRONG_2018_ORDER = ["32PSK", "16APSK", "32QAM", "FM"]


class Array(Protocol):
    """Picklable, and read only where it is indexed."""

    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, index: Any) -> np.ndarray: ...


def read_arrays(arrays: Mapping[str, Array], reading: Reading) -> Source:
    iq, label = (arrays[_key(arrays, role, reading)] for role in ("iq", "label"))
    if iq.dtype.kind not in "fiuc":
        raise UserError(f"Its frames hold values of type {iq.dtype}, not numbers.")
    frames_last = _frames_are_last(iq, label, reading)
    frames, *shape = iq.shape[::-1] if frames_last else iq.shape
    if not 0 < frames <= MAX_FRAMES:
        raise UserError(f"It has {frames:,} frames; the limits are 1 and {MAX_FRAMES:,}.")
    arrangement, length = _arrangement(shape, iq.dtype, reading)

    listed = reading.class_names
    if not listed and (key := _key(arrays, "classes", reading)):
        listed = tuple(_texts(arrays[key][...].reshape(-1)))
    classes, labels = _labels(label, frames, length, listed)
    snr_key = _key(arrays, "snr", reading)
    return Source(
        classes=classes,
        length=length,
        labels=labels,
        snrs=_snrs(arrays[snr_key], frames) if snr_key else np.full(frames, np.nan),
        parts=[(s.stop - s.start, partial(_load, iq, s, frames_last, arrangement)) for s in part_spans(frames, length)],
    )


def _key(arrays: Mapping[str, Array], role: str, reading: Reading) -> str:
    """The name of the array in this role; empty if there is none and none is needed."""
    given, held = getattr(reading, f"{role}_key", None), f"It holds: {', '.join(arrays) or 'nothing'}."
    if role == "snr" and given == "none":
        return ""
    found = [n for n in arrays if (n == given if given else n.rpartition("/")[2].lower() in _NAMES[role])]
    if len(found) == 1 or (found and role == "classes"):
        return found[0]
    if found:
        raise UserError(f"Both {found[0]} and {found[1]} could be its {role} array. Choose with --{role}-key.")
    similar = [name for name in arrays if role == "snr" and "snr" in name.lower()]
    if given or similar or role in ("iq", "label"):
        raise UserError(f"Its {role} array was not found. {held} Name it with --{role}-key.")
    return ""


def _frames_are_last(iq: Array, label: Array, reading: Reading) -> bool:
    """MATLAB users often keep frames along the last axis."""
    if len(iq.shape) < 2:
        raise UserError(f"Its frames have the shape {iq.shape}, which is not a series of frames.")
    if reading.layout:
        return reading.layout == "frames-last"
    counts = [size for size in label.shape if size > 1]
    first, last = iq.shape[0] in counts, iq.shape[-1] in counts
    if first and last and 2 not in (iq.shape[0], iq.shape[-1]):
        raise UserError(
            f"Its frames, of shape {iq.shape}, could lie along either end. "
            "Give --layout frames-first or --layout frames-last."
        )
    return last and iq.shape[-1] != 2 and (not first or iq.shape[0] == 2)


def _arrangement(shape: list[int], dtype: np.dtype, reading: Reading) -> tuple[str, int]:
    """How I and Q lie in a frame of this shape, and the frame's length."""
    match [size for size in shape if size != 1]:
        case [length] if dtype.kind == "c":
            return "complex", length
        case [2, length] if dtype.kind != "c":
            return "planar", length
        case [length, 2] if dtype.kind != "c":
            return "interleaved", length
        case [values] if values % 2 == 0:
            if reading.layout in ("interleaved", "planar"):
                return reading.layout, values // 2
            raise UserError(
                f"Each frame is {values} real numbers. Give --layout interleaved if they alternate I and Q, "
                "or --layout planar if all of I comes first."
            )
    raise UserError(f"Each frame has the shape {tuple(shape)}; it must be complex, (2, length) or (length, 2).")


def _load(iq: Array, span: slice, frames_last: bool, arrangement: str) -> Frames:
    values = iq[..., span].T if frames_last else iq[span]
    if arrangement == "complex":
        return np.stack([part.reshape(len(values), -1) for part in (values.real, values.imag)], 1)
    if arrangement == "planar":
        return values.reshape(len(values), 2, -1)
    return values.reshape(len(values), -1, 2).swapaxes(1, 2)


def _labels(array: Array, frames: int, length: int, listed: tuple[str, ...] | None) -> tuple[list[str], np.ndarray]:
    """From names, numbers or one-hot rows."""
    one_hot = len(array.shape) == 2 and min(array.shape) > 1 and frames in array.shape
    values = _hot_columns(array, frames) if one_hot else _column(array, frames, "labels")
    present, labels = np.unique(values, return_inverse=True)
    if len(present) > MAX_CLASSES:
        raise UserError(f"It has {len(present):,} different labels; the limit is {MAX_CLASSES:,} classes.")
    if values.dtype.kind in "SUO":
        return _texts(present), labels
    if not (np.isfinite(present).all() and (present == present.round()).all()):
        raise UserError("Its labels are neither names nor whole numbers. Name the right array with --label-key.")
    numbers = present.astype(int)
    columns = int(np.prod(array.shape)) // frames
    right_2018 = RADIOML["2018"].classes
    if listed and list(listed[:4]) == _WRONG_2018_ORDER and sorted(listed) == sorted(right_2018):
        note("The class names are in the order of RadioML 2018's classes.txt, which is wrong. Using the right order.")
        listed = right_2018
    elif not listed and columns == len(right_2018) and length == RADIOML["2018"].length:
        listed = right_2018
    if not listed:
        return [str(number) for number in numbers], labels
    if numbers.min() >= 1 and numbers.max() == len(listed) and not one_hot:  # counted from 1, as MATLAB does
        numbers = numbers - 1
    if numbers.min() < 0 or numbers.max() >= len(listed) or (one_hot and columns != len(listed)):
        raise UserError(
            f"Its labels run from {present[0]:g} to {present[-1]:g}, and {len(listed)} classes are named. "
            "Name each, in the labels' order, with --class-names."
        )
    # A subset of RadioML 2018 keeps all 24 columns. In a list of the user's own, a missing class is a mistake.
    if len(numbers) < len(listed) and tuple(listed) != right_2018:
        missing = listed[min(set(range(len(listed))) - set(numbers))]
        raise UserError(f"Its class {missing} has no frames. Remove it from the file's classes, and renumber.")
    return [listed[number] for number in numbers], labels


def _hot_columns(array: Array, frames: int) -> np.ndarray:
    columns = []
    for span in spans(frames, 2**16):
        hot = (array[span] if array.shape[0] == frames else array[:, span].T) != 0
        if (hot.sum(1) != 1).any():
            raise UserError("Its labels are not one-hot: some frames have no class, or several.")
        columns.append(hot.argmax(1))
    return np.concatenate(columns)


def _snrs(array: Array, frames: int) -> np.ndarray:
    try:
        snrs = _column(array, frames, "SNRs").astype(np.float32)
    except ValueError:
        raise UserError("Its SNRs are not numbers. Name the right array with --snr-key, or give none.") from None
    return snrs


def _column(array: Array, frames: int, what: str) -> np.ndarray:
    if np.prod(array.shape) != frames:
        raise UserError(f"It has {frames:,} frames, but its {what} have the shape {array.shape}.")
    return np.asarray(array[...]).reshape(-1)


def _texts(values: np.ndarray) -> list[str]:
    return [(value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip() for value in values]
