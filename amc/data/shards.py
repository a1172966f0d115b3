"""Writing a source as Arrow shards, with Ray Data."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from amc import cluster
from amc.data.catalog import class_order
from amc.data.dataset import INDEX, MANIFEST, snr_levels
from amc.data.grouping import SET_ASIDE, group_frames, marks
from amc.data.selection import cell_numbers
from amc.data.source import Frames, Source, spans
from amc.errors import UserError
from amc.storage import Folder
from amc.system.cache import require_space
from amc.system.console import progress
from amc.system.memory import keep_freed_memory

_SUMMARY = np.dtype([("digest", np.uint64), ("marks", np.float32, (2, 4))])
_CACHE_BYTES = 2**18
_MANY_PARTS = 32
"""For each core: enough to repay starting twice the workers."""


def write_dataset(source: Source, out: Path, origin: dict[str, Any]) -> None:
    """Write the shards, the index and, last, the manifest that makes them a dataset."""
    frames = len(source.labels)
    require_space(out, frames * (8 * source.length + 32))
    classes = class_order(source.classes, source.length)
    labels = np.array([classes.index(name) for name in source.classes], np.int16)[source.labels]
    snrs = np.add(source.snrs, 0, dtype=np.float32)
    files = [f"shard-{number:05}.arrow" for number in range(len(source.parts))]
    digests, signatures = _write_shards(source, labels, snrs, [out / file for file in files])

    # Everything below sees the frames by class and SNR, so the order of those in the source does not matter.
    cells = cell_numbers(labels, snrs)
    order = np.argsort(cells, kind="stable")
    recordings = None if source.groups is None else source.groups[order]
    leaders, duplicates = group_frames(digests[order], signatures[order], cells[order], recordings)
    _write_table(out / INDEX, pa.table({"id": order, "cell": cells[order], "leader": leaders}))

    fingerprint = hashlib.sha256(json.dumps(classes).encode())
    for column in (digests[order], labels[order], np.nan_to_num(snrs[order], nan=np.inf), leaders):
        fingerprint.update(column.data)
    Folder.at(out).write_json(
        MANIFEST,
        {
            "frames": frames,
            "length": source.length,
            "classes": classes,
            "snrs": snr_levels(snrs),
            "fingerprint": fingerprint.hexdigest()[:32],
            "duplicates": duplicates,
            "set_aside": int((leaders == SET_ASIDE).sum()),
            "shards": files,
            **origin,
        },
    )


def _write_shards(
    source: Source, labels: np.ndarray, snrs: np.ndarray, paths: list[Path]
) -> tuple[np.ndarray, np.ndarray]:
    """One task a shard. Frames never pass through Ray's object store: only their digests and marks return."""
    starts = np.cumsum([0, *(count for count, _ in source.parts)])
    summaries = np.empty(len(labels), _SUMMARY)
    with cluster.connect(), progress(f"Writing {len(labels):,} frames", len(paths)) as advance:
        import ray

        tasks = [
            ray.put((load, start, labels[start : start + count], snrs[start : start + count], path))
            for (count, load), start, path in zip(source.parts, starts, paths, strict=False)
        ]

        def write(part: int) -> dict[str, Any]:
            try:
                result, problem = _write_shard(*ray.get(tasks[part])).tobytes(), ""
            except (UserError, OSError) as error:
                result, problem = b"", str(error)
            return {"part": part, "summary": result, "problem": problem}

        placement = cluster.on_this_node()
        if len(tasks) > _MANY_PARTS * ray.cluster_resources().get("CPU", 0):
            placement["num_cpus"] /= 2  # One task then computes while another waits for the disk.
        problems = {}
        # Every task is awaited, so that none writes after a failed dataset has been cleared away.
        for done, row in enumerate(cluster.map_numbers(write, len(tasks), placement), 1):
            if row["problem"]:
                problems[row["part"]] = row["problem"]
            else:
                span = slice(*starts[row["part"] : row["part"] + 2])
                summaries[span] = np.frombuffer(row["summary"], _SUMMARY)
            advance(done)
    if problems:
        raise UserError(problems[min(problems)])
    return summaries["digest"], summaries["marks"]


def _write_shard(
    load: Callable[[], Frames], start: int, labels: np.ndarray, snrs: np.ndarray, path: Path
) -> np.ndarray:
    keep_freed_memory()
    source = load()
    iq, summary = np.empty(source.shape, np.float32), np.empty(len(source), _SUMMARY)
    for span in spans(len(iq), max(1, _CACHE_BYTES // iq[0].nbytes)):
        block = iq[span]
        with np.errstate(over="ignore"):
            for channel in range(2):  # Adding zero turns -0.0 into 0.0, so that equal frames have equal bytes.
                np.add(source[span, channel], 0, out=block[:, channel], casting="unsafe")
        if not np.isfinite(block).all():
            frame = start + span.start + np.isfinite(block).all(axis=(1, 2)).argmin()
            raise UserError(f"Frame {frame:,} has NaN or infinite samples. Remove such frames.")
        summary["digest"][span] = np.fromiter(map(xxhash.xxh3_64_intdigest, block), np.uint64, len(block))
    summary["marks"] = marks(iq)
    columns = {
        "id": np.arange(start, start + len(iq)),
        "iq": pa.FixedShapeTensorArray.from_numpy_ndarray(iq),
        "label": labels,
        "snr": snrs,
    }
    _write_table(path, pa.table(columns))
    return summary


def _write_table(path: Path, table: pa.Table) -> None:
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)
