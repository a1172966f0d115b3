"""Which frames share something, and what that does to their groups."""

from dataclasses import dataclass

import numpy as np

from amc.data.source import Ids

SET_ASIDE = -1
"""The group of a frame that is in no split, since it would share samples or a signal with another side."""

_TWINS = 0.25
"""Two groups become one if this share of the smaller has something in common with the other."""


@dataclass(frozen=True)
class Layout:
    """Frames laid along the signals that they were taken from. Those that overlap there share something."""

    signal: Ids
    start: Ids
    length: int

    @classmethod
    def of_copies(cls, signal: Ids) -> Layout:
        return cls(signal, np.zeros_like(signal), 1)

    @property
    def shared(self) -> bool:
        return bool(np.bincount(self.signal).max() > 1)

    def of(self, frames: Ids) -> Layout:
        return Layout(self.signal[frames], self.start[frames], self.length)

    def along(self, frames: Ids) -> Ids:
        """Those of `frames` that are not alone on their signal, by signal and start."""
        frames = frames[np.bincount(self.signal)[self.signal[frames]] > 1]
        return frames[np.lexsort((self.start[frames], self.signal[frames]))]

    def clashes(self, owners: np.ndarray, frames: Ids) -> tuple[Ids, Ids]:
        """Each of `frames` with the nearest before it and after it that overlap it and have another owner."""
        frames = self.along(frames)
        edges = np.append(np.flatnonzero(np.diff(owners[frames], prepend=-2)), len(frames))
        run = np.repeat(np.arange(len(edges) - 1), np.diff(edges))
        first, other = np.tile(frames, 2), np.concatenate([edges[run] - 1, edges[run + 1]])
        first, second = first[within := (other >= 0) & (other < len(frames))], frames[other[within]]
        shared = (self.signal[first] == self.signal[second]) & (
            abs(self.start[first] - self.start[second]) < self.length
        )
        return first[shared], second[shared]


def connect(count: int, first: Ids, second: Ids) -> Ids:
    """For each of `count` things, the number of its connected component, from 0."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def merge(groups: Ids, layout: Layout, *, twins_only: bool = False) -> Ids:
    """Join groups that have much in common. Where they have little, set that aside in all but one of them."""
    kept = np.flatnonzero(groups != SET_ASIDE)
    first, second = layout.clashes(groups, kept)
    if not len(first):
        return groups
    sizes = np.bincount(groups[kept])
    frames, others = np.divmod(np.unique(first * len(sizes) + groups[second]), len(sizes))
    pairs, shared = np.unique(groups[frames] * len(sizes) + others, return_counts=True)
    ours, theirs = np.divmod(pairs, len(sizes))
    twins = shared >= _TWINS * sizes[ours]
    merged = np.where(groups == SET_ASIDE, SET_ASIDE, connect(len(sizes), ours[twins], theirs[twins])[groups])
    return merged if twins_only else np.where(outranked(merged, merged, layout), SET_ASIDE, merged)


def outranked(ranks: np.ndarray, groups: Ids, layout: Layout) -> np.ndarray:
    """A mask of the frames to set aside, so that no two frames of different rank share anything."""
    aside = np.zeros(len(groups), bool)
    while True:
        first, second = layout.clashes(ranks, np.flatnonzero((groups != SET_ASIDE) & ~aside))
        if not len(first):
            return aside
        aside[np.where(ranks[first] < ranks[second], first, second)] = True
