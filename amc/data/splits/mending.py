"""Placing groups by their sizes, where placing them by their number has left a class far from its shares."""

import numpy as np

from amc.data.source import Ids
from amc.data.splits.shuffling import scramble, shuffle_within_cells

_TOLERANCE, _WORTHWHILE = 0.1, 0.05
"""How far a class's share on a side may lie from the one asked for, and by how much mending must lessen that."""
_LARGE = 0.02
"""Of a class. Larger groups are placed one by one, and the others fill up what is left."""
_ATTEMPTS, _PLACEMENTS = 100, 10_000


def mended(parts: np.ndarray, leaders: Ids, cells: Ids, labels: Ids, shares: np.ndarray, seed: int) -> np.ndarray:
    """`parts` itself, unless its classes can come clearly nearer to `shares`, which add up to one."""
    kept = np.flatnonzero(parts >= 0)
    classes = np.unique(labels[kept], return_inverse=True)[1]
    grouped = bool((leaders[kept] != kept).any())

    def flaws(placed: np.ndarray) -> tuple[int, float]:
        counts = np.bincount(classes * len(shares) + placed, minlength=(classes.max() + 1) * len(shares))
        table = counts.reshape(-1, len(shares))
        return int((table == 0).sum()), grouped * float(abs(table / table.sum(1, keepdims=True) - shares).max())

    (missing, error), best = flaws(parts[kept]), None
    if not missing and error <= _TOLERANCE:
        return parts
    groups = _Groups(kept, classes, leaders, cells, shares, seed)
    least = missing, error - _WORTHWHILE
    for attempt in range(max(1, min(_ATTEMPTS, _PLACEMENTS // max(1, len(groups.large))))):
        if (found := flaws(placed := groups.place(attempt))) < least:
            least, best = found, placed
        if least <= (0, _TOLERANCE / 2):
            break
    if best is None:
        return parts
    parts = parts.copy()
    parts[kept] = best
    return parts


class _Groups:
    def __init__(self, kept: Ids, classes: Ids, leaders: Ids, cells: Ids, shares: np.ndarray, seed: int) -> None:
        from scipy.sparse import csr_array

        self._shares, self._seed = shares, seed
        self._first, self._member = np.unique(leaders[kept], return_inverse=True)
        self._weights = csr_array((1 / np.bincount(classes)[classes], (self._member, classes)))
        """Each group's share of each class."""
        self._sizes = self._weights.max(1).toarray().ravel()
        self.large = np.flatnonzero(self._sizes >= _LARGE)
        # The small ones are dealt by class, in an order of which any stretch holds each SNR in its proportion.
        small = shuffle_within_cells(self._first[self._sizes < _LARGE], leaders, cells, seed)
        _, starts, counts = np.unique(cells[small], return_index=True, return_counts=True)
        offsets = np.repeat(starts - np.arange(len(starts)) * np.sqrt(2) % 1, counts)
        owner = classes[np.searchsorted(kept, small)]
        order = np.lexsort(((np.arange(len(small)) - offsets) / np.repeat(counts, counts), owner))
        self._small, self._owner = np.searchsorted(self._first, small[order]), owner[order]

    def place(self, attempt: int) -> np.ndarray:
        """The side of each kept frame."""
        weights, sides = self._weights, np.zeros(len(self._first), np.int8)
        held = np.zeros((weights.shape[1], len(self._shares)))
        luck = scramble(self._first[self.large] * _ATTEMPTS + attempt, self._seed) / 2**64
        order = self.large[np.argsort(-self._sizes[self.large] * (0.5 + luck))]
        for sweep in range(2):
            for group in order:
                span = slice(*weights.indptr[group : group + 2])
                classes, weight = weights.indices[span], weights.data[span]
                held[classes, sides[group]] -= sweep * weight
                # How full each side would be, and above all whether the class has nothing there yet.
                fullness = (held[classes] + weight[:, None] / 2) / self._shares
                fullness -= sweep * 10 * (held[classes] < 1e-9) * (held[classes].sum(1) + weight > 0.99)[:, None]
                sides[group] = (weight @ fullness).argmin()
                held[classes, sides[group]] += weight
        room = (self._shares - held).clip(1e-9)
        bounds = (room.cumsum(1) / room.sum(1, keepdims=True))[self._owner, :-1]
        sizes = self._sizes[self._small]
        totals = np.bincount(self._owner, sizes, minlength=len(held))
        middles = sizes.cumsum() - sizes / 2 - (totals.cumsum() - totals)[self._owner]
        sides[self._small] = ((middles / totals[self._owner])[:, None] > bounds).sum(1)
        return sides[self._member]
