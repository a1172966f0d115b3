"""How to read a source, and which of its frames to use. It imports nothing heavy."""

import math
import os
from dataclasses import dataclass
from typing import Any, Literal

from amc.errors import UserError


@dataclass(frozen=True, kw_only=True)
class Reading:
    """Needed only where a source is ambiguous; the error then names the one to give."""

    member: str | None = None
    """The file to use, in an archive or folder that holds several."""
    iq_key: str | None = None
    """The name of the array or column of frames."""
    label_key: str | None = None
    """That of the labels."""
    snr_key: str | None = None
    """That of the SNRs, or none."""
    split_key: str | None = None
    """The same for the dataset's own split, or none to ignore it."""
    group: str | None = None
    """The same for what must stay on one side of the split, such as a device."""
    class_names: tuple[str, ...] | None = None
    """For labels that are numbers."""
    layout: Literal["frames-first", "frames-last", "interleaved", "planar"] | None = None
    frame_length: int | None = None
    """Samples in each frame cut from a capture. By default 128."""
    sample_format: Literal["cf32", "cs16", "cs8", "cu8"] | None = None
    """Of raw captures, whatever their extension says."""


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Which frames to use."""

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

    @classmethod
    def of(cls, data: Any) -> "Data":
        """From a location, a `Data` or an open dataset."""
        if hasattr(data, "selection") and not isinstance(data, cls):
            return cls(str(data.origin or data.path), selection=data.selection)
        return data if isinstance(data, cls) else cls(data)
