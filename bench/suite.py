"""What searches reach on five tasks: `python -m bench.suite FOLDER --gnuradio FILE --torchsig FILE`.

Each cell is a program that is run as a user runs it. FOLDER keeps the finished ones, so the benchmark can be stopped
and continued. `--baseline` names the checkout of another commit, which runs the same commands in turn with this one.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import amc
from amc.data.splits import Split, thin
from bench import radar

WORKS = {
    "train": ["amc", "train", "lagnet"],
    "1m": ["tune.search", "auto", "--time", "1m"],
    "2m": ["tune.search", "auto", "--time", "2m"],
    "10m": ["tune.search", "auto", "--time", "10m"],
    "10m-scratch": ["tune.search", "auto", "--time", "10m", "--init", "none"],
}
TASKS = ("gnuradio", "tenth", "torchsig", "2018", "radar")
_PER_CELL_2018 = 30


def _tenth(source: str, out: Path) -> None:
    """A tenth of the training frames, with the same validation and test frames."""
    dataset = amc.open_dataset(source)
    parts = Split().ids(dataset)
    parts["train"] = thin(parts["train"], len(parts["train"]) // 10)
    ids, sides = np.concatenate(list(parts.values())), np.repeat(list(parts), [len(each) for each in parts.values()])
    np.savez(
        out,
        X=dataset.frames(ids),
        mod=np.take(dataset.classes, dataset.labels[ids]),
        snr=dataset.snrs[ids],
        split=sides,
    )


def _synthetic(out: Path) -> None:
    dataset = amc.synthesize("2018", per_cell=_PER_CELL_2018)
    ids = dataset.ids
    np.savez(out, X=dataset.frames(ids), mod=np.take(dataset.classes, dataset.labels[ids]), snr=dataset.snrs[ids])


def source_of(task: str, folder: Path, gnuradio: str, torchsig: str) -> str:
    """A file that every commit reads."""
    makers: dict[str, Callable[[Path], None]] = {
        "tenth": lambda out: _tenth(gnuradio, out),
        "2018": _synthetic,
        "radar": radar.write,
    }
    if task not in makers:
        return str(Path(gnuradio if task == "gnuradio" else torchsig).resolve())
    if not (file := folder / f"{task}.npz").exists():
        makers[task](partial := folder / "partial.npz")
        partial.rename(file)
    return str(file)


def measure(code: Path, work: str, source: str, seed: int, out: Path) -> dict[str, float]:
    """The data is prepared beforehand, so that the time is the search's."""
    if not (result := out / "result.json").exists():
        shutil.rmtree(out, ignore_errors=True)
        env = os.environ | {"PYTHONPATH": str(code), "AMC_CACHE": str(out.parent / "cache")}

        def run(*words: object) -> None:
            command = [sys.executable, "-m", *map(str, words)]
            if (done := subprocess.run(command, cwd=code, env=env, capture_output=True, text=True)).returncode:
                raise RuntimeError(done.stderr[-3000:])

        run("amc", "info", source)
        began = time.monotonic()
        run(*WORKS[work], "--data", source, "--seed", seed, "--out", out)
        seconds, trials = time.monotonic() - began, pd.read_parquet(out / "trials.parquet")
        summary, ended = json.loads((out / "summary.json").read_text()), trials.dropna(subset="ended")
        span = ended.ended.max() - (ended.ended - ended.seconds).min() if len(ended) else trials.seconds.sum()
        scores = {name: 100 * summary[f"{name}_accuracy"] for name in ("val", "test")}
        result.write_text(json.dumps(scores | {"seconds": seconds, "untrained": seconds - span}))
    return dict(json.loads(result.read_text()))


def main(
    folder: Path, gnuradio: str, torchsig: str, tasks: list[str], works: list[str], seeds: int, baseline: Path | None
) -> None:
    (folder := folder.resolve()).mkdir(parents=True, exist_ok=True)
    codes, rows = {"ours": Path(__file__).parents[1], **({"baseline": baseline.resolve()} if baseline else {})}, []
    for seed in range(seeds):
        for task in tasks:
            source = source_of(task, folder, gnuradio, torchsig)
            for work, (side, code) in ((work, pair) for work in works for pair in codes.items()):
                cell = {"task": task, "work": work, "code": side, "seed": seed}
                rows.append(cell | measure(code, work, source, seed, folder / side / f"{task}-{work}-{seed}"))
                print(*(f"{v:.1f}" if isinstance(v, float) else v for v in rows[-1].values()), flush=True)
    table = pd.DataFrame(rows).groupby(["task", "work", "code"], sort=False)
    print(table[["val", "test", "seconds", "untrained"]].mean().assign(spread=table.test.std()).round(1).to_string())


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--gnuradio", required=True, help="a file in RML2016.10a's layout")
    parser.add_argument("--torchsig", required=True, help="an .npz of frames from TorchSig")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--works", nargs="+", choices=WORKS, default=["train", "1m", "10m"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--baseline", type=Path)
    main(**vars(parser.parse_args()))
