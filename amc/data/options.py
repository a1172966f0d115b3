"""How to read a source, and which of its frames to use. It imports nothing heavy."""

import math
import os
from dataclasses import dataclass
from typing import Any, Literal

from amc.errors import UserError

NONE = "none"
"""As the value of an option that names an array: there is none to read."""
SampleFormat = Literal["cf32", "cf64", "cs16", "cu16", "cs8", "cu8"]


@dataclass(frozen=True, kw_only=True)
class Reading:
    """Needed only where a source is ambiguous; the error then names the one to give."""

    member: str | None = None
    """The file or folder to use, in an archive or folder that holds several; or a pattern such as '*.npz'."""
    iq_key: str | None = None
    """The name of the array or column of frames, or of the two that hold I and Q, as A,B."""
    label_key: str | None = None
    """That of the labels, or a regular expression that finds the class in each file's path."""
    snr_key: str | None = None
    """The same for the SNRs, or none."""
    split_key: str | None = None
    """The same for the dataset's own split, or none to ignore it."""
    group: str | None = None
    """The same for what must stay on one side of the split, such as a device; or none to look for no copies."""
    class_names: tuple[str, ...] | None = None
    """For labels that are numbers."""
    layout: Literal["frames-first", "frames-last", "interleaved", "planar", "real"] | None = None
    """The axis of the frames; or what a row of real numbers, or a WAV file's one channel, holds."""
    frame_length: int | None = None
    """Samples in each frame cut from a capture. By default 128."""
    sample_format: SampleFormat | None = None
    """Of raw captures, whatever their extension says."""
    sample_rate: float | None = None
    """In Hz, to resample captures to. By default the lowest, if classes differ in it; 0 leaves them as they are."""
    front_end: tuple[str, ...] | None = None
    """What is done to the signals of captures: some of gate,centre,resample, or none. By default what they need."""

    def __post_init__(self) -> None:
        if self.sample_rate is not None and not 0 <= self.sample_rate < math.inf:
            raise UserError(f"--sample-rate must be 0 or more, not {self.sample_rate:g}.")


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
    def of(cls, data: Any) -> Data:
        """From a location, a `Data` or an open dataset."""
        if hasattr(data, "selection") and not isinstance(data, cls):
            return cls(str(data.origin or data.path), selection=data.selection)
        return data if isinstance(data, cls) else cls(data)
