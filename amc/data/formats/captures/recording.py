"""What every kind of capture is opened as."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Read = Callable[[int, int], np.ndarray]
"""Picklable. Takes a start and a count, and returns complex samples."""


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


def describe(datatype: str = "cf32_le", rate: float | None = None, frequency: float | None = None) -> dict[str, Any]:
    """SigMF metadata for a capture that has none."""
    return {
        "global": {"core:datatype": datatype, "core:version": "1.2.0"} | ({"core:sample_rate": rate} if rate else {}),
        "captures": [{"core:sample_start": 0} | ({"core:frequency": frequency} if frequency else {})],
    }
