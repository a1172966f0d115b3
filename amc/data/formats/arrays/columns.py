"""The values that arrays of labels, SNRs and sides give each frame."""

import numpy as np

from amc.data.formats.arrays.nodes import Node
from amc.data.formats.containers.stored import Array
from amc.data.formats.labels import UNLABELLED, texts
from amc.data.formats.names import TEST, TRAIN, parse
from amc.data.formats.paths import side_named, snr_named
from amc.data.source import spans
from amc.errors import UserError

NO_SIDE = -1


def is_text(values: Array) -> bool:
    return values.dtype.kind in "SUO"


def as_text(values: np.ndarray) -> np.ndarray:
    present, places = np.unique(values, return_inverse=True)
    names = texts(present) if is_text(values) else [f"{value:.15g}" for value in present.astype(float)]
    return np.array(names, str)[places]


def joined(pieces: list[np.ndarray]) -> np.ndarray:
    mixed = len({piece.dtype.kind for piece in pieces}) > 1 and any(map(is_text, pieces))
    return np.concatenate(list(map(as_text, pieces)) if mixed else pieces)


def label_table(node: Node, frames: int) -> tuple[np.ndarray, np.ndarray | None, int | None]:
    """From one-hot rows, or rows of (class, SNR): the labels, any SNRs, and the number of one-hot columns."""
    array = node.array
    by_rows = array.shape[0] == frames
    if array.shape[by_rows] == 2:
        first, second = array[...].T if by_rows else array[...]
        if is_text(array) or not np.isin([first, second], (0, 1)).all():
            if is_text(array):
                return first, as_snrs(second), None
            raise UserError(f"Its {node.title} has two numbers for each frame. Save labels and SNRs as two arrays.")
    columns = []
    for span in spans(frames, 2**16):
        hot = (array[span] if by_rows else array[:, span].T) != 0
        if is_text(array) or (hot.sum(1) > 1).any():
            raise UserError(f"Its labels, {node.title}, are not one-hot: some frames have several classes.")
        columns.append(np.where(hot.any(1), hot.argmax(1), UNLABELLED))
    if all((column == UNLABELLED).all() for column in columns):
        raise UserError(f"Its labels, {node.title}, are not one-hot: no frame has a class.")
    return np.concatenate(columns), None, array.shape[by_rows]


def as_snrs(values: np.ndarray) -> np.ndarray:
    if not is_text(values):
        return values.real.astype(np.float32)
    present, places = np.unique(values, return_inverse=True)
    return np.array([snr_named(text) if text else np.nan for text in texts(present)], np.float32)[places]


def as_sides(node: Node, values: np.ndarray) -> np.ndarray:
    """From names; or from numbers, if 0 is the commonest, as training would be."""
    present, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    if is_text(values):
        return np.array([side_named(text) for text in texts(present)], np.int8)[places]
    own = parse(node.names[-1]).side
    if own is not None and set(present.tolist()) <= {0, 1}:
        return member_sides([node], len(values))
    if present.tolist() in ([0], [0, 1], [0, 2], [0, 1, 2]) and counts.argmax() == 0:
        return np.array([TRAIN, TEST] if len(present) < 3 else range(3), np.int8)[places]
    raise UserError(
        f"Its split, {node.title}, does not say which frames are for training. "
        "Write train, val and test in it, or give --split-key none."
    )


def member_sides(nodes: list[Node], frames: int) -> np.ndarray:
    """From lists such as test_idx, or masks such as is_train. Frames in none go to the side that has no list."""
    lists = {node: np.asarray(node.array[...]).reshape(-1) for node in nodes}
    masks = {node for node, values in lists.items() if len(values) == frames and np.isin(values, (0, 1)).all()}
    numbers = [values for node, values in lists.items() if node not in masks]
    valid = all(values.dtype.kind in "iuf" and (values == values.round()).all() for values in numbers)
    first = int(
        valid
        and bool(numbers)
        and min(map(np.min, numbers)) > 0
        and (nodes[0].matlab or max(map(np.max, numbers)) == frames)
    )
    sides = np.full(frames, NO_SIDE, np.int8)
    for node, values in lists.items():
        places = (
            np.flatnonzero(values) if node in masks else values.astype(np.int64) - first if valid else np.array([-1])
        )
        side = node.side or TRAIN
        if ((places < 0) | (places >= frames)).any() or np.isin(sides[places], (NO_SIDE, side), invert=True).any():
            raise UserError(f"Its {node.title} does not pick frames of its own. To ignore it, give --split-key none.")
        sides[places] = side
    listed = {node.side for node in nodes}
    return np.where(sides == NO_SIDE, next((side for side in (TRAIN, TEST) if side not in listed), NO_SIDE), sides)


def same_partition(first: np.ndarray, second: np.ndarray) -> bool:
    a, b = (np.unique(values, return_inverse=True)[1].astype(np.int64) for values in (first, second))
    return bool(a.max() == b.max() == len(np.unique(a * (b.max() + 1) + b)) - 1)


def looks_like_snrs(values: np.ndarray) -> bool:
    """No labels could be these."""
    return not is_text(values) and bool((values < -1).any() or (values != np.round(values))[values == values].any())
