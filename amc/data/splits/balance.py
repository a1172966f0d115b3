"""Weighing classes equally where some have many more frames than others."""

from collections.abc import Mapping

import numpy as np

from amc.data.source import Ids


def unbalanced(counts: np.ndarray) -> bool:
    """Of the frames of each class. A tenth more, and the few that rounding a split moves, are still balanced."""
    counts = counts[counts > 0]
    return bool(len(counts) and counts.max() > 1.1 * counts.min() + 3)


def weighs_classes(labels: Ids, parts: Mapping[str, Ids]) -> bool:
    """Whether training or validation on this split does. `labels` runs by id."""
    return any(unbalanced(np.bincount(labels[parts[name]])) for name in ("train", "val"))


def thin(ids: Ids, count: int) -> Ids:
    """At most `count` of a part's `ids`, with each class and SNR in its proportion."""
    return ids if count >= len(ids) else ids[(2 * np.arange(count) + 1) * len(ids) // (2 * count)]


def thin_evenly(ids: Ids, count: int, labels: Ids) -> Ids:
    """Like `thin`, but rare classes keep their frames for as long as others have more. `labels` runs by id."""
    counts = np.bincount(labels[ids])
    if count >= len(ids) or not unbalanced(counts):
        return thin(ids, count)
    ascending = np.sort(counts)
    quotas = (count - (ascending.cumsum() - ascending)) // np.arange(len(counts), 0, -1)
    most = max(1, int(quotas[np.argmax(ascending >= quotas)]))
    return np.concatenate([thin(each, most) for each in np.split(ids, counts.cumsum()[:-1])])


def equalised(pool: Ids, labels: Ids) -> tuple[Ids, np.ndarray | None]:
    """A pool in which rare classes are repeated, and the loss weight of each class that makes up the rest.

    Weights alone would leave most batches without a rare class. Repeats alone could make the pool far larger.
    """
    counts = np.bincount(labels[pool], minlength=labels.max() + 1)
    if not unbalanced(counts):
        return pool, None
    classes = np.count_nonzero(counts)
    repeats = (len(pool) // classes // counts.clip(1)).clip(1)
    pool = np.repeat(pool, repeats[labels[pool]])
    return pool, (len(pool) / classes / (repeats * counts).clip(1)).astype(np.float32)
