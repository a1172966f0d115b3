"""From a tree of named arrays to a `Source`, whichever containers it came in."""

import numpy as np

from amc.data.formats.account import Account, count
from amc.data.formats.arrays import columns
from amc.data.formats.arrays.blocks import Block, to_blocks
from amc.data.formats.arrays.facts import complete
from amc.data.formats.arrays.known import known_classes
from amc.data.formats.arrays.matching import Companions, choose_frames
from amc.data.formats.arrays.nodes import to_nodes
from amc.data.formats.arrays.parts import reader, to_parts
from amc.data.formats.arrays.shapes import WHOLE
from amc.data.formats.captures.cutting import Facts, cut_known
from amc.data.formats.captures.recording import Recording, describe
from amc.data.formats.containers import Leaf
from amc.data.formats.labels import UNLABELLED, Labels, to_classes
from amc.data.formats.names import TRAIN
from amc.data.formats.paths import is_split
from amc.data.options import Reading
from amc.data.source import Source, check_length
from amc.errors import UserError

LONGEST_LONE_FRAME = 4096
"""Arrays of one signal each are frames up to this length, if they all have the same; and else captures."""


def read_arrays(leaves: list[Leaf], reading: Reading, account: Account) -> Source:
    nodes = to_nodes(leaves, reading.iq_key)
    frames = choose_frames(nodes, reading)
    companions = Companions(nodes, frames, reading)
    found = to_blocks(nodes, frames, companions, reading, account)
    blocks = complete(found, nodes, companions, reading, account)
    used = {*frames, *(node for block in blocks for origins in block.origins.values() for node in origins)}
    account.left_out += [node.title for node in nodes if node not in used]
    blocks.sort(key=lambda block: block.node.side or TRAIN)
    lengths = sorted({block.framed.length for block in blocks})
    fit = lengths[0] == reading.frame_length if reading.frame_length else lengths[0] <= LONGEST_LONE_FRAME
    if all(block.framed.axis == WHOLE for block in blocks) and (len(lengths) > 1 or not fit):
        return _as_captures(blocks, reading, account)
    if len(lengths) > 1:
        short, long = (next(b.node.title for b in blocks if b.framed.length == lengths[end]) for end in (0, -1))
        raise UserError(f"Its frames differ in length: {short} has {lengths[0]} samples, and {long} has {lengths[-1]}.")
    check_length(lengths[0])
    if all(block.framed.axis == WHOLE for block in blocks):
        account.remarks.append("Each array is one frame; --frame-length cuts them into shorter ones.")
    return _as_frames(blocks, reading, account)


def _as_frames(blocks: list[Block], reading: Reading, account: Account) -> Source:
    snrs, sides, groups = (_column(blocks, role) for role in ("snr", "split", "group"))
    snrs = np.full(sum(block.framed.count for block in blocks), np.nan) if snrs is None else snrs
    labels = _labels(blocks, snrs, reading, account)
    kept = labels.numbers != UNLABELLED
    account.unlabelled += int((~kept).sum())
    account.remarks += labels.remarks
    if sides is not None and (sideless := kept & (sides == columns.NO_SIDE)).any():
        account.left_out.insert(0, f"{count(int(sideless.sum()), 'frame')} on no side of the split")
        kept &= ~sideless
    if sides is not None and not is_split(set(np.unique(sides[kept]).tolist())):
        sides = None
        del account.origins["split"]
    rates = _column(blocks, "rate")
    if rates is not None and len(np.unique(rates)) > 1:
        account.remarks.append("Its frames have different sample rates, which a model can learn.")
    return Source(
        classes=labels.classes,
        length=blocks[0].framed.length,
        labels=labels.numbers[kept],
        snrs=snrs[kept],
        groups=None if groups is None else np.unique(groups[kept], return_inverse=True)[1],
        grouped_by=None if groups is None else f"values of --group {reading.group}",
        sides=None if sides is None else sides[kept].astype(np.int8),
        understood=account.lines(),
        sample_rate=_agreed(rates),
        frequency=_agreed(_column(blocks, "frequency")),
        parts=list(to_parts([block.framed for block in blocks], kept)),
    )


def _labels(blocks: list[Block], snrs: np.ndarray, reading: Reading, account: Account) -> Labels:
    values, first = columns.joined([block.values["label"] for block in blocks]), blocks[0]
    if other := next((block for block in blocks if block.listed != first.listed), None):
        raise UserError(
            f"Its {first.node.title} and {other.node.title} have different lists of classes. Use names as labels."
        )
    listed = reading.class_names or first.listed
    labels = (None if listed else known_classes(blocks, values, snrs, account)) or to_classes(
        values, listed, first.one_hot
    )
    for node in (node for block in blocks if not block.framed.count for node in block.origins.get("label", ())):
        if node.array.shape == () and (name := str(node.array[...])) not in labels.classes:
            raise UserError(f"Its class {name} has no frames.")
    return labels


def _as_captures(blocks: list[Block], reading: Reading, account: Account) -> Source:
    recordings = [
        Recording(
            name=block.node.title,
            data=None,
            edges=[0, block.framed.length],
            read=reader(block.framed),
            metadata=describe(rate=_agreed(block.values.get("rate")), frequency=_agreed(block.values.get("frequency"))),
        )
        for block in blocks
    ]
    labels = _labels(blocks, np.zeros(0), reading, account)
    names = [[*labels.classes, "unlabelled"][number] for number in labels.numbers]
    snrs, sides, groups = (
        None if (c := _column(blocks, role)) is None else c.tolist() for role in ("snr", "split", "group")
    )
    account.remarks.append("Each array was cut into frames, as a capture; --frame-length sets their length.")
    facts = Facts(classes=names, snrs=snrs, sides=sides if sides and is_split(set(sides)) else None, groups=groups)
    return cut_known(recordings, facts, reading, account)


def _column(blocks: list[Block], role: str) -> np.ndarray | None:
    return columns.joined([b.values[role] for b in blocks]) if all(role in b.values for b in blocks) else None


def _agreed(values: np.ndarray | None) -> float | None:
    present = np.unique(values.real) if values is not None else np.zeros(0)
    return float(present[0]) if len(present) == 1 and 0 < present[0] < np.inf else None
