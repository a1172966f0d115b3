"""How reading grows with a source: `python -m bench.formats FOLDER [KIND ...] [--frames N]`.

Each kind is written with N frames of 128 samples and with ten times as many, and read by one process, without Ray.
"""

import json
import multiprocessing
import pickle
import tempfile
import threading
import time
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import scipy.io
import soundfile

from amc.data.formats import read_source
from amc.data.options import Reading

Arrays = dict[str, Any]
CLASSES, LENGTH, CAPTURE_FRAMES = np.array(["BPSK", "FM", "GFSK", "QPSK"]), 128, 100


def _hdf5(folder: Path, arrays: Arrays) -> None:
    with h5py.File(folder / "set.h5", "w") as file:
        file.update(arrays)


def _torch(folder: Path, arrays: Arrays) -> None:
    import torch

    torch.save({name: torch.from_numpy(values) for name, values in arrays.items()}, folder / "set.pt")


def _records(folder: Path, arrays: Arrays) -> None:
    rows = zip(arrays["X"], arrays["y"].tolist(), arrays["snr"].tolist(), strict=True)
    (folder / "set.pkl").write_bytes(pickle.dumps(list(rows)))


def _parquet(folder: Path, arrays: Arrays) -> None:
    table = pa.table(arrays | {"X": pa.FixedShapeTensorArray.from_numpy_ndarray(arrays["X"])})
    pyarrow.parquet.write_table(table, folder / "set.parquet")


def _csv(folder: Path, arrays: Arrays) -> None:
    samples = {f"s{n}": column for n, column in enumerate(arrays["X"].reshape(-1, 2 * LENGTH).T)}
    pyarrow.csv.write_csv(pa.table(samples | {"y": arrays["y"], "snr": arrays["snr"]}), folder / "set.csv")


def _files(save: Callable[[Path, np.ndarray], object]) -> Callable[[Path, Arrays], None]:
    def write(folder: Path, arrays: Arrays) -> None:
        for number, frames in enumerate(np.array_split(arrays["X"], len(arrays["X"]) // CAPTURE_FRAMES)):
            (own := folder / CLASSES[number % len(CLASSES)]).mkdir(exist_ok=True)
            save(own / str(number), frames)

    return write


def _sigmf(folder: Path, arrays: Arrays) -> None:
    arrays["X"].tofile(folder / "set.sigmf-data")
    notes = [
        {"core:sample_start": LENGTH * number, "core:sample_count": LENGTH, "core:label": name}
        for number, name in enumerate(CLASSES[arrays["y"]].tolist())
    ]
    (folder / "set.sigmf-meta").write_text(json.dumps({"global": {"core:datatype": "cf32_le"}, "annotations": notes}))


KINDS: dict[str, Callable[[Path, Arrays], object]] = {
    "hdf5": _hdf5,
    "npz": lambda folder, arrays: np.savez(folder / "set.npz", **arrays),
    "matlab": lambda folder, arrays: scipy.io.savemat(folder / "set.mat", arrays),
    "pickle": lambda folder, arrays: (folder / "set.pkl").write_bytes(pickle.dumps(arrays)),
    "records": _records,
    "torch": _torch,
    "parquet": _parquet,
    "csv": _csv,
    "npy": _files(np.save),
    "raw": _files(lambda path, frames: frames.tofile(f"{path}.cf32")),
    "wav": _files(lambda path, frames: soundfile.write(f"{path}.wav", frames.reshape(-1, 2), 48_000)),
    "sigmf": _sigmf,
}


def _read(folder: Path, scratch: Path) -> tuple[float, float]:
    """Processor seconds, and the most MB that it adds beyond the page cache."""
    own, done = psutil.Process(), threading.Event()

    def held() -> int:
        return int((memory := own.memory_info()).rss - memory.shared)

    def watch() -> None:
        while not done.wait(0.002):
            seen.append(held())

    seen, began = [held()], time.thread_time()
    threading.Thread(target=watch, daemon=True).start()
    for _, load in read_source(folder, scratch, Reading(layout="planar")).parts:
        np.array(load(), np.float32, order="C")
    done.set()
    return time.thread_time() - began, (max(seen) - seen[0]) / 1e6


def measure(folder: Path, kind: str, frames: int) -> tuple[float, float]:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory(dir=folder) as source, tempfile.TemporaryDirectory(dir=folder) as scratch:
        labels = {"y": rng.integers(len(CLASSES), size=frames), "snr": 2 * rng.integers(-10, 10, frames)}
        KINDS[kind](Path(source), {"X": rng.random((frames, 2, LENGTH), np.float32)} | labels)
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            return pool.apply(_read, (Path(source), Path(scratch)))


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=", ".join(KINDS))
    parser.add_argument("--frames", type=int, default=22_000)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in args.kinds or KINDS:
        (seconds, memory), (more_seconds, more_memory) = (measure(args.folder, name, n * args.frames) for n in (1, 10))
        print(
            f"{name:8} {seconds:6.2f} s, {memory:5.0f} MB; tenfold {more_seconds:6.2f} s, {more_memory:5.0f} MB. "
            f"Ratios: {more_seconds / seconds:.1f}, {more_memory / memory:.1f}",
            flush=True,
        )
