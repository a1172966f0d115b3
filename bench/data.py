"""Datasets at full size: `python -m bench.data FOLDER pickle hdf5 batches synth`.

It writes files in the true layouts into FOLDER, which needs 50 GB for `hdf5`. Their samples are noise.
"""

import contextlib
import os
import shutil
import subprocess
import sys
import time
from argparse import ArgumentParser
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
import psutil
import torch

from amc import cluster
from amc.data.batches import Feed, epoch_order
from amc.data.catalog import RADIOML
from amc.data.dataset import Dataset
from amc.data.splits import Split
from bench.processes import Launched


def write_pickle(path: Path) -> None:
    """As Python 2 wrote RML2016.10b: protocol 0, with the samples in escaped byte strings that it memoises."""
    layout, rng = RADIOML["2016b"], np.random.default_rng(0)
    with path.open("w") as file:
        file.write("(dp0\n")
        for number, (name, snr) in enumerate((name, snr) for name in layout.classes for snr in layout.snrs):
            samples = 0.006 * rng.standard_normal((layout.per_cell, 2, layout.length), np.float32)
            file.write(
                f"(S'{name}'\nI{snr}\ntcnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\n(I0\ntS'b'\ntR(I1\n"
                f"(I{layout.per_cell}\nI2\nI{layout.length}\ntcnumpy\ndtype\n(S'f4'\nI0\nI1\ntR"
                f"(I3\nS'<'\nNNNI-1\nI-1\nI0\ntbI00\nS{repr(samples.tobytes())[1:]}\np{number + 1}\ntbs"
            )
        file.write(".")


def write_hdf5(path: Path) -> None:
    layout, rng = RADIOML["2018"], np.random.default_rng(0)
    cells = [(label, snr) for label in range(len(layout.classes)) for snr in layout.snrs]
    shape = layout.per_cell, layout.length, 2
    with h5py.File(path, "w") as file:
        labels, snrs = np.repeat(cells, layout.per_cell, axis=0).T
        x = file.create_dataset("X", (len(labels), layout.length, 2), np.float32)
        for number in range(len(cells)):
            x[number * layout.per_cell : (number + 1) * layout.per_cell] = rng.random(shape, np.float32) - 0.5
        file["Y"], file["Z"] = np.eye(len(layout.classes), dtype=np.int64)[labels], snrs[:, None]


def command(module: str, *arguments: object) -> tuple[float, float]:
    """Seconds, and the peak in GB of all its processes' memory beyond the page cache."""
    began, peak = time.monotonic(), 0
    with Launched(module, *arguments) as program:
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                assert program.process.wait(0.5) == 0, program.output
                return time.monotonic() - began, peak / 1e9
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(m.rss - m.shared for m in (p.memory_info() for p in program.family())))


def _python(script: str) -> float:
    """The seconds that `script` prints."""
    return float(subprocess.check_output([sys.executable, "-c", script]))


def _forget(path: Path) -> None:
    """Both sides start with nothing cached and nothing waiting to be written."""
    os.sync()
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _prepare(source: Path, out: Path) -> tuple[float, float]:
    shutil.rmtree(out, ignore_errors=True)
    _forget(source)
    seconds, memory = command("amc", "prepare", source, "--out", out)
    began = time.monotonic()
    Split().ids(Dataset(out))
    print(f"Opening and splitting it: {time.monotonic() - began:.2f} s")
    return seconds, memory


def pickle(folder: Path) -> None:
    source = folder / "RML2016.10b.dat"
    if not source.exists():
        write_pickle(source)
    clock = "import time; began = time.monotonic(); {}; print(time.monotonic() - began)"
    _forget(source)
    load = _python(clock.format(f"import pickle; pickle.load(open({str(source)!r}, 'rb'), encoding='latin1')"))
    start = _python(clock.format("from amc import cluster; (ray := cluster.connect()).__enter__()"))
    seconds, memory = _prepare(source, folder / "2016b")
    print(
        f"{source.stat().st_size / 1e9:.1f} GB pickle: prepare {seconds:.1f} s in {memory:.1f} GB; pickle.load "
        f"{load:.1f} s; Ray's start {start:.1f} s. Ratio, less Ray's start: {(seconds - start) / load:.2f}"
    )


def hdf5(folder: Path) -> None:
    source = folder / "GOLD_XYZ_OSC.0001_1024.hdf5"
    if not source.exists():
        write_hdf5(source)
    shutil.rmtree(folder / "2018", ignore_errors=True)
    _forget(source)
    began = time.monotonic()
    subprocess.run(["cp", "--reflink=never", source, folder / "copy"], check=True)
    copy = time.monotonic() - began
    (folder / "copy").unlink()
    seconds, memory = _prepare(source, folder / "2018")
    print(
        f"{source.stat().st_size / 1e9:.1f} GB HDF5: prepare {seconds:.1f} s in {memory:.1f} GB; cp {copy:.1f} s. "
        f"Ratio: {seconds / copy:.2f}"
    )


def synth(folder: Path) -> None:
    shutil.rmtree(folder / "synth", ignore_errors=True)
    print("synth 2016b: {:.1f} s in {:.1f} GB".format(*command("amc", "synth", "2016b", "--out", folder / "synth")))


def batches(folder: Path) -> None:
    """One shuffled epoch in batches of 128, of the set that `pickle` prepared."""
    dataset = Dataset(folder / "2016b")
    began = time.monotonic()
    blocks = Feed(dataset, torch.device("cpu")).blocks(*epoch_order(dataset.ids, len(dataset), 128, 0, 0))
    ours = sum(len(batch.iq) for block in blocks for batch in block) / (time.monotonic() - began)
    with mock.patch.object(cluster, "_OBJECT_STORE_BYTES", 6 * 2**30), cluster.connect():
        import pyarrow as pa
        import ray.data

        ray.data.DataContext.get_current().enable_progress_bars = False
        tables = [pa.ipc.open_file(dataset.path / file).read_all() for file in dataset.manifest["shards"]]
        held, speeds = ray.data.from_arrow(tables).materialize(), []
        for _ in range(2):  # The first epoch also starts Ray's workers.
            began = time.monotonic()
            epoch = held.random_shuffle().iter_torch_batches(batch_size=128)
            speeds.append(sum(len(batch["iq"]) for batch in epoch) / (time.monotonic() - began))
    print(f"Shuffled batches: {ours:,.0f} frames/s; Ray Data {max(speeds):,.0f}. Ratio: {ours / max(speeds):.1f}")


if __name__ == "__main__":
    works = {work.__name__: work for work in (pickle, hdf5, batches, synth)}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("works", nargs="+", choices=works)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in args.works:
        works[name](args.folder)
