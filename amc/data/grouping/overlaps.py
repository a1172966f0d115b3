"""Finding frames that share samples, whatever gain, phase and offset each was given afterwards.

Where two frames overlap, one begins within the other. So the beginnings are indexed by a key that those changes
leave alone, and every place in every frame is looked up.
"""

from collections.abc import Callable, Iterator

import numpy as np

from amc.data.grouping.links import Layout, connect
from amc.data.source import Frames, Ids, spans
from amc.system.console import progress

HEAD = 5
"""The samples that make a key, and so the shortest overlap that is found."""
_STRIDES, _SMOOTH = (4, 16), 48
"""An oversampled signal bends much alike from sample to sample. Beginnings that do so to within that many levels are
also indexed by samples that lie further apart."""
_LEVELS, _ROUNDING = 127, 1 / 16
"""Of each part of a key, and the error in levels that rounding the samples may cause."""
_PROBED_FRAMES, _PROBED_SAMPLES = 4000, 2**22
_BLOCK_SAMPLES = 2**17
_TRIED = 12
"""Of the places in a frame where another seems to begin."""
_EXACT, _BROKEN = 1e-4, 1e-2
"""Shares of the power in which two stretches differ."""
_MIX = np.uint64(0x9E3779B97F4A7C15)


def find_overlaps(read: Callable[[Ids], Frames], frames: Ids, heads: Frames, labels: np.ndarray, length: int) -> Layout:
    """Of `frames`. `heads` and `labels` run over all frames, and the first holds their first `HEAD` samples."""

    def links(searched: Ids, index: _Beginnings, advance: Callable[[float], None] = lambda _: None) -> np.ndarray:
        found = [np.empty((5, 0), np.int64)]
        for span in spans(len(searched), block):
            found.append(_matches(read, searched[span], index))
            advance(span.stop)
        return _beyond_chance(np.concatenate(found, 1), labels, length)

    def coarser() -> Iterator[_Beginnings]:
        smooth = frames[(uneven < _SMOOTH) | oversampled]
        for stride in (each for each in _STRIDES if len(smooth) and each * HEAD < length):
            spaced = [read(smooth[span])[:, :, : stride * HEAD : stride].copy() for span in spans(len(smooth), block)]
            yield _Beginnings(np.concatenate(spaced), smooth, stride)

    block, indexes = max(1, _BLOCK_SAMPLES // length), [_Beginnings(heads[frames], frames, 1)]
    uneven = np.concatenate([[], *(_unevenness(heads[frames[span]])[1] for span in spans(len(frames), _BLOCK_SAMPLES))])
    if oversampled := 4 * np.sum(uneven < _SMOOTH / 3) > len(frames):
        indexes += coarser()
    # Overlap comes from how a dataset was cut, so a sample shows whether there is any.
    probed = np.sort(np.random.default_rng(0).permutation(frames)[: min(_PROBED_FRAMES, _PROBED_SAMPLES // length)])
    if (found := np.concatenate([links(probed, index) for index in indexes], 1)).size:
        indexes += () if oversampled else coarser()
        with progress("Tracing the frames that overlap", len(frames)) as advance:
            found = np.concatenate([links(frames, index, advance) for index in indexes], 1)
    earlier, later, lag = found[:, np.lexsort((found[2], found[0]))]
    return _lay_out(len(labels), earlier, later, lag, length)


class _Beginnings:
    def __init__(self, heads: Frames, frames: Ids, stride: int) -> None:
        """`heads` are those of `frames`. A beginning near the edge of a level is listed on both sides of it."""
        self._stride, keys, owners = stride, [np.empty(0, np.uint64)], [frames[:0]]
        for span in spans(len(frames), _BLOCK_SAMPLES):
            bends, uneven = _unevenness(heads[span])
            telling = uneven > 1  # Silence, a tone and a ramp bend alike everywhere.
            parts, owner = bends[telling].view(np.float32), frames[span][telling]
            low, high = (np.floor(parts + error).astype(np.uint8) for error in (-_ROUNDING, _ROUNDING))
            for part in range(parts.shape[1]):
                twice = low[:, part] != high[:, part]
                low, high, owner = (np.concatenate([each, each[twice]]) for each in (low, high, owner))
                low[len(twice) :, part] = high[len(twice) :, part]
            keys.append(_keys(low.view(np.uint16))[:, 0])
            owners.append(owner)
        owner = np.concatenate(owners)
        order = np.argsort(flat := np.concatenate(keys))
        firsts = np.flatnonzero(np.diff(flat[order], prepend=~flat[order[:1]]))
        self._keys, self._owners = flat[order[firsts]], np.minimum.reduceat(owner[order], firsts)
        bits = min(30, len(firsts).bit_length() + 5)
        self._shift, self._present = np.uint64(64 - bits), np.zeros(2**bits, bool)
        self._present[self._keys >> self._shift] = True

    def within(self, iq: Frames) -> tuple[Ids, Ids, Ids]:
        """Rows of `iq`, places in them, and the first frame that seems to begin there."""
        bends = _bends(_steps(iq, self._stride), self._stride)
        keys = _keys(bends.view(np.float32).astype(np.uint8).view(np.uint16), self._stride)
        rows, places = np.nonzero(self._present[keys >> self._shift])
        at = np.searchsorted(self._keys, keys[rows, places]).clip(max=len(self._keys) - 1)
        found = self._keys[at] == keys[rows, places]
        return rows[found], places[found], self._owners[at[found]]


def _unevenness(heads: Frames) -> tuple[np.ndarray, np.ndarray]:
    """Their bends, and the most levels by which one differs from the next."""
    bends = _bends(_steps(heads))
    return bends, abs(np.diff(bends)).max(1)


def _steps(iq: Frames, stride: int = 1) -> np.ndarray:
    """From sample to sample, which no offset changes."""
    steps = np.ascontiguousarray((iq[..., stride:] - iq[..., :-stride]).swapaxes(1, 2))
    steps /= abs(steps).max((1, 2), keepdims=True).clip(1e-37)
    return steps.view(np.complex64)[..., 0]


def _bends(steps: np.ndarray, stride: int = 1) -> np.ndarray:
    """Each step relative to the one before, which no gain or phase changes, as a point among the levels."""
    power = steps.real**2 + steps.imag**2
    scale = _LEVELS / (power[:, stride:] + power[:, :-stride]).clip(1e-30)
    return steps[:, stride:] * steps[:, :-stride].conj() * scale + np.complex64(64.3 + 64.3j)


def _keys(levels: np.ndarray, stride: int = 1) -> np.ndarray:
    wide = levels.astype(np.uint64)
    first, second, third = wide[:, : -2 * stride], wide[:, stride:-stride], wide[:, 2 * stride :]
    return (first << np.uint64(32) | second << np.uint64(16) | third) * _MIX


def _matches(read: Callable[[Ids], Frames], frames: Ids, index: _Beginnings) -> np.ndarray:
    """Rows: a frame, one that begins in it, where, for how many samples they agree, and whether to the end."""
    steps = _steps(iq := read(frames))
    rows, lags, later = index.within(iq)
    rows, lags, later = (each[later != frames[rows]] for each in (rows, lags, later))
    tried = np.arange(len(rows)) - np.searchsorted(rows, rows) < _TRIED
    rows, lags, later = rows[tried], lags[tried], later[tried]
    places = lags[:, None] + np.arange(size := steps.shape[1])
    ours, theirs = steps[rows[:, None], places.clip(max=size - 1)], _steps(read(later))
    ours[places >= size] = theirs[places >= size] = 0
    ours, theirs = ours.astype(np.complex128), theirs.astype(np.complex128)
    powers = [np.cumsum(x.real**2 + x.imag**2, 1) for x in (ours, theirs)]
    differ = 1 - abs(np.cumsum(ours * theirs.conj(), 1)) ** 2 / (powers[0] * powers[1]).clip(1e-300)
    agreed, whole = np.minimum((differ < _EXACT).sum(1), size - lags) + 1, differ[:, -1] < _EXACT
    decided = whole | ((differ[:, -1] > _BROKEN) & (agreed >= HEAD))
    return np.stack([frames[rows], later, lags, agreed, whole])[:, decided]


def _beyond_chance(matches: np.ndarray, labels: np.ndarray, length: int) -> np.ndarray:
    """Frames without noise agree by chance, for a few symbols. Such agreements also break off, unlike overlaps."""
    earlier, _, lag, agreed, whole = matches
    label, broken, classes = labels[earlier], whole == 0, int(labels.max()) + 1
    longest = np.zeros(classes, np.int64)
    np.maximum.at(longest, label[broken], agreed[broken])
    longest[np.bincount(label[broken], minlength=classes) < 0.05 * np.bincount(label, minlength=classes)] = 0
    return matches[:3, ~broken & (length - lag > 2 * longest[label])]


def _lay_out(count: int, earlier: Ids, later: Ids, lag: Ids, length: int) -> Layout:
    """Each frame points at the nearest that begins in it. Doubling the pointers adds up the way to the last."""
    signal = connect(count, earlier, later) if len(earlier) else np.arange(count)
    frames, nearest = np.unique(earlier, return_index=True)
    last, ahead = np.arange(count), np.zeros(count, np.int64)
    last[frames], ahead[frames] = later[nearest], lag[nearest]
    for _ in range(len(frames).bit_length()):
        ahead, last = ahead + ahead[last], last[last]
    # Rolled copies overlap in a circle, and have no order. Such frames are all laid on one place.
    tangled = signal[earlier[(last[earlier] != last[later]) | (ahead[earlier] - ahead[later] != lag)]]
    return Layout(signal, np.where(np.isin(signal, tangled), 0, -ahead), length)
