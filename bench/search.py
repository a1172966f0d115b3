"""A whole search against Stock Tune and Expert Tune: `python -m bench.search ctgnet`.

Each side is a program, timed from its launch until it has trained `--trials` or `--seconds` have passed. The
baselines train the configurations that the search chose, in its order. Nothing is pruned.
"""

import json
import signal
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

import amc
from amc.models import network_class
from amc.storage import Folder
from tune.study.study import Study


def timed(module: str, *arguments: object, seconds: float) -> float:
    """Run a module, interrupting it after `seconds`. Returns how long it had."""
    began = time.monotonic()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen([sys.executable, "-m", module, *map(str, arguments)], stdout=log, stderr=log)
        try:
            if process.wait(seconds):
                log.seek(0)
                raise RuntimeError(log.read()[-3000:])
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGINT)
            process.wait()
            return seconds
    return time.monotonic() - began


def idle_share(trials: pd.DataFrame) -> float:
    """Of the slots' time from when all were first full to the last trial's start, the share with no trial."""
    ended = trials.dropna(subset="ended")
    starts, ends = (ended.ended - ended.seconds).to_numpy(), ended.ended.to_numpy()
    moments = np.linspace(starts.min(), starts.max(), 20_000)[:, None]
    running = ((starts <= moments) & (moments < ends)).sum(1)
    slots = int(np.percentile(running, 90))
    return float(1 - np.minimum(running[(running >= slots).argmax() :], slots).mean() / slots)


def _baseline(task: dict[str, Any], seconds: float) -> float:
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "task.json").write_text(json.dumps(task | {"folder": folder}))
        elapsed = timed("bench.stock_tune", Path(folder) / "task.json", seconds=seconds)
        # Steps taken while it was stopping count too, which favours the baseline.
        return sum(int(n) for log in Path(folder).glob("*.frames") for n in log.read_text().split()) / elapsed


def main(model: str, per_cell: int, trials: int, epochs: int, seconds: float, expert: bool) -> None:
    dataset = amc.synthesize(network_class(model).DEMO, per_cell=per_cell)
    with tempfile.TemporaryDirectory() as out:
        options = ["--data", dataset.path, "--out", out, "--trials", trials, "--epochs", epochs, "--no-prune"]
        elapsed = timed("tune.search", model, *options, seconds=seconds)
        table = pd.read_parquet(f"{out}/trials.parquet")
        configs = [record.spec.config for record in Study(Folder.at(out)).records]
    ours = table.frames.sum() / elapsed
    print(f"{model}, {len(dataset):,} frames of {dataset.length}, {len(table)} trials of {epochs} epochs")
    print(f"Ours: {ours:,.0f} frames/s over {elapsed:.0f} s")
    waiting = table.waiting_seconds.sum() / table.seconds.sum()
    print(f"Waiting: {waiting:.1%} for data and checkpoints, {idle_share(table):.1%} for scheduling")

    task = {"model": model, "data": str(dataset.path), "configs": configs, "epochs": epochs}
    fractions = (4, 8, 12) if torch.cuda.is_available() else (0,)
    for name in ("Stock", "Expert") if expert else ("Stock",):
        best = max(_baseline(task | {"expert": name == "Expert", "per_gpu": n}, seconds) for n in fractions)
        print(f"{name} Tune: {best:,.0f} frames/s. Ratio: {ours / best if best else np.inf:.2f}")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=("ctgnet", "fct"))
    parser.add_argument("--per-cell", type=int, default=20, help="the size of the synthetic dataset")
    parser.add_argument("--trials", type=int, default=12)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--expert", action="store_true", help="also run Expert Tune")
    main(**vars(parser.parse_args()))
