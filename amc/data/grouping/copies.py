"""Finding frames that are one clean signal under different noise.

Resemblance alone shows nothing: short BPSK frames repeat by chance, and all silent frames are alike. So a class is
first tested as a whole, on a sample. Only then is each of its frames put with those that it resembles most.
"""

from collections.abc import Callable
from typing import no_type_check

import numpy as np

from amc.data.grouping.links import connect
from amc.data.source import Frames, Ids, part_spans, spans

_SAMPLES = 256
"""Of a frame, evenly spaced. Aliasing does not change how two frames correlate."""
_FEWEST_PROBED, _PROBED_PER_ROOT = 600, 12
"""By the birthday effect, 12 sqrt(n) of n frames hold 72 pairs if each has a copy. Comparing them costs 144 n."""
_CONTINUING = 0.6
_SAME, _NEAR = 0.95, 0.72
"""Shares of the correlation that the noise allows: that of copies, and that of near misses."""
_BUCKET, _TABLES = 512, 8


def copy_groups(
    read: Callable[[Ids], Frames], classes: list[Ids], length: int, *, certain: bool = False
) -> list[np.ndarray | None]:
    """For each class a number for each frame, equal among copies; or None if it has no copies.

    Frames that may be copies are put together too, unless only `certain` ones are wanted.
    """

    def load(places: Ids) -> np.ndarray:
        parts = (read(places[span])[:, :, :: -(-length // _SAMPLES)] for span in part_spans(len(places), length))
        return np.concatenate([_unit(iq[:, 0] + 1j * iq[:, 1]) for iq in parts])

    rng, found = np.random.default_rng(0), []
    for places in classes:
        count = max(_FEWEST_PROBED, int(_PROBED_PER_ROOT * len(places) ** 0.5))
        found.append(len(places) > 1 and _has_copies(load(rng.permutation(places)[:count])))
    # Some classes hide their copies among chance resemblances. They were made as the others were.
    everywhere = 3 * sum(found) >= len(found)
    return [
        _cluster(load(places), rng, certain) if own or (everywhere and len(places) > 1) else None
        for places, own in zip(classes, found, strict=True)
    ]


def _has_copies(x: np.ndarray) -> bool:
    """Whether the frames that begin most alike also end alike, and stand apart from all others."""
    frames = np.arange(len(x))
    match, beginning = _nearest_of_all(_unit(x[:, : x.shape[1] // 2]))
    whole, plain = abs(np.vecdot(x, x[match])), _line(x)[0]
    # Tones and chirps have no content, so their end follows from their beginning. A mutual pair counts once.
    telling = (np.sqrt(plain * plain[match]) < 0.7 * beginning) & ((match[match] != frames) | (match > frames))
    ranked = frames[telling][np.argsort(-beginning[telling])]
    continues = _information(whole[ranked]) > 0.7 * _information(beginning[ranked])
    shares = np.cumsum(continues) / (np.arange(len(ranked)) + 5)
    if not len(shares) or shares.max() < _CONTINUING:
        return False
    # In a family with a few continuous parameters, such as a pulse at any delay, near misses outnumber matches.
    pairs = ranked[: np.argmax(shares >= 0.9 * shares.max()) + 1]
    pairs = pairs[continues[: len(pairs)]]
    best = _nearest_of_all(x)[1]
    clean = np.flatnonzero(best >= _least(np.median(best[pairs]), x))
    found, allowed = abs(x[pairs] @ x[clean].conj().T), np.minimum(best[pairs, None], best[clean])
    found[pairs[:, None] == clean] = 0
    same = found >= _least(allowed, x)
    return bool((~same & (found > _NEAR * allowed)).sum() < 0.8 * same.sum())


def _least(expected: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The lowest correlation of two copies whose noise lets them reach about `expected`."""
    return _SAME * expected - 2.5 * (1 - expected**2) / (2 * x.shape[1]) ** 0.5


def _cluster(x: np.ndarray, rng: np.random.Generator, certain: bool) -> np.ndarray:
    """Each frame joins its nearest. Clusters then merge while their means differ by no more than their noise."""
    match, similarity = _nearest(x, rng)
    snr = similarity / (1 - similarity).clip(1e-4)
    floor = 0.0
    if certain:  # A frame that is played backwards is a copy of none, and shows how far chance goes.
        chance = np.quantile([abs(x @ decoy[::-1]).max() for decoy in x[rng.choice(len(x), 64)]], 0.75)
        floor = np.sqrt(1 - (1 - chance**2) ** 2)  # twice its information
    joining = np.flatnonzero(similarity > floor)
    cluster = connect(len(x), joining, match[joining])
    while True:
        means, quality = _means(x, cluster, snr)
        match, similarity = _nearest(means, rng)
        same = np.flatnonzero(similarity > _least(np.sqrt(quality * quality[match]), x).clip(floor))
        if not len(same):
            break
        cluster = connect(len(means), same, match[same])[cluster]
    # A class may be one tone, chirp or pulse by definition. Fresh frames would be the same, so nothing leaks.
    line, magnitude = _line(means)
    defining = (np.bincount(cluster) > len(x) / 4) & (line > 0.75 * magnitude)
    return np.where(defining[cluster], len(x) + np.arange(len(x)), cluster)


@no_type_check  # With NumPy 2.6's stubs, mypy never finishes its nested indexing.
def _means(x: np.ndarray, cluster: np.ndarray, snr: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's maximal-ratio combination, and the share of its power that is signal."""
    from scipy.sparse import csr_array

    order = np.lexsort((-snr, cluster))
    cleanest = order[np.flatnonzero(np.diff(cluster[order], prepend=-1))]
    turn = np.concatenate([np.vecdot(x[s], x[cleanest[cluster[s]]]) for s in spans(len(x), 2**14)])
    weights = (np.exp(1j * np.angle(turn)) * np.sqrt(snr * (1 + snr))).astype(np.complex64)
    total = np.bincount(cluster, snr)
    return _unit(csr_array((weights, (cluster, np.arange(len(x))))) @ x), total / (1 + total)


def _nearest(x: np.ndarray, rng: np.random.Generator) -> tuple[Ids, np.ndarray]:
    """Among many frames, only those are compared that share their nearest pivot in one of several draws."""
    if len(x) <= _BUCKET * _TABLES:
        return _nearest_of_all(x)
    match, similarity = np.arange(len(x)), np.zeros(len(x), np.float32)
    for _ in range(_TABLES):
        pivots = x[rng.choice(len(x), len(x) // _BUCKET, replace=False)].conj().T
        bucket = np.concatenate([abs(x[span] @ pivots).argmax(1) for span in spans(len(x), 2**11)])
        for members in np.split(np.argsort(bucket), np.cumsum(np.bincount(bucket))[:-1]):
            for span in spans(len(members), _BUCKET * _TABLES):  # Equal frames would all share one bucket.
                found, value = _nearest_of_all(x[frames := members[span]])
                better = value > similarity[frames]
                match[frames[better]], similarity[frames[better]] = frames[found[better]], value[better]
    return match, similarity


def _nearest_of_all(x: np.ndarray) -> tuple[Ids, np.ndarray]:
    """For each frame, the other one that correlates best with it, and how well."""
    match, similarity, others = np.empty(len(x), np.int64), np.empty(len(x), np.float32), x.conj().T
    for span in spans(len(x), 256):
        table = abs(x[span] @ others)
        np.fill_diagonal(table[:, span], 0)
        match[span], similarity[span] = table.argmax(1), table.max(1)
    return match, similarity


def _unit(x: np.ndarray) -> np.ndarray:
    """Without the mean, which frames with a carrier all share, and of unit energy."""
    x = x - x.mean(1, keepdims=True)
    x /= abs(x).max(1, keepdims=True).clip(1e-30)
    return x / np.linalg.norm(x, axis=1, keepdims=True).clip(1e-30)


def _line(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The strongest line of the lag product, and the most that it could be. For tones and chirps they are equal."""
    from scipy.fft import fft

    lag = max(1, x.shape[1] // 8)
    product = x[:, lag:] * x[:, :-lag].conj() * (8 / 7)
    return abs(fft(product, 2 * x.shape[1])).max(1), abs(product).sum(1)


def _information(correlation: np.ndarray) -> np.ndarray:
    """What one sample of a frame tells of the other frame's, in nats."""
    return -np.log1p(-np.minimum(correlation**2, 0.999))
