"""Choosing a model's recipe: `python -m bench.recipes MODEL --data A B --vary rotate=any shift=0.25,flip=false`.

Each variant is the model's defaults with that change. It prints validation accuracy and CPU time, and never reads
test frames.
"""

import itertools
import time
from argparse import ArgumentParser
from typing import Any

import torch

import amc
from amc.data.batches import Feed
from amc.models import parse_settings
from amc.models.classifier import Classifier
from amc.models.fine_tuning import fine_tuning_settings
from amc.system.device import local_device
from amc.training.gpu.lane import Lane
from amc.training.loop import Training
from amc.training.report import best_of
from amc.training.spec import TrainingSpec
from tune.spaces.parser import read_spaces
from tune.spaces.space import Space


def settings(text: str) -> dict[str, Any]:
    return dict(pair.split("=") for pair in text.split(",") if pair)


def main(
    models: list[str],
    data: list[str],
    base: str,
    vary: list[str],
    epochs: int,
    seeds: int,
    start: bool,
    init: str | None,
) -> None:
    torch.set_num_threads(1)
    feeds = [Feed(amc.open_dataset(location), local_device()) for location in data]
    for model, change in itertools.product(models, vary):
        cells = []
        for feed in feeds:
            space = Space.fit(model, read_spaces(model, None, {})[model], {}, feed.dataset, feed.dataset.ids)
            given = parse_settings(model, (space.start if start else {}) | settings(base) | settings(change))
            config = space.config(fine_tuning_settings(Classifier.load(init), model, given, init) if init else given)
            for seed in range(seeds):
                spec = TrainingSpec(model=model, config=config, epochs=epochs, seed=seed, init=init)
                began, training = time.process_time(), Training(spec, feed, Lane(feed.device))
                training.run()
                cells.append(f"{best_of(training.history).val_accuracy:.1%} in {time.process_time() - began:.0f} s")
        print(f"| {model} {base} | {change or 'unchanged'} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--data", nargs="+", required=True)
    parser.add_argument("--base", default="", help="settings that every variant has")
    parser.add_argument("--start", action="store_true", help="from the space's best known configuration")
    parser.add_argument("--init", help="a stored model to fine-tune")
    parser.add_argument("--vary", nargs="+", default=[""])
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--seeds", type=int, default=1)
    main(**vars(parser.parse_args()))
