"""Which arrays hold frames, and which of the others belong to each."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from functools import cache

import numpy as np

from amc.data.formats.account import some
from amc.data.formats.arrays.nodes import EXACT, PARTIAL, Node
from amc.data.formats.arrays.shapes import could_be_frames
from amc.data.formats.containers.stored import Unreadable, is_one_signal, size, squeezed
from amc.data.formats.names import TRAIN, is_numbered
from amc.data.formats.paths import shared_depth
from amc.data.options import NONE, Reading
from amc.data.source import MIN_LENGTH
from amc.errors import UserError

OPTIONS = {"iq": "--iq-key", "label": "--label-key", "snr": "--snr-key", "split": "--split-key", "group": "--group"}
_NOUNS = {"iq": "frames", "label": "labels", "snr": "SNRs", "split": "split", "group": "groups"}
_MOST_SIBLINGS = 16
_WEIGHTS = re.compile(r"(^|\.)weight(_\w+)?$")
"""Those of a torch model that lies beside the data."""
VAGUE_SPLITS = ("set", "dataset", "usage", "phase", "mode", "fold", "part", "stage")
"""Names of a column that is the split only if its values say so."""


def holdings(nodes: list[Node]) -> str:
    return f"It holds: {some((node.title for node in nodes), 8) or 'no array'}."


def choose_frames(nodes: list[Node], reading: Reading) -> list[Node]:
    """Those that are named as frames or, if none is, all that could be."""
    if key := reading.iq_key:
        if chosen := [node for node in nodes if node.is_called(key)]:
            return chosen
        raise UserError(f"It has no array named {key}. {holdings(nodes)}")
    keys = [key for key in (reading.label_key, reading.snr_key, reading.split_key, reading.group) if key]
    free = [node for node in nodes if not any(map(node.is_called, keys)) and not _WEIGHTS.search(node.names[-1])]
    named = [node for node in free if node.role == "iq" and node.rank <= EXACT]
    files_of_frames = {node.file for node in nodes if could_be_frames(node.array) and node.role != "label"}
    if len(named) == 1 and len(files_of_frames) == len(nodes) > 1:  # Beside noise.npy, signal.npy is a class.
        named = []
    if shaped := [node for node in named if could_be_frames(node.array) or len(node.array.shape) > 2]:
        return _best_of_each(shaped)
    for node in named:
        if isinstance(node.array, Unreadable):
            raise UserError(node.array.why)
    unnamed = [node for node in free if node.role in (None, "iq") or node.rank == PARTIAL]
    shaped = [node for node in unnamed if could_be_frames(node.array) and not _is_table_of_labels(node)]
    rows = [node for node in unnamed if node.array.dtype.kind in "fiu" and is_one_signal(node.array)]
    rows = [node for node in rows if size(node.array) >= 2 * MIN_LENGTH]
    # Rows of real numbers are signals where each file is one, and otherwise columns of a table.
    signals = rows if len({node.file for node in rows}) == len(rows) > 1 else []
    if chosen := shaped or signals or [node for node in named if len(node.array.shape) > 1]:
        return chosen
    advice = " If two of them are I and Q, name both with --iq-key, as A,B." * (len(rows) > 1)
    if nodes and not rows and nodes[0].file.lower().endswith((".csv", ".tsv", ".txt")):
        advice = " A table needs a whole frame in each row, or a header that names the columns I and Q."
    raise UserError(unreadable(nodes) or f"It holds no array of frames. {holdings(nodes)}{advice}")


def unreadable(nodes: list[Node]) -> str | None:
    return next((node.array.why for node in nodes if isinstance(node.array, Unreadable)), None)


def ambiguous(role: str, first: Node, second: Node) -> UserError:
    return UserError(f"Both {first.title} and {second.title} could be its {_NOUNS[role]}. Choose with {OPTIONS[role]}.")


def _is_table_of_labels(node: Node) -> bool:
    """One-hot rows, or a label and an SNR in each."""
    if len(node.array.shape) != 2 or node.array.dtype.kind == "c" or not (node.is_numbered or node.role == "label"):
        return False
    rows = node.array[:256]
    return bool(np.isin(rows, (0, 1)).all() and (rows.sum(1) <= 1).all())


def _best_of_each(named: list[Node]) -> list[Node]:
    places = defaultdict(list)
    for node in named:
        # Folders such as signals/ and data/ mean nothing in a context, so siblings are compared first.
        places[node.side, node.context(), node.names[:-1] if len(node.names) > 2 else ()].append(node)
    chosen = []
    for (side, *place), rivals in places.items():
        best = [node for node in rivals if node.rank == min(rival.rank for rival in rivals)]
        if len(best) > 1:
            raise ambiguous("iq", *best[:2])
        # Beside the whole, X_train and X_test are copies of its parts.
        if side is None or (None, *place) not in places or (TRAIN, *place) not in places:
            chosen += best
    ranks: dict[object, int] = {}
    for node in chosen:
        ranks[node.side, node.context()] = min(node.rank, ranks.get((node.side, node.context()), node.rank))
    return [node for node in chosen if node.rank == ranks[node.side, node.context()]]


class Companions:
    """Finds, for an array of frames, the nearest array of another role that fits it."""

    def __init__(self, nodes: list[Node], frames: list[Node], reading: Reading) -> None:
        taken = set(frames)
        self._nodes, self._frames = [n for n in nodes if n not in taken and size(n.array)], frames
        self._keys = {"label": reading.label_key, "snr": reading.snr_key, "split": reading.split_key}
        self._keys |= {"group": reading.group}
        self._on_side = Counter(node.side for node in frames)
        self._children = Counter(name[:-1] for name in {n.names[: d + 1] for n in frames for d in range(len(n.names))})
        self._index = cache(self._indexed)
        self._by_parent: dict[tuple[str, ...], list[Node]] = defaultdict(list)
        for node in self._nodes:
            self._by_parent[node.names[:-1]].append(node)

    def key(self, role: str) -> str | None:
        return self._keys.get(role)

    def has(self, role: str) -> bool:
        return bool(self._index(role))

    def everywhere(self, role: str) -> list[Node]:
        """The one array that is plainly named for this role, wherever it lies."""
        index = self._index(role)
        return [node for node in next(iter(index.values())) if node.rank <= EXACT] if len(index) == 1 else []

    def near(self, frames: Node, role: str) -> Iterator[list[Node]]:
        """The arrays of this role that may be meant for `frames`, nearest first."""
        index, context = self._index(role), frames.context()
        for length in range(len(context), -1, -1) if index else ():
            for side in dict.fromkeys((frames.side, None)):
                if found := index.get((side, context[:length])):
                    yield found

    def find(self, frames: Node, role: str, counts: Collection[int]) -> list[Node]:
        """Those that fit and are equally likely. `counts` are the numbers of frames that it may hold."""
        for found in (*self.near(frames, role), self._anywhere(frames, role)):
            scores = {
                node: (fit, -shared_depth([node.names[:-1], frames.names]) * (len(self._frames) > 1), node.rank)
                for node in found
                if (fit := self._fit(node, frames, role, counts)) is not None
            }
            if scores:
                return [node for node, score in scores.items() if score == min(scores.values())]
        return []

    def misfit(self, frames: Node, role: str) -> Node | None:
        """An array that is plainly meant for `frames`, whether or not it fits."""
        found = self._index(role).get((frames.side, frames.context()), [])
        if len(self._frames) == 1 or self.key(role):
            found = next(self.near(frames, role), []) or self._anywhere(frames, role) * bool(
                self.key(role) or role == "label"
            )
        return next((node for node in found if size(node.array) > 1 or self.key(role)), None)

    def siblings(self, node: Node) -> list[Node]:
        """The first few that have its parent and hold no frames."""
        return self._by_parent.get(node.names[:-1], [])[:_MOST_SIBLINGS]

    def numbered_beside(self, frames: Node, counts: Collection[int]) -> list[Node]:
        """As in the tuple (X, y, snr), or the end columns of a table without a header."""
        found = [node for node in self.siblings(frames) if node.is_numbered]
        return [node for node in found if set(squeezed(node.array.shape) or [1]) & set(counts)]

    def position(self, frames: Node, node: Node) -> int | None:
        """If `node` has a value for each cell, row or column of the cell array that `frames` is in: its place."""
        levels = [
            (int(name), self._children[frames.names[:depth]])
            for depth, name in enumerate(frames.names)
            if name.isdecimal() and is_numbered(name)
        ]
        levels = [(place, count) for place, count in levels if place < count]
        if len(levels) > 1 and squeezed(node.array.shape) == tuple(count for _, count in levels):
            return int(np.ravel_multi_index([place for place, _ in levels], [count for _, count in levels]))
        places = [place for place, count in levels if count == size(node.array)]
        if len(places) > 1:
            raise UserError(
                f"Its {node.title} could name the rows or the columns of {'/'.join(frames.title.split('/')[:-2])}. "
                "Give it a value for each cell."
            )
        return places[0] if places else None

    def _fit(self, node: Node, frames: Node, role: str, counts: Collection[int]) -> int | None:
        """0 for a value for each frame, 1 for one for each cell, 2 for one in all."""
        shape = node.array.shape
        if math.prod(shape) in counts or (role == "label" and len(shape) == 2 and set(shape) & (set(counts) - {1})):
            return 0
        if self.position(frames, node) is not None:
            return 1
        return 2 if math.prod(shape) == 1 else None

    def _anywhere(self, frames: Node, role: str) -> list[Node]:
        """With one array of frames on a side, whatever has the role there is meant for it."""
        if self._on_side[frames.side] > 1:
            return []
        found = [node for (side, _), nodes in self._index(role).items() if side == frames.side for node in nodes]
        return [node for node in found if size(node.array) > 1 or node.rank <= EXACT]

    def _indexed(self, role: str) -> dict[tuple[int | None, tuple[str, ...]], list[Node]]:
        key, index = self.key(role), defaultdict(list)
        others = [each for other, each in self._keys.items() if each and other not in (role, "group")]
        for node in self._nodes if key != NONE else ():
            vague = role == "split" and node.names[-1].strip().lower() in VAGUE_SPLITS
            if node.is_called(key) if key else (node.role == role or vague) and not any(map(node.is_called, others)):
                side = None if role == "members" and node.parsed[-1].side is not None else node.side
                index[side, node.context(chosen=bool(key or vague))].append(node)
        return index
