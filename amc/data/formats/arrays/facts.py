"""The label, SNR, side and group of every frame: from an array where there is one, and else from the path."""

import re
from collections import defaultdict
from typing import Any

import numpy as np

from amc.data.formats.account import Account, count, some
from amc.data.formats.arrays import columns
from amc.data.formats.arrays.blocks import Block
from amc.data.formats.arrays.matching import OPTIONS, Companions, holdings, unreadable
from amc.data.formats.arrays.nodes import EXACT, Node
from amc.data.formats.arrays.shapes import WHOLE
from amc.data.formats.containers.stored import size
from amc.data.formats.modulations import mostly_modulations
from amc.data.formats.names import TRAIN, is_numbered, parse
from amc.data.formats.paths import Names, Paths, without_snr
from amc.data.options import NONE, Reading
from amc.errors import UserError

_SERIES = re.compile(
    r"(?i)(?<![a-z])(part|shard|chunk|batch|file|block|run|seed)s?[-_ ]?\d+([-_]of[-_]\d+|[-_][\da-f-]{8,}\S*)?"
    r"|^\d+(-of-\d+)?$|[-_]\d+-of-\d+"
)


def complete(
    blocks: list[Block], nodes: list[Node], companions: Companions, reading: Reading, account: Account
) -> list[Block]:
    """Fill each block's `values` from its path, and leave out those that alone have no labels."""
    if any("label" in block.values for block in blocks):
        unlabelled = [block for block in blocks if "label" not in block.values]
        blocks = [block for block in blocks if "label" in block.values]
        account.left_out += [f"{block.node.title} (no labels)" for block in unlabelled]
        _refuse_rivals(blocks, reading)
    texts = [[block.node.file, block.node.spellings[0]] for block in blocks]
    paths = Paths(_names(blocks), texts, framed=any(block.framed.axis != WHOLE for block in blocks))
    classes: list[str] = []
    for role in ("label", "snr", "split", "group"):
        key, have = companions.key(role), [role in block.values for block in blocks]
        if all(have):
            account.origins[role] = _titles([node for block in blocks for node in block.origins[role]])
            continue
        if key and key != NONE and len(blocks) == 1:
            raise UserError(f"{OPTIONS[role]} {key} names no array or column. {holdings(nodes)}")
        values = _from_paths(paths, role, None if companions.has(role) else key, classes)
        if role == "label":
            classes = values
            if len(set(classes)) < 2 or "" in classes or (not key and _have_labels_beside(blocks, nodes, classes)):
                advice = "Name their array with --label-key, or put each class in a file or folder named for it."
                raise UserError(unreadable(nodes) or f"Its labels were not found. {holdings(nodes)} {advice}")
        if values:
            for block, value in zip(blocks, values, strict=True):
                block.values.setdefault(role, np.broadcast_to(value, block.framed.count))
            account.origins[role] = "names" + f" ({blocks[0].node.title} is {values[0]})" * (role == "label")
        elif any(have):
            with_it, without = (blocks[have.index(has)].node.title for has in (True, False))
            advice = f" To use none, give {OPTIONS[role]} none." * (role != "group")
            raise UserError(f"Its {with_it} has an array for {OPTIONS[role]}, and {without} has none.{advice}")
    account.origins["iq"] = _titles([block.node for block in blocks])
    return blocks


def _from_paths(paths: Paths, role: str, key: str | None, classes: list[str]) -> list[Any]:
    if role == "label":
        return paths.classes(key, any_name=True)
    if role == "group":
        return paths.matches("--group", key) if key and key != NONE else []
    return (paths.snrs(key, classes) if role == "snr" else paths.sides(key)) or []


def _have_labels_beside(blocks: list[Block], nodes: list[Node], classes: list[str]) -> bool:
    """As rx and tx in one file may, which are then not two classes."""
    if len({(block.node.file, block.node.names[:-1]) for block in blocks}) > 1 or mostly_modulations(classes):
        return False
    counts = {(block.framed.count,) for block in blocks}
    many = (node for node in nodes if size(node.array) > len(blocks) and node.role != "iq")
    return any(
        (columns.is_text(node.array) and {node.array.shape} == counts)
        or (node.role == "label" and not node.parsed[-1].rest)
        for node in many
    )


def _names(blocks: list[Block]) -> list[Names]:
    """Without words such as X and data, which name no class."""
    nodes = [block.node for block in blocks]
    # X beside X_test is for training.
    sides = {node.side for node in nodes}
    implied = len(sides) > 1 and TRAIN not in sides and len({node.context() for node in nodes}) == 1
    # Beside noise/, signal/ is a class.
    generic = all(any(map(_is_generic, node.names)) for node in nodes)
    paths = []
    for node, block in zip(nodes, blocks, strict=True):
        # In (X_train, y_train, X_test, y_test), 0 and 2 are only places.
        placed = node.is_numbered and any(each.is_numbered for each in block.origins.get("label", ()))
        names = [name for name in node.names[: -1 if placed else None] if name and not (generic and _is_generic(name))]
        names = [
            re.sub(r"(?i)^(x|data|iq)[-_ ](?=.)|(?<=.)[-_ ](x|data|(complex_)?iq|frames|samples|signals?)$", "", name)
            for name in names
        ]
        paths.append((*["train"] * (implied and node.side is None), *names) or ("",))
    return paths


def _is_generic(name: str) -> bool:
    parsed = parse(name)
    return parsed.role == "iq" and not parsed.rest and parsed.side is None


def _titles(nodes: list[Node]) -> str:
    """Arrays that all have one name are called by it."""
    titles, own = dict.fromkeys(node.title for node in nodes), {node.names[-1] for node in nodes}
    if cell := re.search(r"\(.*, [-\d.]+\)/(frames|class|SNR)$", nodes[0].title):
        return count(len(titles), "array") if cell[1] == "frames" else "their keys"
    if len(titles) > 4 and len(own) == 1 and nodes[0].rank <= EXACT and not is_numbered(nodes[0].names[-1]):
        return f"each {nodes[0].title.rpartition('/')[2]}"
    return some(titles, 2)


def _refuse_rivals(blocks: list[Block], reading: Reading) -> None:
    """Files or groups that each hold several classes are one dataset only if their names say so."""
    by_file: dict[str, list[Block]] = defaultdict(list)
    for block in blocks:
        by_file[block.node.file].append(block)
    whole = {file: held for file, held in by_file.items() if _has_several_classes(held)}
    stems = {_stem(file.rpartition(".")[0].split("/")) for file in whole}
    if len(stems) > 1 and not re.search(r"[*?]", reading.member or ""):
        raise UserError(
            f"It holds several datasets: {some(whole, 8)}. Choose one with --member, or join them with --member '*'."
        )
    for held in whole.values() if not reading.iq_key else ():
        rivals = {_stem(b.node.names[:-1]): b.node for b in held if _has_several_classes([b])}
        if len(rivals) > 1:
            raise UserError(
                f"It holds several datasets: {some((node.title for node in rivals.values()), 8)}. Choose one with "
                f"--iq-key, or join them with --iq-key {held[0].node.title.rpartition('/')[2]}."
            )


def _has_several_classes(blocks: list[Block]) -> bool:
    labels = columns.joined([block.values["label"] for block in blocks])
    return bool((labels != labels[:1]).any())


def _stem(names: list[str] | Names) -> tuple[str, ...]:
    """What is left of a path without its side, its SNR and its number in a series."""
    return tuple(word for name in names for word in parse(_SERIES.sub("", without_snr(name))).rest)
