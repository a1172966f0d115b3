"""Finding the frames that a split must keep on one side: copies, and frames that share samples."""

import numpy as np

from amc.data.source import Frames

SET_ASIDE = -1
"""The group of a frame that lies between two stretches of a recording, and is in no split."""

_STRETCHES = 10
_MARK_SAMPLES = 4
_PROJECTION = np.cos(np.arange(1, 1 + 8 * _MARK_SAMPLES) ** 2).reshape(-1, 4).astype(np.float32)
_TOLERANCE = 3e-6
_PROBES = 20_000


def stretches(frames: int, pieces: int = _STRETCHES, gap: int = 1) -> np.ndarray:
    """The stretch of each of `frames` consecutive frames, with `gap` frames set aside between stretches."""
    pieces = max(1, min(pieces, (frames + gap) // (gap + 1)))
    number = np.arange(frames + gap) * pieces // (frames + gap)
    return np.where(number[:frames] == number[gap:], number[:frames], SET_ASIDE)


def recording_groups(
    labels: np.ndarray, recordings: np.ndarray, sides: np.ndarray | None = None
) -> tuple[np.ndarray, str]:
    """`Source.groups`, some of them `SET_ASIDE`, and `grouped_by`. Each recording's frames come in their order."""
    groups = recordings.astype(np.int64)
    for label in np.unique(labels):
        names = np.unique(recordings[labels == label])
        for name in names if len(names) < 3 else ():
            ids = np.flatnonzero((labels == label) & (recordings == name))
            stretch = stretches(len(ids))
            groups[ids] = np.where(stretch == SET_ASIDE, SET_ASIDE, len(labels) + recordings.max() + ids[stretch])
    return groups, "recordings"


def marks(iq: Frames) -> np.ndarray:
    """Each frame's signature at its start and at its middle, (frames, 2, 4), whatever the frame's gain."""
    middle = iq.shape[2] // 2
    samples = np.stack([iq[:, :, at : at + _MARK_SAMPLES].reshape(len(iq), -1) for at in (0, middle)], 1)
    peak = abs(samples).max(2, keepdims=True)
    return (samples / np.where(peak > 0, peak, 1)) @ _PROJECTION


def group_frames(
    digests: np.ndarray, signatures: np.ndarray, cells: np.ndarray, recordings: np.ndarray | None
) -> tuple[np.ndarray, int]:
    """For each frame the first frame of its group, or `SET_ASIDE`; and the number of copies."""
    _, first, same = np.unique(digests, return_index=True, return_inverse=True)
    original = first[same]
    distinct = np.flatnonzero(original == np.arange(len(digests)))
    numbers = _overlap_groups(signatures[distinct], cells[distinct]) if recordings is None else recordings[distinct]
    _, leader, member = np.unique(numbers, return_index=True, return_inverse=True)
    groups = np.empty(len(digests), np.int64)
    groups[distinct] = np.where(numbers == SET_ASIDE, SET_ASIDE, distinct[leader[member]])
    return groups[original], len(digests) - len(distinct)


def _overlap_groups(signatures: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Frames that overlap by half, as RML2016.04C's do, form chains. Long chains are cut into stretches."""
    following = _successors(signatures)
    numbers, sizes = np.arange(len(cells)), np.bincount(cells)
    for start in np.setdiff1d(np.flatnonzero(following >= 0), following):
        chain = [start]
        while following[chain[-1]] >= 0:
            chain.append(following[chain[-1]])
        # Two frames are set aside, since frames that are two apart still touch.
        piece = stretches(len(chain), min(round(_STRETCHES * len(chain) / sizes[cells[start]]), len(chain) // 4), gap=2)
        numbers[chain] = np.where(piece == SET_ASIDE, SET_ASIDE, np.array(chain)[piece])
    return numbers


def _successors(signatures: np.ndarray) -> np.ndarray:
    """For each frame, the one frame that starts where its middle is, or -1."""
    from scipy.spatial import cKDTree

    starts = cKDTree(signatures[:, 0], balanced_tree=False, compact_nodes=False)

    def matches(middles: np.ndarray) -> np.ndarray:
        distance, found = starts.query(middles, k=2, distance_upper_bound=_TOLERANCE)
        # A signature that several frames bear is silence or a constant, not a stretch of a recording.
        return np.where(np.isfinite(distance[:, 0]) & np.isinf(distance[:, 1]), found[:, 0], -1)

    # Overlap comes from how a dataset was cut, so a sample shows whether there is any.
    if (matches(signatures[:: max(1, len(signatures) // _PROBES), 1]) < 0).all():
        return np.full(len(signatures), -1)
    following = matches(signatures[:, 1])
    following[following == np.arange(len(following))] = -1
    claims = np.bincount(following[following >= 0], minlength=len(following))
    return np.where(claims[following] == 1, following, -1)
