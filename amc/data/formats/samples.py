"""Samples as they are stored, to samples as they are meant."""

import numpy as np


def to_unit(values: np.ndarray, bits: int | None = None) -> np.ndarray:
    """As float32. Whole numbers get a full scale of 1, and unsigned ones a zero in the middle of their range."""
    floats = values.astype(np.float32)
    if values.dtype.kind in "iu":
        scale = 2.0 ** ((bits or 8 * values.dtype.itemsize) - 1)
        if values.dtype.kind == "u":
            floats -= scale - 0.5
        floats /= scale
    return floats
