"""Cutting a recording into stretches of time that can go to different sides."""

import numpy as np

from amc.data.grouping.links import SET_ASIDE, Layout
from amc.data.source import Ids, given_sides

_STRETCHES = 10
_LONGEST = 0.75
"""Of its class. Beside a longer recording, the others could not fill two sides."""


def stretches(frames: int, pieces: int = _STRETCHES, gap: int | Ids = 1) -> np.ndarray:
    """The stretch of each of `frames` consecutive frames. One that touches the next stretch is set aside.

    `gap` is how many of the following frames each one touches.
    """
    usual = max(1, int(np.median(gap)))
    pieces = max(1, min(pieces, (frames + usual) // (usual + 1)))
    number = np.arange(frames + usual) * pieces // (frames + usual)
    return np.where(number[:frames] == number[np.arange(frames) + gap], number[:frames], SET_ASIDE)


def recording_groups(labels: np.ndarray, recordings: np.ndarray, sides: np.ndarray | None = None) -> tuple[Ids, str]:
    """`Source.groups`, some of them `SET_ASIDE`, and `grouped_by`. Each recording's frames come in their order.

    A recording stays whole, unless its class could then not be split.
    """
    groups, count = recordings.astype(np.int64), int(recordings.max()) + 1
    sides = given_sides(sides)
    # The sides that are still to be made, and the frames that they are made from.
    needed = 3 if sides is None else 4 - len(np.unique(sides))
    divided = np.arange(len(labels)) if sides is None else np.flatnonzero((sides == 0) & (needed > 1))
    keys = labels[divided].astype(np.int64) * count + recordings[divided]
    pairs, sizes = np.unique(keys, return_counts=True)
    classes, order, ends = pairs // count, divided[np.argsort(keys, kind="stable")], np.cumsum(sizes)
    few = np.bincount(classes)[classes] < needed
    cut = few | (sizes > _LONGEST * np.bincount(classes, sizes)[classes])
    for end, size in zip(ends[cut], sizes[cut], strict=True):
        frames, stretch = order[end - size : end], stretches(size)
        groups[frames] = np.where(stretch == SET_ASIDE, SET_ASIDE, count + frames[stretch])
    return groups, "recordings or stretches of one" if cut.any() else "recordings"


def overlap_groups(layout: Layout, frames: Ids, cells: Ids) -> Ids:
    """The group of every frame. Of `frames`, those along one signal stay together, or in stretches if they are many."""
    groups, sizes, frames = np.arange(len(cells)), np.bincount(cells[frames]), layout.along(frames)
    firsts = np.flatnonzero(np.diff(layout.signal[frames], prepend=-1))
    counts = np.diff(firsts, append=len(frames))
    groups[frames] = np.repeat(frames[firsts], counts)
    wanted = np.minimum(np.round(_STRETCHES * counts / sizes[cells[frames[firsts]]]), _STRETCHES).astype(int)
    for first, count, pieces in zip(*(each[wanted > 1] for each in (firsts, counts, wanted)), strict=True):
        chain = frames[first : first + count]
        starts = layout.start[chain]
        gaps = np.searchsorted(starts, starts + layout.length, "right") - np.arange(count) - 1
        piece = stretches(count, min(pieces, count // max(2, int(2 * np.median(gaps)))), gaps)
        groups[chain] = np.where(piece == SET_ASIDE, SET_ASIDE, chain[piece])
    return groups
