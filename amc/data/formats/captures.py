"""Cutting labelled captures into frames that can be split without leaking."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from amc.data.grouping import SET_ASIDE, stretches
from amc.data.options import Reading
from amc.data.source import MAX_FRAMES, Frames, Source, check_length, part_spans
from amc.errors import UserError

DEFAULT_LENGTH = 128
_ENOUGH_RECORDINGS = 3
"""One for each side of a split."""


@dataclass(frozen=True, kw_only=True)
class Recording:
    name: str
    data: Path
    edges: list[int]
    """Its start, each break in it, and its end, in samples."""
    read: Callable[[int, int], np.ndarray]
    """Picklable. Takes a start and a count, and returns complex samples."""
    metadata: dict[str, Any]
    """As SigMF has it."""


@dataclass(frozen=True, kw_only=True)
class Segment:
    """Consecutive samples of one class in one recording."""

    recording: str
    label: str
    start: int
    count: int
    read: Callable[[int, int], np.ndarray]


def cut(segments: list[Segment], reading: Reading) -> Source:
    """Frames do not overlap. A class is split by recording or, with too few of them, by stretches of time."""
    length = reading.frame_length or DEFAULT_LENGTH
    check_length(length)
    classes = sorted({segment.label for segment in segments})
    segments = [segment for segment in segments if segment.count >= length]
    if short := set(classes) - {segment.label for segment in segments}:
        raise UserError(
            f"Its class {min(short)} has no capture as long as a frame. Lower --frame-length from {length}."
        )
    counts = [segment.count // length for segment in segments]
    if sum(counts) > MAX_FRAMES:
        raise UserError(f"It gives {sum(counts):,} frames; the limit is {MAX_FRAMES:,}. Raise --frame-length.")

    which = np.repeat(np.arange(len(segments)), counts)
    starts = np.concatenate([s.start + length * np.arange(n) for s, n in zip(segments, counts, strict=True)])
    groups = _groups(segments, counts)
    which, starts, groups = (column[groups != SET_ASIDE] for column in (which, starts, groups))

    def part(span: slice) -> Callable[[], Frames]:
        numbers, first = np.unique(which[span], return_index=True)
        pieces = zip(numbers, np.split(starts[span], first[1:]), strict=True)
        return partial(_load, [(segments[number].read, at) for number, at in pieces], length)

    return Source(
        classes=classes,
        length=length,
        labels=np.array([classes.index(segment.label) for segment in segments])[which],
        snrs=np.full(len(which), np.nan),
        groups=groups,
        parts=[(span.stop - span.start, part(span)) for span in part_spans(len(which), length)],
    )


def _groups(segments: list[Segment], counts: list[int]) -> np.ndarray:
    frames: dict[str, dict[str, list[np.ndarray]]] = defaultdict(lambda: defaultdict(list))
    for segment, ids in zip(segments, np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1]), strict=True):
        frames[segment.label][segment.recording].append(ids)
    groups = np.empty(sum(counts), np.int64)
    whole: dict[str, int] = {}
    for recordings in frames.values():
        for recording, pieces in recordings.items():
            ids = np.concatenate(pieces)
            if len(recordings) >= _ENOUGH_RECORDINGS:
                groups[ids] = whole.setdefault(recording, ids[0])
            else:
                stretch = stretches(len(ids))
                groups[ids] = np.where(stretch == SET_ASIDE, SET_ASIDE, ids[stretch])
    return groups


def _load(pieces: list[tuple[Callable[[int, int], np.ndarray], np.ndarray]], length: int) -> Frames:
    frames = np.concatenate(
        [
            read(int(at[0]), int(at[-1] - at[0]) + length).reshape(-1, length)[(at - at[0]) // length]
            for read, at in pieces
        ]
    )
    return np.stack([frames.real, frames.imag], 1)
