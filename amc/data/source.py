"""What a reader returns: the labels of a dataset, and how to load its frames a part at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from amc.errors import UserError

Frames = NDArray[np.float32]
"""(frames, 2, length): I, then Q."""

Ids = NDArray[np.int64]

MIN_LENGTH, MAX_LENGTH = 16, 65_536
MAX_CLASSES = 1_000
MAX_FRAMES = 100_000_000
_PART_BYTES = 64 * 2**20


@dataclass(frozen=True, kw_only=True)
class Source:
    classes: Sequence[str]
    length: int
    labels: NDArray[np.integer]
    """For each frame, in the order of the parts, its index into `classes`."""
    snrs: NDArray[np.floating]
    """All NaN if the source has none."""
    groups: NDArray[np.integer] | None = None
    """Frames with the same number, which is 0 or more, stay on one side of a split."""
    grouped_by: str | None = None
    """What those numbers stand for, in the plural: "recordings", or "values of --group device"."""
    sides: NDArray[np.integer] | None = None
    """The source's own split: for each frame, 0 for training, 1 for validation and 2 for test."""
    understood: Sequence[str] = ()
    """A sentence or two for the user: where the frames, labels, SNRs and split came from, and what was left out."""
    sample_rate: float | None = None
    frequency: float | None = None
    """In Hz, where the source says and all its frames agree."""
    front_end: Sequence[str] | None = None
    """The steps by which its frames were made from captures, if any were needed or asked for."""
    parts: Sequence[tuple[int, Callable[[], Frames]]]
    """A number of frames, and a picklable function that loads them in a Ray task. Each becomes a shard."""

    def __post_init__(self) -> None:
        check_length(self.length)
        if not 2 <= len(self.classes) <= MAX_CLASSES:
            raise UserError(f"It needs 2 to {MAX_CLASSES:,} classes, and has {len(self.classes):,}.")
        if len(self.labels) > MAX_FRAMES:
            raise UserError(f"It has {len(self.labels):,} frames; the limit is {MAX_FRAMES:,}.")
        counts = np.bincount(self.labels, minlength=len(self.classes))
        if not counts.all():
            raise UserError(f"Its class {self.classes[int(counts.argmin())]} has no frames.")
        if not np.isnan(self.snrs).all() and not np.isfinite(self.snrs).all():
            raise UserError(f"The SNR of frame {np.isfinite(self.snrs).argmin()} is NaN or infinite.")


def given_sides(sides: np.ndarray | None) -> np.ndarray | None:
    """A source's own split as it is used. If it has two sides, the second is test, whatever it is called."""
    if sides is None or len(present := np.unique(sides)) < 2:
        return None
    return (sides if len(present) == 3 else 2 * (sides != present[0])).astype(np.int8)


def check_length(length: int) -> None:
    if not MIN_LENGTH <= length <= MAX_LENGTH:
        raise UserError(f"Its frames have {length:,} samples; the limits are {MIN_LENGTH} and {MAX_LENGTH:,}.")


def spans(total: int, size: int) -> list[slice]:
    """`range(total)` cut into slices of `size`; the last may be shorter."""
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]


def part_spans(frames: int, length: int) -> list[slice]:
    """Slices of a size that suits one task and one shard."""
    return spans(frames, max(1, _PART_BYTES // (8 * max(length, 1))))
