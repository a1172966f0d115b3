"""How to read a source, and which of its frames to use. It imports nothing heavy."""

import math
import os
from dataclasses import dataclass
from typing import Literal

from amc.errors import UserError

LAYOUTS = ("frames-first", "frames-last", "interleaved", "planar")
SAMPLE_FORMATS = ("cf32", "cs16", "cs8", "cu8")


@dataclass(frozen=True, kw_only=True)
class Reading:
    """Needed only where a source is ambiguous; the error then names the one to give."""

    member: str | None = None
    """The file to use, in an archive or folder that holds several."""
    iq_key: str | None = None
    label_key: str | None = None
    snr_key: str | None = None
    """The names of the arrays or columns. `snr_key="none"` reads no SNR."""
    class_names: tuple[str, ...] | None = None
    """For labels that are numbers."""
    layout: Literal["frames-first", "frames-last", "interleaved", "planar"] | None = None
    frame_length: int | None = None
    """Samples in each frame cut from a capture."""
    sample_format: str | None = None
    """Of raw captures, whatever their extension says."""


@dataclass(frozen=True, kw_only=True)
class Selection:
    classes: tuple[str, ...] | None = None
    min_snr: float | None = None
    max_snr: float | None = None
    fraction: float | None = None
    """Of each class and SNR."""

    def __post_init__(self) -> None:
        if self.fraction is not None and not 0 < self.fraction <= 1:
            raise UserError(f"--fraction must be above 0 and at most 1, not {self.fraction:g}.")
        if not all(math.isfinite(snr) for snr in (self.min_snr, self.max_snr) if snr is not None):
            raise UserError("--min-snr and --max-snr must be finite.")
        if self.classes is not None:
            object.__setattr__(self, "classes", tuple(sorted(set(self.classes))))

    def __bool__(self) -> bool:
        return any(value is not None for value in vars(self).values())


DEFAULT_READING, EVERYTHING = Reading(), Selection()


@dataclass(frozen=True)
class Data:
    """A dataset's location with its options. Every function that takes a location takes this too."""

    location: str | os.PathLike[str]
    reading: Reading = DEFAULT_READING
    selection: Selection = EVERYTHING
