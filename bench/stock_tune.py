"""The Stock Tune and Expert Tune baselines: Plain under Ray Tune, a process for each trial.

Expert adds bfloat16 and `torch.compile(mode="reduce-overhead")`. `bench.search` runs this as a program.
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch

from amc import cluster
from amc.data.dataset import Dataset
from amc.data.splits import Split
from amc.models import configure
from amc.system.device import gains_from_bfloat16, local_device


def _trial(trial: dict[str, Any], task: dict[str, Any]) -> None:
    from ray import tune

    from bench import plain
    from bench.plain_baselines import PLAIN

    dataset, device = Dataset(Path(task["data"])), local_device()
    config, ids = configure(task["model"], task["configs"][trial["number"]], dataset.length), Split().ids(dataset)
    network: Any = PLAIN[task["model"]](config, dataset.length, len(dataset.classes)).to(device)
    optimizer = torch.optim.Adam(network.parameters(), config.lr)
    bfloat16 = task["expert"] and gains_from_bfloat16(device)
    stepped: Any = torch.compile(network, mode="reduce-overhead") if task["expert"] else network
    train = plain.loader(dataset, ids["train"], config.batch_size, shuffle=True)
    val = plain.loader(dataset, ids["val"], config.batch_size, shuffle=False)
    with (Path(task["folder"]) / f"{trial['number']}.frames").open("w", buffering=1) as log:
        for _ in range(task["epochs"]):
            for frames in plain.train_steps(stepped, optimizer, train, bfloat16):
                print(frames, file=log)
            tune.report({"accuracy": plain.accuracy(network, val, bfloat16)})


def main(task: dict[str, Any]) -> None:
    with cluster.connect():
        from ray import tune

        share = {"gpu": 1 / task["per_gpu"], "cpu": 0} if task["per_gpu"] else {"cpu": 1}
        tune.Tuner(
            tune.with_resources(lambda trial: _trial(trial, task), share),
            param_space={"number": tune.grid_search(list(range(len(task["configs"]))))},
            tune_config=tune.TuneConfig(reuse_actors=True),
            run_config=tune.RunConfig(storage_path=task["folder"], verbose=0),
        ).fit()


if __name__ == "__main__":
    from bench import stock_tune  # so that Ray sends its functions by name

    stock_tune.main(json.loads(Path(sys.argv[1]).read_text()))
