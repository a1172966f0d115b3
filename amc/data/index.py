"""A dataset's index: its frames by class and SNR, their groups and sides, and the fingerprint of it all."""

import hashlib
import json
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from amc.data.dataset import Dataset, Shards
from amc.data.grouping import HEAD, SET_ASIDE, Contents, group_frames
from amc.data.selection import binned, cell_numbers
from amc.data.source import Frames, Source, given_sides, part_spans
from amc.errors import UserError
from amc.system.console import progress

SUMMARY = np.dtype([("digest", np.uint64), ("head", np.float32, (2, HEAD)), ("blank", bool)])


def summarise(iq: Frames) -> np.ndarray:
    summary = np.zeros(len(iq), SUMMARY)
    summary["digest"] = np.fromiter(map(xxhash.xxh3_64_intdigest, iq), np.uint64, len(iq))
    summary["head"] = iq[:, :, :HEAD]
    still = np.flatnonzero(iq[:, 0, 0] == iq[:, 0, 1])
    summary["blank"][still] = (iq[still] == iq[still, :, :1]).all((1, 2))
    return summary


def build_index(
    source: Source,
    shards: Shards,
    classes: list[str],
    labels: np.ndarray,
    snrs: np.ndarray,
    summaries: np.ndarray,
    *,
    by_content: bool,
) -> tuple[pa.Table, dict[str, Any]]:
    """The index, and what the manifest says of it. The arrays run by id."""
    # All that follows sees the frames by class and SNR, so the order of those in the source does not matter.
    cells = cell_numbers(labels, snrs)
    order = np.argsort(cells, kind="stable")
    groups, sides = (None if each is None else each[order] for each in (source.groups, given_sides(source.sides)))
    frames = Contents(
        read=lambda places: shards.frames(order[places]),
        length=source.length,
        labels=labels[order],
        cells=cells[order],
        summaries=summaries[order],
        groups=groups,
        sides=sides,
    )
    grouping = group_frames(frames, by_content=by_content)
    columns: dict[str, np.ndarray] = {"id": order, "cell": frames.cells, "leader": grouping.leaders}
    further = [] if (bins := binned(snrs)) is snrs else [bins[order]]
    if sides is not None:
        columns["side"] = sides
        further.append(sides)
    return pa.table(columns), {
        "fingerprint": _fingerprint(classes, frames, snrs[order], grouping.leaders, *further),
        "duplicates": grouping.duplicates,
        "set_aside": int((grouping.leaders == SET_ASIDE).sum()),
        "grouped_by": [*filter(None, [source.grouped_by]), *grouping.found],
    }


def check_sound(dataset: Dataset) -> None:
    """Raise if a dataset of format version 1, which was searched for fewer leaks and has no checksums, is unsound."""
    if (
        "checksums" not in dataset.manifest
        and not dataset.synthetic
        and (problem := dataset.once("sound", lambda: _problem(dataset)))
    ):
        raise UserError(f"{dataset.origin or dataset.path} {problem}. Prepare it again from its source.")


def _problem(dataset: Dataset) -> str | None:
    whole, summaries = Dataset(dataset.path), np.empty(len(dataset), SUMMARY)
    with progress(f"Checking {whole.name}", len(whole)) as advance:
        for span in part_spans(len(whole), whole.length):
            summaries[span] = summarise(whole.frames(whole.order[span]))
            advance(span.stop)

    def contents(places: np.ndarray) -> Contents:
        ids = whole.order[places]
        return Contents(
            read=lambda wanted: whole.frames(ids[wanted]),
            length=whole.length,
            labels=whole.labels[ids],
            cells=whole.cells[places],
            summaries=summaries[places],
            groups=whole.leaders[places],
        )

    stored = _fingerprint(whole.classes, contents(np.arange(len(whole))), whole.snrs[whole.order], whole.leaders)
    if stored != whole.fingerprint:
        return "is damaged"
    found = group_frames(contents(np.flatnonzero(whole.leaders != SET_ASIDE))).found
    return f"was prepared by an earlier release, and has {' and '.join(found)} that would leak" if found else None


def _fingerprint(classes: list[str], frames: Contents, snrs: np.ndarray, *columns: np.ndarray) -> str:
    fingerprint = hashlib.sha256(json.dumps(classes).encode())
    labels = frames.labels.astype(np.int16)
    for column in (frames.summaries["digest"], labels, np.nan_to_num(snrs, nan=np.inf), *columns):
        fingerprint.update(np.ascontiguousarray(column).data)
    return fingerprint.hexdigest()[:32]
