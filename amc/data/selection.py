"""Choosing classes, an SNR range or a stratified fraction."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from amc.data.options import Selection
from amc.data.source import Frames, Source
from amc.errors import UserError, unknown

_MOST_LEVELS, _BINS = 64, 24
_FRAMES_OF_A_LEVEL = 50
"""With as many on average, levels are those of a grid, however fine."""


def choose(
    selection: Selection, classes: Sequence[str], labels: np.ndarray, snrs: np.ndarray, order: np.ndarray
) -> np.ndarray:
    """A mask of the chosen frames. A fraction is spread evenly along `order`, which is sorted by class and SNR."""
    for name in set(selection.classes or ()) - set(classes):
        raise unknown("class", name, classes)
    chosen = np.isin(classes, selection.classes or classes)[labels]
    for bound, within in ((selection.min_snr, np.greater_equal), (selection.max_snr, np.less_equal)):
        if bound is not None:
            if np.isnan(snrs).all():
                raise UserError("The dataset has no SNRs, so --min-snr and --max-snr cannot be used.")
            chosen &= within(snrs, bound)
    if selection.fraction:
        _, starts, sizes = np.unique(cell_numbers(labels, snrs)[order], return_index=True, return_counts=True)
        # Each cell starts counting elsewhere. The same places in all of them could miss a part of the split.
        turns = (np.arange(len(sizes)) * np.sqrt(2) % 1 * sizes).astype(int)
        place = (np.arange(len(order)) + np.repeat(turns - starts, sizes)) % np.repeat(sizes, sizes)
        taken_before, taken_after = (np.ceil(count * selection.fraction - 1e-9) for count in (place, place + 1))
        chosen[order] &= taken_after > taken_before
    if len(np.unique(labels[chosen])) < 2:
        raise UserError("The options that select frames leave fewer than two classes.")
    return chosen


def cell_numbers(labels: np.ndarray, snrs: np.ndarray) -> np.ndarray:
    """For each frame, a number that stands for its class and SNR and sorts as they do."""
    levels = np.unique(snrs := binned(snrs))
    return labels.astype(np.int64) * len(levels) + np.searchsorted(levels, snrs)


def binned(snrs: np.ndarray) -> np.ndarray:
    """SNRs that were drawn or measured, not chosen from a grid, are rounded to whole steps."""
    levels = np.unique(snrs)
    few = _MOST_LEVELS // 4 if (4 * levels % 1).any() else _MOST_LEVELS
    if len(levels) <= max(few, len(snrs) // _FRAMES_OF_A_LEVEL):
        return snrs
    low, high = np.quantile(snrs, (0.01, 0.99))
    step = 2 ** max(0, math.ceil(math.log2(max(1, (high - low) / _BINS))))
    return np.round(snrs / step) * step + 0


def subset(source: Source, selection: Selection) -> Source:
    """The source of a new dataset that holds the chosen frames alone."""
    if not selection:
        return source
    order = np.argsort(cell_numbers(source.labels, source.snrs), kind="stable")
    chosen = choose(selection, source.classes, source.labels, source.snrs, order)
    masks = np.split(chosen, np.cumsum([count for count, _ in source.parts])[:-1])
    present, labels = np.unique(source.labels[chosen], return_inverse=True)
    return replace(
        source,
        classes=[source.classes[label] for label in present],
        labels=labels,
        snrs=source.snrs[chosen],
        groups=None if source.groups is None else source.groups[chosen],
        sides=None if source.sides is None else source.sides[chosen],
        parts=[
            (int(mask.sum()), partial(_load, load, mask))
            for (_, load), mask in zip(source.parts, masks, strict=True)
            if mask.any()
        ],
    )


def _load(load: Callable[[], Frames], mask: np.ndarray) -> Frames:
    return load()[mask]
