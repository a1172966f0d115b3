"""Finding the frames that a split must keep on one side."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from amc.data.grouping.copies import copy_groups
from amc.data.grouping.links import SET_ASIDE as SET_ASIDE
from amc.data.grouping.links import Layout, merge, outranked
from amc.data.grouping.overlaps import HEAD as HEAD
from amc.data.grouping.overlaps import find_overlaps
from amc.data.grouping.stretches import overlap_groups
from amc.data.grouping.stretches import recording_groups as recording_groups
from amc.data.grouping.stretches import stretches as stretches
from amc.data.source import Frames, Ids
from amc.errors import UserError

_SPLIT_ANEW = "Give --split-key none to split it anew."
_MOST_OUTRANKED = 0.25
"""Of the training frames of a source's own split. If more are in its other sides too, the split is of no use."""


@dataclass(frozen=True, kw_only=True)
class Contents:
    """A dataset's frames by class and SNR. `read` takes places in that order."""

    read: Callable[[Ids], Frames]
    length: int
    labels: np.ndarray
    cells: Ids
    summaries: np.ndarray
    """Each frame's `digest`, its first samples as `head`, and whether it is `blank`, with nothing that could leak."""
    groups: np.ndarray | None = None
    sides: np.ndarray | None = None


@dataclass(frozen=True)
class Grouping:
    leaders: Ids
    """For each frame, the first of its group, or `SET_ASIDE`."""
    duplicates: int
    found: list[str]
    """What keeps frames together, besides the source's own groups."""


def group_frames(frames: Contents, *, by_content: bool = True) -> Grouping:
    """Without `by_content`, only identical frames are looked for."""
    places, sides = np.arange(len(frames.labels)), frames.sides
    original = np.where(blank := frames.summaries["blank"], places, _firsts(frames.summaries["digest"]))
    distinct = np.flatnonzero((original == places) & ~blank)
    groups = places if frames.groups is None else np.unique(frames.groups, return_inverse=True)[1]
    if sides is not None and (sides != sides[_firsts(groups)]).any():
        raise UserError(f"Its own split has frames of one group on two sides. {_SPLIT_ANEW}")

    overlaps = copies = Layout.of_copies(places)
    if by_content:
        overlaps = find_overlaps(frames.read, distinct, frames.summaries["head"], frames.labels, frames.length)
        copies = _noisy_copies(frames, distinct, overlaps)
    kinds = {"overlapping frames" if overlaps.start.any() else "rescaled copies": overlaps, "noisy copies": copies}
    # An identical frame shares all that its original does.
    layouts = {name: layout.of(original) for name, layout in kinds.items() if layout.shared}
    if duplicates := int((original != places).sum()):
        layouts["identical frames"] = Layout.of_copies(original)

    if frames.groups is None and overlaps.shared:
        groups = overlap_groups(overlaps, distinct if sides is None else distinct[sides[distinct] == 0], frames.cells)
        groups = groups[original]
    if sides is not None:
        groups = _within_sides(groups, sides, list(layouts.values()))
    found = []
    for name, layout in layouts.items():
        # Recordings of one transmitter resemble each other in places. Only twins are worth acting on.
        merged = merge(groups, layout, twins_only=frames.groups is not None and name == "noisy copies")
        if frames.groups is None or (_firsts(merged) != _firsts(groups)).any():
            found.append(name)
        groups = merged
    leaders = np.where(groups == SET_ASIDE, SET_ASIDE, _firsts(groups))
    return Grouping(leaders, duplicates, found)


def _within_sides(groups: Ids, sides: np.ndarray, layouts: list[Layout]) -> Ids:
    """The later side keeps what two of them share, so that test stays whole."""
    before = groups != SET_ASIDE
    for layout in layouts:
        groups = np.where(outranked(sides, groups, layout), SET_ASIDE, groups)
    if (share := (before & (groups == SET_ASIDE))[sides == 0].mean()) > _MOST_OUTRANKED:
        raise UserError(
            f"Its own split leaks: {share:.0%} of its training frames overlap or copy frames of another side. "
            + _SPLIT_ANEW
        )
    return np.where(groups == SET_ASIDE, SET_ASIDE, 3 * groups + sides)


def _noisy_copies(frames: Contents, distinct: Ids, overlaps: Layout) -> Layout:
    """Of frames that begin on the same sample, one stands for all."""
    signal = np.arange(len(frames.labels))
    stands_for = _firsts(overlaps.signal * (1 - overlaps.start.min()) - overlaps.start) if overlaps.shared else signal
    searched = distinct[stands_for[distinct] == distinct]
    classes = np.split(searched, np.flatnonzero(np.diff(frames.labels[searched])) + 1)
    found = copy_groups(frames.read, classes, frames.length, certain=frames.sides is not None)
    if all(clusters is None for clusters in found):
        return Layout.of_copies(signal)
    signal = signal.copy()
    for places, clusters in zip(classes, found, strict=True):
        if clusters is not None:
            signal[places] = places[_firsts(clusters)]
    # One long signal is a copy of another only where their frames match in step.
    step = -overlaps.start
    if frames.groups is not None:
        order = np.argsort(frames.groups, kind="stable")
        step[order] = np.arange(len(order)) - _firsts(frames.groups[order])
    return Layout.of_copies(_firsts(signal[stands_for] * (1 + step.max()) + step))


def _firsts(values: np.ndarray) -> Ids:
    """For each place, the first that holds the same value."""
    _, first, same = np.unique(values, return_index=True, return_inverse=True)
    return first[same]
