"""Writing a source as Arrow shards, with Ray Data."""

import hashlib
import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from amc import cluster
from amc.console import progress
from amc.data.dataset import INDEX, MANIFEST
from amc.data.disk import require_space
from amc.data.source import Frames, Source
from amc.errors import UserError
from amc.storage import Folder


def write_dataset(source: Source, out: Path, origin: dict[str, Any]) -> None:
    """Write the shards, the index and, last, the manifest that makes them a dataset."""
    frames = len(source.labels)
    require_space(out, frames * (8 * source.length + 32))
    labels = source.labels.astype(np.int16)
    snrs = np.full(frames, np.nan, np.float32) if source.snrs is None else source.snrs.astype(np.float32)
    files = [f"shard-{number:05}.arrow" for number in range(len(source.parts))]
    digests = _write_shards(source, labels, snrs, [out / file for file in files])

    _, first, same = np.unique(digests, return_index=True, return_inverse=True)
    levels, level = np.unique(snrs, return_inverse=True)
    cells = labels.astype(np.int64) * len(levels) + level
    _write_table(out / INDEX, pa.table({"group": first[same], "cell": cells}))

    fingerprint = hashlib.sha256(json.dumps(list(source.classes)).encode())
    for column in (digests, labels, snrs):
        fingerprint.update(column.data)
    Folder.at(out).write_json(
        MANIFEST,
        {
            "frames": frames,
            "length": source.length,
            "classes": list(source.classes),
            "snrs": [int(snr) if snr.is_integer() else snr for snr in levels[~np.isnan(levels)].tolist()],
            "fingerprint": fingerprint.hexdigest()[:32],
            "duplicates": frames - len(first),
            "shards": files,
            **origin,
        },
    )


def _write_shards(source: Source, labels: np.ndarray, snrs: np.ndarray, paths: list[Path]) -> np.ndarray:
    """One task a shard. Frames never pass through Ray's object store: only their digests return."""
    starts = np.cumsum([0, *(count for count, _ in source.parts)])
    digests = np.empty(len(labels), np.uint64)
    with cluster.connect(), progress(f"Writing {len(labels):,} frames", len(paths)) as advance:
        import ray.data

        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        tasks = [
            ray.put((load, start, labels[start : start + count], snrs[start : start + count], path))
            for (count, load), start, path in zip(source.parts, starts, paths, strict=False)
        ]

        def write(batch: dict[str, np.ndarray]) -> dict[str, list[Any]]:
            (part,) = batch["id"]
            try:
                result, problem = _write_shard(*ray.get(tasks[part])).tobytes(), ""
            except (UserError, OSError) as error:
                result, problem = b"", str(error)
            return {"part": [part], "digests": [result], "problem": [problem]}

        written = ray.data.range(len(tasks), override_num_blocks=len(tasks)).map_batches(
            write, batch_size=None, **cluster.on_this_node()
        )
        problems = {}
        # Every task is awaited, so that none writes after a failed dataset has been cleared away.
        for done, row in enumerate(written.iter_rows(), 1):
            if row["problem"]:
                problems[row["part"]] = row["problem"]
            else:
                digests[starts[row["part"]] : starts[row["part"] + 1]] = np.frombuffer(row["digests"], np.uint64)
            advance(done)
    if problems:
        raise UserError(problems[min(problems)])
    return digests


def _write_shard(
    load: Callable[[], Frames], start: int, labels: np.ndarray, snrs: np.ndarray, path: Path
) -> np.ndarray:
    # Adding zero turns -0.0 into 0.0, so that equal frames have equal bytes.
    iq = np.add(load(), 0, dtype=np.float32, order="C")
    finite = np.isfinite(iq).all(axis=(1, 2))
    if not finite.all():
        raise UserError(f"Frame {start + finite.argmin():,} has NaN or infinite samples. Remove such frames.")
    columns = {
        "id": np.arange(start, start + len(iq)),
        "iq": pa.FixedShapeTensorArray.from_numpy_ndarray(iq),
        "label": labels,
        "snr": snrs,
    }
    _write_table(path, pa.table(columns))
    return np.fromiter(map(xxhash.xxh3_64_intdigest, iq), np.uint64, len(iq))


def _write_table(path: Path, table: pa.Table) -> None:
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)
