"""Cutting labelled captures into frames that can be split without leaking."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from amc.data.grouping import SET_ASIDE, recording_groups
from amc.data.options import Reading
from amc.data.source import MAX_FRAMES, Frames, Source, check_length, part_spans
from amc.errors import UserError

DEFAULT_LENGTH = 128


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


def labels_from_folders(names: list[str]) -> dict[str, str]:
    """A recording's class is the first folder in its path that the recordings do not all share."""
    root = os.path.commonpath([Path(name).parent for name in names]) if names else ""
    paths = {name: Path(name).relative_to(root).parts for name in names}
    return {name: parts[0] for name, parts in paths.items() if len(parts) > 1 and not parts[0].endswith(".sigmf")}


def labelled_segments(recording: Recording, folder_label: str | None) -> Iterator[Segment]:
    """By its annotations' `core:label` or, lacking those, by its folder."""
    name = recording.name
    (*captures, total), offset = recording.edges, recording.metadata["global"].get("core:offset", 0)
    whole = Segment(recording=name, label=folder_label or "", start=0, count=total, read=recording.read)
    labelled = [note for note in recording.metadata.get("annotations", ()) if note.get("core:label")]
    if not labelled:
        if not folder_label:
            raise UserError(
                f"{name} has no class. Put each class in a folder named for it, or give SigMF a core:label."
            )
        yield whole
    end, previous = 0, ""
    for note in sorted(labelled, key=lambda note: note["core:sample_start"]):
        start, label = note["core:sample_start"] - offset, str(note["core:label"])
        # Without a count, an annotation runs to the end of its capture.
        stop = start + note.get("core:sample_count", min((c for c in captures if c > start), default=total) - start)
        if start < 0 or stop > total:
            raise UserError(f"{name} is truncated: it has {total:,} samples, and an annotation ends at {stop:,}.")
        if start < end and label != previous:
            raise UserError(f"In {name}, {previous} and {label} overlap at sample {start:,}. A frame has one class.")
        edges = [max(start, end), *(c for c in captures if max(start, end) < c < stop), stop]
        for first, last in pairwise(edges):  # No frame spans a break in the recording.
            yield replace(whole, label=label, start=first, count=max(0, last - first))
        end, previous = max(end, stop), label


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
    labels = np.array([classes.index(segment.label) for segment in segments])
    recordings = np.unique([segment.recording for segment in segments], return_inverse=True)[1]
    groups, grouped_by = recording_groups(labels[which], recordings[which])
    which, starts, groups = (column[groups != SET_ASIDE] for column in (which, starts, groups))

    def part(span: slice) -> Callable[[], Frames]:
        numbers, first = np.unique(which[span], return_index=True)
        pieces = zip(numbers, np.split(starts[span], first[1:]), strict=True)
        return partial(_load, [(segments[number].read, at) for number, at in pieces], length)

    return Source(
        classes=classes,
        length=length,
        labels=labels[which],
        snrs=np.full(len(which), np.nan),
        groups=groups,
        grouped_by=grouped_by,
        parts=[(span.stop - span.start, part(span)) for span in part_spans(len(which), length)],
    )


def _load(pieces: list[tuple[Callable[[int, int], np.ndarray], np.ndarray]], length: int) -> Frames:
    frames = np.concatenate(
        [
            read(int(at[0]), int(at[-1] - at[0]) + length).reshape(-1, length)[(at - at[0]) // length]
            for read, at in pieces
        ]
    )
    return np.stack([frames.real, frames.imag], 1)
