"""Writing a source as Arrow shards: a large one with Ray Data."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from amc import cluster
from amc.data.catalog import class_order
from amc.data.dataset import INDEX, MANIFEST, Shards, checksum, snr_levels
from amc.data.index import SUMMARY, build_index, summarise
from amc.data.selection import binned
from amc.data.source import Frames, Source, spans
from amc.errors import UserError
from amc.storage import Folder
from amc.system.cache import require_space
from amc.system.console import progress
from amc.system.memory import keep_freed_memory

_CACHE_BYTES = 2**18
_SMALL_BYTES = 2**27
"""Frames up to this size are written sooner than Ray would have started."""
_MANY_PARTS = 32
"""For each core: enough to repay starting twice the workers."""

_Task = tuple[Callable[[], Frames], int, np.ndarray, np.ndarray, Path]


def write_dataset(source: Source, out: Path, origin: dict[str, Any], *, by_content: bool = True) -> None:
    """Write the shards, the index and, last, the manifest that makes them a dataset."""
    frames = len(source.labels)
    require_space(out, frames * (8 * source.length + 48))
    classes = class_order(source.classes, source.length)
    labels = np.array([classes.index(name) for name in source.classes], np.int16)[source.labels]
    snrs = np.add(source.snrs, 0, dtype=np.float32)
    files = [f"shard-{number:05}.arrow" for number in range(len(source.parts))]
    starts = np.cumsum([0, *(count for count, _ in source.parts)])
    tasks = [
        (load, start, labels[start : start + count], snrs[start : start + count], out / file)
        for (count, load), start, file in zip(source.parts, starts, files, strict=False)
    ]
    summaries, checksums = np.empty(frames, SUMMARY), {}
    with progress(f"Writing {frames:,} frames", len(files)) as advance:
        small = 8 * source.length * frames <= _SMALL_BYTES
        written = ((part, *_write_shard(*task)) for part, task in enumerate(tasks)) if small else _with_ray(tasks)
        for done, (part, summary, checksums[files[part]]) in enumerate(written, 1):
            summaries[starts[part] : starts[part + 1]] = summary
            advance(done)

    shards = Shards(out, files, 8 * source.length * frames)
    index, facts = build_index(source, shards, classes, labels, snrs, summaries, by_content=by_content)
    Folder.at(out).write_json(
        MANIFEST,
        {
            "frames": frames,
            "length": source.length,
            "classes": classes,
            "snrs": snr_levels(binned(snrs)),
            **facts,
            **{name: getattr(source, name) for name in ("understood", "sample_rate", "frequency", "front_end")},
            "shards": files,
            "checksums": {file: checksums[file] for file in files} | {INDEX: _write_table(out / INDEX, index)},
            **origin,
        },
    )


def _with_ray(tasks: list[_Task]) -> Iterator[tuple[int, np.ndarray, str]]:
    """One task a shard. Frames never pass through Ray's object store: only their summaries return."""
    with cluster.connect():
        import ray

        stored = [ray.put(task) for task in tasks]

        def write(part: int) -> dict[str, Any]:
            try:
                summary, written = _write_shard(*ray.get(stored[part]))
            except (UserError, OSError) as error:
                return {"part": part, "summary": b"", "checksum": "", "problem": str(error)}
            return {"part": part, "summary": summary.tobytes(), "checksum": written, "problem": ""}

        placement = cluster.on_this_node()
        if len(tasks) > _MANY_PARTS * ray.cluster_resources().get("CPU", 0):
            placement["num_cpus"] /= 2  # One task then computes while another waits for the disk.
        problems = {}
        # Every task is awaited, so that none writes after a failed dataset has been cleared away.
        for row in cluster.map_numbers(write, len(tasks), placement):
            if row["problem"]:
                problems[row["part"]] = row["problem"]
            else:
                yield row["part"], np.frombuffer(row["summary"], SUMMARY), row["checksum"]
    if problems:
        raise UserError(problems[min(problems)])


def _write_shard(
    load: Callable[[], Frames], start: int, labels: np.ndarray, snrs: np.ndarray, path: Path
) -> tuple[np.ndarray, str]:
    keep_freed_memory()
    source = load()
    iq, summary = np.empty(source.shape, np.float32), np.empty(len(source), SUMMARY)
    for span in spans(len(iq), max(1, _CACHE_BYTES // iq[0].nbytes)):
        block = iq[span]
        with np.errstate(over="ignore"):
            for channel in range(2):  # Adding zero turns -0.0 into 0.0, so that equal frames have equal bytes.
                np.add(source[span, channel], 0, out=block[:, channel], casting="unsafe")
        if not np.isfinite(block).all():
            frame = start + span.start + np.isfinite(block).all(axis=(1, 2)).argmin()
            raise UserError(f"Frame {frame:,} has NaN or infinite samples. Remove such frames.")
        summary[span] = summarise(block)
    columns = {
        "id": np.arange(start, start + len(iq)),
        "iq": pa.FixedShapeTensorArray.from_numpy_ndarray(iq),
        "label": labels,
        "snr": snrs,
    }
    return summary, _write_table(path, pa.table(columns))


def _write_table(path: Path, table: pa.Table) -> str:
    """Returns the file's checksum."""
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)
    return checksum(path)
