"""From labels as they are written to classes."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from amc.data.catalog import RADIOML
from amc.data.source import MAX_CLASSES
from amc.errors import UserError

UNLABELLED = -1
RADIOML_2018 = "radioml2018"
"""As --class-names, it stands for that dataset's 24."""

_NO_LABEL = {"", "-1", "?", "nan", "na", "n/a", "#n/a", "<na>", "null", "unlabelled", "unlabeled"}
_WRONG_2018_ORDER = ("32PSK", "16APSK", "32QAM", "FM")


@dataclass(frozen=True)
class Labels:
    classes: list[str]
    numbers: np.ndarray
    """For each frame, its index into `classes`, or `UNLABELLED`."""
    remarks: list[str] = field(default_factory=list)


def texts(values: np.ndarray) -> list[str]:
    return [(value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip() for value in values]


def to_classes(values: np.ndarray, listed: Sequence[str] | None = None, columns: int | None = None) -> Labels:
    """`listed` names the numbers. One-hot rows come as their hot column, with the number of `columns`."""
    present, numbers, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(present) > 2 * MAX_CLASSES:  # Several spellings may yet be one class.
        raise UserError(f"It has {len(present):,} different labels; the limit is {MAX_CLASSES:,} classes.")
    if values.dtype.kind not in "SUO":
        labels = _numbered(present.astype(float), listed, columns)
    elif listed and all(name.isdecimal() for name in texts(present)):
        labels = _numbered(np.array(texts(present), float), listed, columns)
    else:
        labels = _named(texts(present), counts)
    if not labels.classes:
        raise UserError("All its labels are empty. If another array or column holds them, name it with --label-key.")
    return Labels(labels.classes, labels.numbers[numbers], labels.remarks)


def _named(names: list[str], counts: np.ndarray) -> Labels:
    """Spellings that differ only in case, spaces, Unicode form or a full stop are one class, named by the commonest."""
    keys = [" ".join(unicodedata.normalize("NFKC", name).casefold().rstrip(".").split()) for name in names]
    spelling: dict[str, str] = {}
    for place in np.argsort(-counts, kind="stable"):
        if keys[place] not in _NO_LABEL or set(keys) == {"-1", "1"}:
            spelling.setdefault(keys[place], names[place])
    classes = sorted(spelling.values())
    numbers = np.array([classes.index(spelling[key]) if key in spelling else UNLABELLED for key in keys])
    other = [(name, spelling[key]) for name, key in zip(names, keys, strict=True) if spelling.get(key, name) != name]
    return Labels(classes, numbers, [f"Spellings such as {a} and {b} are one class." for a, b in other[:1]])


def _numbered(present: np.ndarray, listed: Sequence[str] | None, columns: int | None) -> Labels:
    known = ~np.isnan(present)
    if not (np.isfinite(present[known]).all() and (present == present.round())[known].all()):
        raise UserError("Its labels are neither names nor whole numbers. Name the right array with --label-key.")
    # -1 is a class where it stands against 1, or among other negative numbers.
    if columns or not (present[known].tolist() == [-1, 1] or (present < -1).any()):
        known &= present != -1
    numbers, places = np.unique(present[known].astype(int), return_inverse=True)
    codes = np.full(len(present), UNLABELLED)
    codes[known] = places
    if not listed or not len(numbers):
        return Labels([str(number) for number in numbers], codes)
    right_2018, remarks = RADIOML["2018"].classes, []
    if tuple(listed[:4]) == _WRONG_2018_ORDER and sorted(listed) == sorted(right_2018):
        remarks = ["The class names are in the order of RadioML 2018's classes.txt, which is wrong. It was put right."]
    listed = right_2018 if remarks or tuple(listed) == (RADIOML_2018,) else tuple(listed)
    first = int(numbers[0] >= 1 and numbers[-1] == len(listed) and not columns)  # MATLAB counts from 1.
    if numbers[0] < 0 or numbers[-1] - first >= len(listed) or columns not in (None, len(listed)):
        raise UserError(
            f"Its labels run from {numbers[0]} to {numbers[-1]}, and {len(listed)} classes are named. "
            "Name each, in the labels' order, with --class-names."
        )
    # A subset of RadioML 2018 keeps all 24 columns. In a list of the user's own, a missing class is a mistake.
    if len(numbers) < len(listed) and listed != right_2018:
        missing = listed[min(set(range(len(listed))) - set(numbers - first))]
        raise UserError(f"Its class {missing} has no frames. Remove it from the file's classes, and renumber.")
    names = [listed[number - first] for number in numbers]
    classes = list(dict.fromkeys(names))
    return Labels(classes, np.array([*map(classes.index, names), UNLABELLED])[codes], remarks)
