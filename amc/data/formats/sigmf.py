"""SigMF recordings, labelled by their annotations' `core:label` or, lacking those, by their folder."""

import json
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from amc.data.formats.captures import Recording, Segment, cut
from amc.data.formats.raw import labels_from_folders
from amc.data.options import Reading
from amc.data.source import Source
from amc.errors import UserError


def read_sigmf(metas: list[Path], folder: Path, reading: Reading) -> Source:
    labels = labels_from_folders(metas)
    return cut([s for meta in metas for s in _segments(meta, str(meta.relative_to(folder)), labels.get(meta))], reading)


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


def _segments(meta: Path, name: str, folder_label: str | None) -> Iterator[Segment]:
    recording = open_sigmf(meta, name)
    (*captures, total), offset = recording.edges, recording.metadata["global"].get("core:offset", 0)
    whole = Segment(recording=name, label=folder_label or "", start=0, count=total, read=recording.read)
    labelled = [note for note in recording.metadata.get("annotations", ()) if note.get("core:label")]
    if not labelled:
        if not folder_label:
            raise UserError(f"{name} has no class. Give its annotations a core:label, or use a folder for each class.")
        yield whole
    end, previous = 0, ""
    for note in sorted(labelled, key=lambda note: note["core:sample_start"]):
        start, label = note["core:sample_start"] - offset, str(note["core:label"])
        # Without a count, an annotation runs to the end of its capture.
        stop = start + note.get("core:sample_count", min((c for c in captures if c > start), default=total) - start)
        if start < 0 or stop > total:
            raise UserError(f"{name} is truncated: it has {total:,} samples, and an annotation ends at {stop:,}.")
        if start < end and label != previous:
            raise UserError(f"In {name}, {previous} and {label} overlap at sample {start:,}. A frame has one class.")
        edges = [max(start, end), *(c for c in captures if max(start, end) < c < stop), stop]
        for first, last in pairwise(edges):  # No frame spans a break in the recording.
            yield replace(whole, label=label, start=first, count=max(0, last - first))
        end, previous = max(end, stop), label


def _read(meta: Path, start: int, count: int) -> np.ndarray:
    return _open(meta, meta.stat().st_ctime_ns, False).read_samples(start, count)
