"""Train, validation and test: seeded, stratified by class and SNR, and derived from frame ids alone."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from amc.data.source import Ids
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

    def assign(self, leaders: Ids, cells: Ids) -> np.ndarray:
        """Each frame's index into `PARTS`, or -1 if it is set aside. A group goes where its leader goes."""
        first = shuffle_within_cells(np.flatnonzero(leaders == np.arange(len(leaders))), leaders, cells, self.seed)
        _, starts, sizes = np.unique(cells[first], return_index=True, return_counts=True)
        # Each cell rounds its shares at another offset, spread evenly by the golden ratio, so that the
        # totals come out right even where cells hold a single frame.
        offsets = (np.arange(len(sizes)) * 0.6180339887498949 + 0.25) % 1
        rank = np.arange(len(first)) - np.repeat(starts - offsets, sizes)
        part = np.searchsorted(np.cumsum(self.shares[:2]), 100 * rank / np.repeat(sizes, sizes), "right")
        # A class of a few long recordings must still have one in each part.
        frames = np.bincount(cells)[cells[first[starts]]]
        for start, size in zip(starts[frames >= 2 * sizes], sizes[frames >= 2 * sizes], strict=True):
            if size >= len(PARTS) and len(set(part[start : start + size])) < len(PARTS):
                part[start : start + size] = [0] * (size - 2) + [1, 2]
        parts = np.full(len(leaders) + 1, -1, np.int8)  # Its last place is that of the leader -1.
        parts[first] = part
        return parts[leaders]

    def ids(self, dataset: "Dataset") -> dict[str, Ids]:
        """The ids of each part, by class and SNR."""
        parts = self.assign(dataset.leaders, dataset.cells)
        ids = {name: dataset.order[(parts == number) & dataset.chosen] for number, name in enumerate(PARTS)}
        for name in PARTS:
            if not len(ids[name]):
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


def shuffle_within_cells(places: Ids, leaders: Ids, cells: Ids, seed: int) -> Ids:
    """`places` in the order of their cells, and within a cell in a seeded order of their groups."""
    places = places[np.argsort(_scramble(leaders[places], seed), kind="stable")]
    return places[np.argsort(cells[places], kind="stable")]


def thin(ids: Ids, count: int) -> Ids:
    """At most `count` of a part's `ids`, with each class and SNR in its proportion."""
    return ids if count >= len(ids) else ids[(2 * np.arange(count) + 1) * len(ids) // (2 * count)]


def _scramble(ids: Ids, seed: int) -> np.ndarray:
    """SplitMix64. NumPy's generators may change between releases, and a stored split must not."""
    x = (ids.astype(np.uint64) + np.uint64((seed * 2**32 + 1) % 2**64)) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))
