"""The arrays of a tree, each with what its path says of it."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from amc.data.formats.containers import Leaf
from amc.data.formats.containers.stored import Array
from amc.data.formats.names import Name, is_numbered, parse, without_channel
from amc.data.formats.samples import to_unit
from amc.errors import UserError

USUAL, EXACT, PARTIAL = range(3)
"""How well a name says its role: X; rx_frames; X_bpsk or data/BPSK."""


@dataclass(frozen=True, eq=False)
class Node:
    file: str
    names: tuple[str, ...]
    title: str
    """As messages show it, and as options take it."""
    spellings: tuple[str, ...]
    """Its whole path, with the file's extension; for I and Q, the path of each."""
    array: Array
    matlab: bool

    @cached_property
    def parsed(self) -> list[Name]:
        return list(map(parse, self.names))

    @cached_property
    def role(self) -> str | None:
        """Its own name's, or else that of a parent such as labels/ or labels.csv. A complex y is a signal."""
        *parents, own = self.parsed
        if self.names[-1].lower() in ("y", "z") and self.array.dtype.kind == "c":
            return "iq"
        return own.role or next((name.role for name in parents[:-3:-1] if name.role and not name.rest), None)

    @property
    def rank(self) -> int:
        own = self.parsed[-1]
        return USUAL if own.usual else EXACT if own.role and not own.rest else PARTIAL

    @cached_property
    def side(self) -> int | None:
        return next((name.side for name in reversed(self.parsed) if name.side is not None), None)

    def context(self, *, chosen: bool = False) -> tuple[str, ...]:
        """What tells it from others of its role. The own name of one that an option has `chosen` does not."""
        return tuple(word for name in self.parsed[: -1 if chosen else None] for word in name.rest)

    @property
    def is_numbered(self) -> bool:
        return is_numbered(self.names[-1])

    def is_called(self, key: str) -> bool:
        """By the end of its path. Without a side, a key stands for every side: feats for feats_train."""
        paths = (*self.spellings, "/".join(self.names))
        if key == self.title or any(f"/{path}".endswith(f"/{key.strip('/')}") for path in paths):
            return True
        own = self.parsed[-1]
        return own.side is not None and "/" not in key and replace(own, side=None) == parse(key)


@dataclass(frozen=True)
class _Pair:
    i: Array
    q: Array
    dtype: np.dtype = np.dtype(np.complex64)  # noqa: RUF009

    @property
    def shape(self) -> tuple[int, ...]:
        return self.i.shape

    def __getitem__(self, index: Any) -> np.ndarray:
        i, q = (to_unit(part[index]) if part.dtype.kind == "u" else part[index] for part in (self.i, self.q))
        values = np.empty(i.shape, self.dtype)
        values.real, values.imag = i, q
        return values


def to_nodes(leaves: list[Leaf], iq_key: str | None) -> list[Node]:
    """An I and its Q become one complex array. `iq_key` may name such a pair, as A,B."""
    alone = len({leaf.file for leaf in leaves}) == 1
    nodes = []
    for leaf in leaves:
        whole = "/".join((leaf.file, *leaf.inner))
        title = "/".join(leaf.inner) if alone and leaf.inner else whole
        # The name of a lone file says nothing of one array that it does not say of all.
        names = ("", *leaf.inner) if alone and leaf.inner else leaf.names
        nodes.append(Node(leaf.file, names, title, (whole,), leaf.array, leaf.matlab))
    keys = iq_key.split(",") if iq_key and not any(node.is_called(iq_key) for node in nodes) else []
    pairs: dict[tuple[str, ...], dict[int, Node]] = defaultdict(dict)
    for node in nodes:
        if len(keys) == 2 and (called := [n for n, key in enumerate(keys) if node.is_called(key.strip())]):
            pairs[*node.names[:-1], _joint_name(node.parsed[-1], ())][called[0]] = node
        elif node.array.dtype.kind in "fiu" and node.parsed[-1].role in (None, "iq"):
            for depth, name in enumerate(node.parsed):
                if name.channel is not None and (depth == len(node.names) - 1 or not name.rest):
                    joint = _joint_name(name, without_channel(node.names[depth]))
                    pairs[*node.names[:depth], joint, *node.names[depth + 1 :]][name.channel] = node
    joined: dict[Node, Node | None] = {}
    for names, pair in pairs.items():
        if len(pair) == 2:
            joined |= {pair[0]: _paired(pair[0], pair[1], names, iq_key if len(keys) == 2 else None), pair[1]: None}
    return list(filter(None, (joined.get(each, each) for each in nodes)))


def _joint_name(name: Name, rest: tuple[str, ...]) -> str:
    side = [] if name.side is None else [("train", "val", "test")[name.side]]
    return "_".join([*side, *(rest if name.rest else ()), "complex_iq"])


def _paired(i: Node, q: Node, names: tuple[str, ...], key: str | None) -> Node:
    if i.array.shape != q.array.shape:
        raise UserError(f"Its {i.title} has the shape {i.array.shape}, and its {q.title} has {q.array.shape}.")
    title = f"{i.title},{q.names[-1] if i.file == q.file else q.title}"
    spellings = (*i.spellings, *q.spellings, *[key or ""] * bool(key))
    return Node(i.file, names, title, spellings, _Pair(i.array, q.array), i.matlab)
