"""SigMF recordings."""

import json
import warnings
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from amc.data.formats.captures import Recording
from amc.errors import UserError


def sigmf_files(meta: Path) -> list[Path]:
    """The metadata, and the samples that it describes."""
    data = meta.with_suffix(".sigmf-data")
    with suppress(OSError, ValueError, KeyError, TypeError):
        data = meta.parent / _metadata(meta)["global"]["core:dataset"]
    return [meta, data]


def _metadata(meta: Path) -> dict[str, Any]:
    return json.loads(meta.read_text(encoding="utf-8-sig"))


@lru_cache(maxsize=1)
def _open(meta: Path, changed: int, verify: bool) -> Any:
    import sigmf

    data = sigmf_files(meta)[1]
    if data.parent != meta.parent or not data.is_file():
        raise UserError(f"The samples of {meta.name} must lie beside it, in {data.name}.")
    try:
        with warnings.catch_warnings(action="ignore"):
            metadata = _metadata(meta)
            hashed = verify and "core:sha512" in metadata["global"]
            return sigmf.SigMFFile(metadata=metadata, data_file=data, skip_checksum=not hashed)
    except (sigmf.error.SigMFError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"The recording {meta.name} is truncated, damaged or not SigMF: {error}") from None


def open_sigmf(meta: Path, name: str) -> Recording:
    recording = _open(meta, meta.stat().st_ctime_ns, True)
    if not recording.is_complex_data or recording.num_channels != 1:
        raise UserError(f"{name} is not one channel of complex samples.")
    total, offset = recording.sample_count, recording.get_global_field("core:offset", 0)
    starts = (capture["core:sample_start"] - offset for capture in recording.get_captures())
    return Recording(
        name=name,
        data=sigmf_files(meta)[1],
        edges=[0, *sorted({start for start in starts if 0 < start < total}), total],
        read=partial(_read, meta),
        metadata=_metadata(meta),
    )


def _read(meta: Path, start: int, count: int) -> np.ndarray:
    return _open(meta, meta.stat().st_ctime_ns, False).read_samples(start, count)
