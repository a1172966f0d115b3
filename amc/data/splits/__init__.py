"""Train, validation and test: seeded, stratified by class and SNR, and derived from frame ids alone."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from amc.data.source import Ids
from amc.data.splits.balance import thin as thin
from amc.data.splits.mending import mended
from amc.data.splits.shuffling import shuffle_within_cells as shuffle_within_cells
from amc.data.splits.sides import check_classes
from amc.errors import UserError

if TYPE_CHECKING:
    from amc.data.dataset import Dataset

PARTS = ("train", "val", "test")

# The papers split in two. Validation is taken from their training part.
_PAPER_SHARES = {"ctgnet-10a": "70/10/20", "ctgnet-10b": "50/10/40", "fct": "70/10/20"}


@dataclass(frozen=True)
class Split:
    shares: tuple[int, ...] = (60, 20, 20)
    """Percentages of train, validation and test."""
    seed: int = 0
    mends: bool = True
    """Whether groups are placed by their sizes where needed. Runs of format version 1 only counted them."""

    @classmethod
    def parse(cls, text: str, seed: int = 0) -> Split:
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

    @classmethod
    def stored(cls, description: Mapping[str, Any]) -> Split:
        """That of a run's summary, or of a model's `trained_on`."""
        split = cls.parse(description["split"], description["split_seed"])
        return replace(split, mends=description.get("split_mends", False))

    def description(self) -> dict[str, Any]:
        return {"split": str(self), "split_seed": self.seed, "split_mends": self.mends}

    def assign(
        self, leaders: Ids, cells: Ids, labels: np.ndarray | None = None, sides: np.ndarray | None = None
    ) -> np.ndarray:
        """Each frame's index into `PARTS`, or -1 if it is set aside. A group goes where its leader goes.

        With `labels`, every class comes near the shares if its groups allow. `sides` is the dataset's own split.
        """
        if sides is not None and (sides == 1).any():
            return np.where(leaders < 0, -1, sides).astype(np.int8)
        shares, divided = (self.shares, leaders) if sides is None else (self.shares[:2], np.where(sides, -1, leaders))
        parts = self._by_number(divided, cells, shares)
        if labels is not None and self.mends:
            parts = mended(parts, divided, cells, labels, np.divide(shares, sum(shares)), self.seed)
        return parts if sides is None else np.where((sides > 0) & (leaders >= 0), sides, parts)

    def _by_number(self, leaders: Ids, cells: Ids, shares: tuple[int, ...]) -> np.ndarray:
        first = shuffle_within_cells(np.flatnonzero(leaders == np.arange(len(leaders))), leaders, cells, self.seed)
        _, starts, sizes = np.unique(cells[first], return_index=True, return_counts=True)
        # Each cell rounds its shares at another offset, spread evenly by the golden ratio, so that the
        # totals come out right even where cells hold a single frame. Only there must the seed move the offsets.
        alone = self.mends and len(sizes) == len(first)
        offsets = (np.arange(len(sizes)) * 0.6180339887498949 + 0.25 + alone * (self.seed % 997) * 2**0.5) % 1
        rank = np.arange(len(first)) - np.repeat(starts - offsets, sizes)
        part = np.searchsorted(np.cumsum(shares[:-1]), sum(shares) * rank / np.repeat(sizes, sizes), "right")
        # A class of a few long recordings must still have one in each part.
        frames = np.bincount(cells)[cells[first[starts]]]
        for start, size in zip(starts[frames >= 2 * sizes], sizes[frames >= 2 * sizes], strict=True):
            if size >= len(shares) and len(set(part[start : start + size])) < len(shares):
                part[start : start + size] = np.arange(len(shares) - size, len(shares)).clip(0)
        parts = np.full(len(leaders) + 1, -1, np.int8)  # Its last place is that of the leader -1.
        parts[first] = part
        return parts[leaders]

    def parts(self, dataset: Dataset) -> np.ndarray:
        """`assign` for its stored frames, in its `order`."""
        return self.assign(dataset.leaders, dataset.cells, dataset.stored_labels[dataset.order], dataset.sides)

    def ids(self, dataset: Dataset) -> dict[str, Ids]:
        """The ids of each part, by class and SNR."""
        parts = self.parts(dataset)
        ids = {name: dataset.order[(parts == number) & dataset.chosen] for number, name in enumerate(PARTS)}
        for name in PARTS:
            if not len(ids[name]):
                check_classes(dataset, ids)
                raise UserError(f"{dataset.name} has too few distinct frames to leave any for the {name} split.")
        return ids


class Band(NamedTuple):
    """A range of SNRs, ends included."""

    low: float | None = None
    high: float | None = None

    def holds(self, snrs: np.ndarray) -> np.ndarray:
        held = np.ones(len(snrs), bool)
        if self.low is not None:
            held &= snrs >= self.low
        if self.high is not None:
            held &= snrs <= self.high
        return held

    def __str__(self) -> str:
        if self.low is None:
            return "all SNRs" if self.high is None else f"{self.high:g} dB and below"
        return f"{self.low:g} dB and above" if self.high is None else f"{self.low:g} to {self.high:g} dB"


ALL_SNRS = Band()
