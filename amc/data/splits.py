"""Train, validation and test: seeded, stratified by class and SNR, and derived from frame ids alone."""

import re
from dataclasses import dataclass

import numpy as np

from amc.data.dataset import Dataset, Ids
from amc.errors import UserError

PARTS = ("train", "val", "test")

# The papers split in two. Validation is taken from their training part.
_PAPER_SHARES = {"ctgnet-10a": "70/10/20", "ctgnet-10b": "50/10/40", "fct": "70/10/20"}


@dataclass(frozen=True)
class Split:
    shares: tuple[int, ...] = (60, 20, 20)
    """Percentages of train, validation and test."""
    seed: int = 0

    @classmethod
    def parse(cls, text: str, seed: int = 0) -> "Split":
        match = re.fullmatch(r"(\d+)/(\d+)/(\d+)", _PAPER_SHARES.get(text, text))
        shares = tuple(map(int, match.groups())) if match else ()
        if sum(shares) != 100 or 0 in shares:
            raise UserError(
                f"--split {text} is not valid. Give three percentages above zero that add up to 100, "
                f"such as 60/20/20, or one of: {', '.join(_PAPER_SHARES)}."
            )
        return cls(shares, seed)

    def __str__(self) -> str:
        return "/".join(map(str, self.shares))

    def assign(self, groups: Ids, cells: Ids) -> np.ndarray:
        """Each frame's index into `PARTS`. A group goes where its first frame goes."""
        leaders = np.flatnonzero(groups == np.arange(len(groups)))
        # Leaders in order of their cell, and in a seeded order within it.
        leaders = leaders[np.argsort(_scramble(leaders, self.seed))]
        leaders = leaders[np.argsort(cells[leaders], kind="stable")]
        _, starts, sizes = np.unique(cells[leaders], return_index=True, return_counts=True)
        # Each cell rounds its shares at another offset, spread evenly by the golden ratio, so that the
        # totals come out right even where cells hold a single frame.
        offsets = (np.arange(len(sizes)) * 0.6180339887498949 + 0.25) % 1
        rank = np.arange(len(leaders)) - np.repeat(starts - offsets, sizes)
        parts = np.empty(len(groups), np.int8)
        parts[leaders] = np.searchsorted(np.cumsum(self.shares[:2]), 100 * rank / np.repeat(sizes, sizes), "right")
        return parts[groups]

    def ids(self, dataset: Dataset) -> dict[str, Ids]:
        """The ascending ids of each part."""
        parts = self.assign(dataset.groups, dataset.cells)
        ids = {name: np.flatnonzero(parts == number) for number, name in enumerate(PARTS)}
        for name in PARTS:
            if not len(ids[name]):
                raise UserError(f"{dataset.name} has too few distinct frames to leave any for the {name} split.")
        return ids


def thin(dataset: Dataset, ids: Ids, count: int) -> Ids:
    """At most `count` of `ids`, with each class and SNR in its proportion."""
    if count >= len(ids):
        return ids
    by_cell = ids[np.argsort(dataset.cells[ids], kind="stable")]
    return np.sort(by_cell[(2 * np.arange(count) + 1) * len(ids) // (2 * count)])


def _scramble(ids: Ids, seed: int) -> np.ndarray:
    """SplitMix64. NumPy's generators may change between releases, and a stored split must not."""
    x = (ids.astype(np.uint64) + np.uint64((seed * 2**32 + 1) % 2**64)) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))
