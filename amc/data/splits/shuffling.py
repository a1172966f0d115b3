"""Seeded orders that never change."""

import numpy as np

from amc.data.source import Ids


def shuffle_within_cells(places: Ids, leaders: Ids, cells: Ids, seed: int) -> Ids:
    """`places` in the order of their cells, and within a cell in a seeded order of their groups."""
    places = places[np.argsort(scramble(leaders[places], seed), kind="stable")]
    return places[np.argsort(cells[places], kind="stable")]


def scramble(ids: Ids, seed: int) -> np.ndarray:
    """SplitMix64. NumPy's generators may change between releases, and a stored split must not."""
    x = (ids.astype(np.uint64) + np.uint64((seed * 2**32 + 1) % 2**64)) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))
