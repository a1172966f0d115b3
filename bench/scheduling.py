"""What a trial costs the head node: `python -m bench.scheduling`. The trials are as short as they can be."""

import contextlib
import tempfile
import time
from argparse import ArgumentParser
from pathlib import Path

import pandas as pd
import psutil

import amc
from bench.processes import Launched
from bench.search import idle_share

_TINY = {"width": 8, "heads": 1, "sage_layers": 1, "encoder_layers": 1, "window": 32, "stride": 32}


def main(trials: int, epochs: int) -> None:
    dataset = amc.synthesize("2016a", per_cell=1)
    samples = []
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder)
        options = ["--data", dataset.path, "--out", out, "--trials", trials, "--epochs", epochs, "--no-prune"]
        with Launched("tune.search", "ctgnet", *options, *(f"--set={k}={v}" for k, v in _TINY.items())) as search:
            driver = psutil.Process(search.process.pid)
            while search.process.poll() is None:
                with contextlib.suppress(psutil.Error, FileNotFoundError):
                    samples.append(
                        {
                            "trials": len(pd.read_parquet(out / "trials.parquet", columns=["trial"])),
                            "seconds": time.monotonic(),
                            "driver CPU seconds": sum(driver.cpu_times()[:2]),
                            "driver MB": driver.memory_info().rss / 1e6,
                            "all processes MB": sum(p.memory_info().rss for p in search.family()) / 1e6,
                            "checkpoints": len(list((out / "checkpoints").iterdir())),
                        }
                    )
                time.sleep(2)
            assert search.process.returncode == 0, search.output
        table, journal = pd.read_parquet(out / "trials.parquet"), (out / "study.journal").stat().st_size
    log = pd.DataFrame(samples).query(f"0 < trials < {trials}")
    marks = log.iloc[[len(log) * quarter // 4 for quarter in range(4)] + [-1]].set_index("trials")
    for name in ("seconds", "driver CPU seconds"):
        marks[f"{name} per trial"] = marks.pop(name).diff() / marks.index.diff()
    print(marks.round(3).to_string())
    print(f"{table.status.value_counts().to_dict()} in {table.ended.max():.0f} s, of {epochs} epochs each")
    print(f"Median trial {table.seconds.median():.3f} s; slots idle {idle_share(table):.0%} of the time")
    print(f"Journal {journal / trials / 1e3:.1f} kB a trial; at most {log.checkpoints.max()} checkpoints")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--epochs", type=int, default=2)
    main(**vars(parser.parse_args()))
