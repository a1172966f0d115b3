"""What every kind of capture is opened as."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from amc.dsp.front_end.signal import Read as Read
from amc.errors import UserError


@dataclass(frozen=True, kw_only=True)
class Recording:
    name: str
    data: Path | None
    """The file of samples that `metadata` describes, if there is one."""
    edges: list[int]
    """Its start, each break in it, and its end, in samples."""
    read: Read
    metadata: dict[str, Any]
    """As SigMF has it."""
    real: bool = False
    """Whether the file holds a real signal, of which `read` gives the analytic one."""

    @property
    def sample_rate(self) -> float | None:
        return self.metadata["global"].get("core:sample_rate") or None

    @property
    def frequencies(self) -> set[float | None]:
        return {capture.get("core:frequency") for capture in self.metadata.get("captures") or [{}]}

    def finite(self) -> Read:
        """Its `read`, which raises at a sample that is NaN or infinite."""
        return partial(_finite, self.read, self.name)

    def frequency_at(self, sample: int) -> float | None:
        """To which the receiver was tuned."""
        place = sample + self.metadata["global"].get("core:offset", 0)
        begun = [each for each in self.metadata.get("captures") or () if each["core:sample_start"] <= place]
        return begun[-1].get("core:frequency") if begun else None


def _finite(read: Read, name: str, start: int, count: int) -> np.ndarray:
    samples = read(start, count)
    if not (finite := np.isfinite(samples)).all():
        raise UserError(
            f"Sample {start + finite.argmin():,} of {name} is NaN or infinite. "
            "If the capture is raw and not damaged, it has another format: give --sample-format."
        )
    return samples


def describe(datatype: str = "cf32_le", rate: float | None = None, frequency: float | None = None) -> dict[str, Any]:
    """SigMF metadata for a capture that has none."""
    return {
        "global": {"core:datatype": datatype, "core:version": "1.2.0"} | ({"core:sample_rate": rate} if rate else {}),
        "captures": [{"core:sample_start": 0} | ({"core:frequency": frequency} if frequency else {})],
    }
