"""The names of numbered classes, where a source shows itself to be a published dataset."""

import re

import numpy as np

from amc.data.catalog import HISARMOD, RADIOML
from amc.data.formats.account import Account
from amc.data.formats.arrays.blocks import Block
from amc.data.formats.arrays.columns import is_text
from amc.data.formats.labels import RADIOML_2018, Labels, to_classes


def known_classes(blocks: list[Block], labels: np.ndarray, snrs: np.ndarray, account: Account) -> Labels | None:
    first, edition = blocks[0], RADIOML["2018"]
    if is_text(labels) or "label" not in first.origins:
        return None
    if first.one_hot == len(edition.classes) and first.framed.length == edition.length:
        if _is_2018(first, snrs):
            account.remarks.append("The classes are named as in RadioML 2018; --class-names overrides that.")
            return to_classes(labels, edition.classes, first.one_hot)
        account.remarks.append(f"If these are RadioML 2018's classes, give --class-names {RADIOML_2018}.")
    elif names := _hisarmod_names(first, np.unique(labels).tolist()):
        account.remarks.append("The classes are named as in HisarMod.")
        return Labels(names, np.unique(labels, return_inverse=True)[1])
    return None


def _is_2018(block: Block, snrs: np.ndarray) -> bool:
    """By its name, by having all its SNRs, or by having the very types and shapes of the original."""
    levels, edition = set(np.unique(snrs[~np.isnan(snrs)]).tolist()), RADIOML["2018"]
    if re.search(r"(^|/)GOLD[_.]", block.node.file):
        return True
    if not levels <= set(edition.snrs):
        return False
    if levels == set(edition.snrs) or re.search(r"(?i)gold_xyz|radioml|(?<![a-z])rml|2018\.01", block.node.file):
        return True
    arrays = [block.node.array, *(block.origins[role][0].array for role in ("label", "snr") if role in block.origins)]
    original = [((edition.length, 2), np.float32), ((len(edition.classes),), np.int64), ((1,), np.int64)]
    return [(array.shape[1:], array.dtype) for array in arrays] == original


def _hisarmod_names(block: Block, present: list[float]) -> list[str] | None:
    """Its labels are codes. The MATLAB files that many papers use come with them renumbered, as labels1."""
    name = block.origins["label"][0].file.rpartition("/")[2].lower()
    counted = present == list(range(int(present[0]), int(present[0]) + len(present))) if present[0] >= 0 else True
    if re.fullmatch(r"(train|test)_labels1\.csv", name) and block.node.names[-1] == "data_save":
        codes = dict(enumerate(HISARMOD.values()))
    elif re.fullmatch(r"(train|test)_labels\.csv", name) and (not counted or "hisar" in block.node.file.lower()):
        codes = HISARMOD
    else:
        return None
    return [codes[int(code)] for code in present] if set(present) <= codes.keys() else None
