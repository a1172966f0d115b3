"""What a split really came to, as every output states it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from amc.data.source import Ids
from amc.errors import UserError

if TYPE_CHECKING:
    from amc.data.dataset import Dataset

_TITLES = {"train": "training", "val": "validation", "test": "test"}
_SPLITTABLE = 10
"""Frames. A class with fewer may miss a side for that reason alone."""
_ENOUGH_GROUPS, _ENOUGH_FOR_A_CLASS = 20, 3


def measure(dataset: Dataset, parts: Mapping[str, Ids]) -> dict[str, Any]:
    """For about.json and summary.json."""
    counts = _counts(dataset, parts)
    groups = {name: dataset.groups[ids] for name, ids in parts.items()}
    tested = np.unique(groups["test"] * len(dataset.classes) + dataset.labels[parts["test"]]) % len(dataset.classes)
    return {
        "split_frames": {name: len(ids) for name, ids in parts.items()},
        "split_groups": {name: int(np.count_nonzero(np.bincount(each))) for name, each in groups.items()},
        "split_given": [] if dataset.sides is None else [list(_TITLES)[side] for side in np.unique(dataset.sides)[1:]],
        "split_lacks": {
            name: [c for c, n in zip(dataset.classes, counts[name], strict=True) if not n] for name in parts
        },
        "fewest_test_groups": int(np.unique(tested, return_counts=True)[1].min()),
    }


def check_classes(dataset: Dataset, parts: Mapping[str, Ids]) -> None:
    """Raise if the groups of a class, or the dataset's own split, keep it from some side."""
    counts = _counts(dataset, parts)
    for name, each in counts.items():
        for label in np.flatnonzero((each == 0) & (sum(counts.values()) >= _SPLITTABLE))[:1]:
            lacking = f"The class {dataset.classes[label]} would have no {_TITLES[name]} frames"
            if dataset.sides is not None:
                cause = "under the dataset's own split. Give --split-key none to split it anew"
            else:
                ids = np.concatenate(list(parts.values()))
                groups = len(np.unique(dataset.groups[ids[dataset.labels[ids] == label]]))
                kinds = dataset.manifest.get("grouped_by") or ["recordings or copies"]
                cause = f"since its frames form {groups} group{'s' * (groups > 1)} of {' and '.join(kinds)}. "
                cause += (
                    "If it is one waveform by design, give --group none. Otherwise add independent frames"
                    if kinds[-1].endswith("copies")
                    else "Add more of those"
                )
            raise UserError(f"{lacking}, {cause}, or leave the class out with --classes.")


def describe(about: Mapping[str, Any]) -> list[str]:
    """From what `measure` gave, beside the dataset's `info`. Runs of format version 1 know less."""
    if not (frames := about.get("split_frames")):
        return []
    groups, total, kinds = about.get("split_groups", {}), sum(frames.values()), about["dataset"].get("grouped_by")
    grouped = groups and groups != frames
    sizes = [
        f"{_TITLES[name]} {count:,} ({count / total:.0%})" + (f" in {groups[name]:,} groups" if grouped else "")
        for name, count in frames.items()
    ]
    line = f"Frames: {', '.join(sizes)}."
    if groups:
        line += (
            f" Kept together: {', '.join(kinds or ['recordings or copies'])}."
            if grouped
            else " Each is a group of its own."
        )
    if given := about.get("split_given"):
        line += f" The split is the dataset's own{', with validation taken from training' * (len(given) == 1)}."
    lines = [line]
    if grouped and (groups["test"] < _ENOUGH_GROUPS or about["fewest_test_groups"] < _ENOUGH_FOR_A_CLASS):
        lines.append(
            f"Test rests on {groups['test']:,} groups, and on {about['fewest_test_groups']} for some class: "
            "too few for its score to mean much."
        )
    lacks = about.get("split_lacks", {})
    return lines + [f"No {_TITLES[name]} frames: {', '.join(each)}." for name, each in lacks.items() if each]


def _counts(dataset: Dataset, parts: Mapping[str, Ids]) -> dict[str, np.ndarray]:
    return {name: np.bincount(dataset.labels[ids], minlength=len(dataset.classes)) for name, ids in parts.items()}
