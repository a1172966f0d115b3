"""An array of frames together with what the arrays around it say of each frame."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np

from amc.data.formats.account import Account
from amc.data.formats.arrays import columns, shapes
from amc.data.formats.arrays.matching import OPTIONS, VAGUE_SPLITS, Companions, ambiguous
from amc.data.formats.arrays.nodes import USUAL, Node
from amc.data.formats.arrays.shapes import Framed
from amc.data.formats.containers.stored import size
from amc.data.formats.labels import texts
from amc.data.options import Reading
from amc.data.source import MAX_FRAMES
from amc.errors import UserError

_PLURALS = {"label": "labels", "snr": "SNRs", "split": "sides", "group": "groups"}


@dataclass(eq=False)
class Block:
    node: Node
    framed: Framed
    values: dict[str, np.ndarray] = field(default_factory=dict)
    """By role, a value for each frame."""
    origins: dict[str, list[Node]] = field(default_factory=dict)
    listed: tuple[str, ...] | None = None
    """The names of numbered classes."""
    one_hot: int | None = None
    """The number of columns."""


def to_blocks(
    nodes: list[Node], frames: list[Node], companions: Companions, reading: Reading, account: Account
) -> list[Block]:
    reader = _Reader(companions, reading)
    all_shapes = {node.array.shape for node in frames}
    either = {node: reader.axes(node) for node in frames}
    axes = {node: a[0] if len(a) == 1 else shapes.likelier_axis(node, all_shapes) for node, a in either.items()}
    flat = None
    if flat_axes := [(node, axis) for node, axis in axes.items() if shapes.is_flat(node, axis)]:
        flat = shapes.flat_arrangement(flat_axes, reading.layout, _twin(flat_axes[0][0], nodes, frames, companions))
        if flat and flat != reading.layout:
            account.remarks.append(f"The samples show that I and Q are {flat}; --layout overrides that.")
    total = sum(shapes.count_along(node.array, axis) for node, axis in axes.items())
    if not 0 < total <= MAX_FRAMES:
        raise UserError(f"It has {total:,} frames; the limits are 1 and {MAX_FRAMES:,}.")
    blocks = [reader.filled(Block(node, shapes.frame(node, axis, flat))) for node, axis in axes.items()]
    if any(block.framed.bits for block in blocks):
        account.remarks.append("Unsigned samples were centred.")
    return blocks


def _twin(first: Node, nodes: list[Node], frames: list[Node], companions: Companions) -> Node | None:
    """An array that could be the Q of `first`. Other frames could only if the same labels serve both."""
    labelled = bool(companions.find(first, "label", first.array.shape)) and not first.is_numbered
    beside = {node for node in frames if labelled and (node.names[:-1], node.side) == (first.names[:-1], first.side)}
    taken = set(frames) - (beside if len(beside) == len(frames) == 2 else set()) | {first}
    kind = first.array.shape, first.array.dtype
    return next((node for node in nodes if node not in taken and (node.array.shape, node.array.dtype) == kind), None)


class _Reader:
    def __init__(self, companions: Companions, reading: Reading) -> None:
        self._companions, self._reading = companions, reading
        self._flat = cache(lambda node: np.asarray(node.array[...]).reshape(-1))
        self._owners: dict[Node, Node] = {}

    def axes(self, node: Node) -> list[str]:
        """Those along which its labels or SNRs count the frames; all that are possible, if none do."""
        axes = shapes.possible_axes(node, self._reading.layout)
        counts = {axis: shapes.count_along(node.array, axis) for axis in axes}
        for role in ("label", "snr") if len(axes) > 1 else ():
            found = self._companions.find(node, role, counts.values())
            found = found or self._companions.numbered_beside(node, counts.values())
            sizes = {length for each in found[:1] for length in each.array.shape if length > 1}
            fitting = [axis for axis in axes if counts[axis] in sizes]
            if len(fitting) > 1 and not shapes.is_flat(node, axes[0]):
                raise shapes.either_end(node)
            if fitting or (not found and self._companions.misfit(node, role)):
                return (fitting or axes)[:1]
        return axes

    def filled(self, block: Block) -> Block:
        for role in ("label", "snr", "split", "group", "rate", "frequency"):
            if role not in block.values and (node := self._choose(block, role)):
                self._take(block, role, node)
            if role == "label":
                self._take_numbered(block)
        self._take_members(block)
        self._take_classes(block)
        return block

    def _choose(self, block: Block, role: str) -> Node | None:
        frames, count = block.node, block.framed.count
        found = self._companions.find(frames, role, [count])
        if role == "label" and not found and not self._reading.label_key:
            found = [
                node for node in self._companions.find(frames, "classes", [count]) if self._names_each(block, node)
            ]
        if role == "split" and not self._reading.split_key:
            found = [node for node in found if self._may_be_split(node)]
        if role not in OPTIONS:
            return found[0] if found and not columns.is_text(found[0].array) else None
        if len(found) > 1:
            named = [node for node in found if columns.is_text(node.array)]
            values = (self._flat(node) if size(node.array) == count else self._hot(block, node) for node in found)
            first = next(values)
            if role != "label" or len(named) > 1 or not all(columns.same_partition(first, other) for other in values):
                raise ambiguous(role, *found[:2])
            found = named or found  # They are the same classes, by number and by name.
        misfit = None if found else self._companions.misfit(frames, role)
        if misfit and count and (role != "split" or self._reading.split_key):
            advice = f"Name others with {OPTIONS[role]}" + f", or give {OPTIONS[role]} none" * (role == "snr")
            if block.framed.axis == shapes.WHOLE:
                raise UserError(
                    f"Its {frames.title} is one long signal, but {misfit.title} has {size(misfit.array):,} values. "
                    "An array needs an axis of frames, and a table needs a whole frame in each row."
                )
            raise UserError(
                f"Its {frames.title} has {count:,} frames, but its {_PLURALS[role]}, {misfit.title}, "
                f"have the shape {misfit.array.shape}. {advice}."
            )
        return found[0] if found else None

    def _hot(self, block: Block, node: Node) -> np.ndarray:
        table = len(node.array.shape) == 2 and block.framed.count in node.array.shape
        return columns.label_table(node, block.framed.count)[0] if table else self._flat(node)

    def _names_each(self, block: Block, node: Node) -> bool:
        """Whether an array named like a list of classes has instead a class for each frame or cell."""
        if self._companions.position(block.node, node) is not None:
            return True
        return size(node.array) == block.framed.count > len(np.unique(self._flat(node)))

    def _may_be_split(self, node: Node) -> bool:
        if node.names[-1].strip().lower() not in VAGUE_SPLITS and size(node.array) > 1:
            return True
        try:
            return columns.is_text(node.array) and bool(len(columns.as_sides(node, self._flat(node))))
        except UserError:
            return False

    def _take(self, block: Block, role: str, node: Node) -> None:
        count, place = block.framed.count, None
        if size(node.array) == count:
            values = self._flat(node)
        elif size(node.array) == 1 or (place := self._companions.position(block.node, node)) is not None:
            values = np.broadcast_to(self._flat(node)[place or 0], count)
        else:
            values, snrs, block.one_hot = columns.label_table(node, count)
            if snrs is not None and not self._reading.snr_key:
                block.values["snr"], block.origins["snr"] = snrs, [node]
        labels_each = role == "label" and size(node.array) >= count > 1 and place is None
        if labels_each and (owner := self._owners.setdefault(node, block.node)) is not block.node:
            raise ambiguous("iq", owner, block.node)
        if role == "snr":
            values = columns.as_snrs(values)
        block.values[role] = columns.as_sides(node, values) if role == "split" else values
        block.origins[role] = [node]

    def _take_numbered(self, block: Block) -> None:
        """Arrays without names are labels and SNRs, where their values tell which is which."""
        taken = {node for nodes in block.origins.values() for node in nodes}
        keys = [key for key in map(self._companions.key, ("snr", "split", "group")) if key]
        found = self._companions.numbered_beside(block.node, [block.framed.count])
        found = [node for node in found if node not in taken and not any(map(node.is_called, keys))]
        found = [node for node in found if not self._counts_rows(node)]
        if "label" not in block.values and found and not self._reading.label_key:
            likely = [node for node in found if columns.is_text(node.array) or size(node.array) > block.framed.count]
            likely = likely or [node for node in found if not columns.looks_like_snrs(self._flat(node))]
            if len(likely) > 1:
                raise ambiguous("label", *likely[:2])
            for node in likely:
                self._take(block, "label", node)
                found.remove(node)
        numbers = len(found) == 1 and size(found[0].array) == block.framed.count and not columns.is_text(found[0].array)
        if numbers and "label" in block.values and not self._reading.snr_key:
            self._take(block, "snr", found[0])

    def _counts_rows(self, node: Node) -> bool:
        values = self._flat(node) if node.array.dtype.kind in "iuf" and len(node.array.shape) == 1 else np.zeros(0)
        return len(values) > 8 and bool((np.diff(values) == 1).all())

    def _take_members(self, block: Block) -> None:
        if "split" not in block.values and self._reading.split_key is None and block.node.side is None:
            found = next(self._companions.near(block.node, "members"), [])
            if found := [node for node in found if size(node.array) > 1]:
                block.values["split"], block.origins["split"] = columns.member_sides(found, block.framed.count), found

    def _take_classes(self, block: Block) -> None:
        """A list of texts that is not the labels names them, even if it is called mods."""
        labels = block.origins.get("label", [])
        if self._reading.class_names or (labels and columns.is_text(labels[0].array)):
            return
        lists = [
            node for role in ("classes", "label") for found in self._companions.near(block.node, role) for node in found
        ]
        lists += self._companions.everywhere("classes")
        for node in sorted(lists, key=lambda node: not columns.is_text(node.array)):
            is_text, count = columns.is_text(node.array), size(node.array)
            is_list = node.role == "classes" or (is_text and count != block.framed.count)
            if is_list and node not in labels and (count > 1 or (node.rank == USUAL and is_text)):
                numbers = [each for each in self._companions.siblings(node) if self._numbers_them(each, count)][:1]
                order = self._flat(numbers[0]).argsort() if numbers else slice(None)
                block.listed, block.origins["classes"] = tuple(texts(self._flat(node)[order])), [node, *numbers]
                return

    def _numbers_them(self, node: Node, count: int) -> bool:
        """As the column id does in a table of classes."""
        if size(node.array) != count or node.array.dtype.kind not in "fiu" or node in self._owners:
            return False
        return np.sort(self._flat(node)).tolist() in (list(range(count)), list(range(1, count + 1)))
