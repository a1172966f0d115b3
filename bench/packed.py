"""Packed trials of mixed shapes against Plain in a process each: `python -m bench.packed ctgnet`.

Both sides train the same shapes for equally many frames each, and validate on a third as many. The clock starts
once every trial has had a first epoch, and stops when the last has ended.
"""

import random
import time
from argparse import ArgumentParser
from dataclasses import replace
from multiprocessing import get_context
from typing import Any

import torch
from torch.utils.data import DataLoader

from amc.data.batches import Feed
from amc.data.splits import Split, thin
from amc.data.synth.in_memory import InMemory
from amc.models import configure, network_class
from amc.system.device import describe, local_device, synchronize
from amc.training.report import Report
from amc.training.spec import TrainingSpec
from amc.workers.packing import Packer
from bench import plain
from bench.plain_baselines import PLAIN

_SHAPES: dict[str, dict[str, list[int]]] = {
    "ctgnet": {
        "window": [16, 32],
        "stride": [6, 8, 12, 16],
        "encoder_layers": [1, 2, 3, 4],
        "sage_layers": [1, 2, 3, 4, 5, 6],
        "width": [32, 48, 64, 96, 128],
    },
    "fct": {
        "window": [64, 128],
        "stride": [16, 32, 64],
        "cnn_stacks": [3, 4, 5, 6, 7, 8],
        "cnn_width": [8, 16, 32],
        "encoder_layers": [1, 2, 3, 4],
    },
}
_START_SECONDS = 180


def _plain_trial(spec: TrainingSpec, classes: int, train: DataLoader, val: DataLoader, barrier: Any) -> None:
    torch.set_num_threads(1)
    device, length = local_device(), train.dataset[0][0].shape[1]
    config = configure(spec.model, spec.config, length)
    network = PLAIN[spec.model](config, length, classes).to(device)
    optimizer = torch.optim.Adam(network.parameters(), config.lr)
    for epochs in (1, spec.epochs - 1):
        for _ in range(epochs):
            sum(plain.train_steps(network, optimizer, train))
            plain.accuracy(network, val)
        barrier.wait()


def _plain(specs: list[TrainingSpec], dataset: InMemory, steps: int) -> float:
    context, ids, size = get_context("spawn"), Split().ids(dataset), specs[0].config["batch_size"]
    train = plain.loader(dataset, thin(ids["train"], steps * size), size, shuffle=True)
    val = plain.loader(dataset, thin(ids["val"], len(train) * size // 3), size, shuffle=False)
    barrier = context.Barrier(len(specs) + 1, timeout=_START_SECONDS)
    arguments = len(dataset.classes), train, val, barrier
    processes = [context.Process(target=_plain_trial, args=(spec, *arguments), daemon=True) for spec in specs]
    for process in processes:
        process.start()
    barrier.wait()
    began = time.perf_counter()
    barrier.wait()
    seconds = time.perf_counter() - began
    for process in processes:
        process.join()
    return sum(spec.epochs - 1 for spec in specs) * len(train) * size / seconds


def _ours(specs: list[TrainingSpec], feed: Feed, steps: int) -> tuple[float, set[str]]:
    """Frames per second, and how the steps ran."""
    frames = steps * specs[0].config["batch_size"]
    paper = replace(specs[0], config=configure(specs[0].model, {}, feed.dataset.length).model_dump())
    reports: dict[str, Report] = {}
    packer = Packer(feed, reports.__setitem__, [paper])
    for number, spec in enumerate(specs):
        packer.add(str(number), replace(spec, epoch_frames=frames, val_frames=frames // 3), None)
    while sum(bool(report.history) or report.outcome != "running" for report in reports.values()) < len(specs):
        packer.turn()
    synchronize(feed.device)
    began, ahead = time.perf_counter(), sum(training.frames_done for training in packer.trainings)
    ahead += sum(report.frames for report in reports.values() if report.outcome != "running")
    while packer.keys:
        packer.turn()
    seconds = time.perf_counter() - began
    notes = {note for r in reports.values() for note in (r.step_mode, r.step_fallback, r.error) if note}
    return (sum(report.frames for report in reports.values()) - ahead) / seconds, notes


def main(model: str, trials: int, per_cell: int, steps: int, plain_steps: int, epochs: int) -> None:
    dataset, rng = InMemory(network_class(model).DEMO, per_cell), random.Random(0)
    shapes = [{name: rng.choice(values) for name, values in _SHAPES[model].items()} for _ in range(trials)]
    specs = [
        TrainingSpec(model=model, config=configure(model, s, dataset.length).model_dump(), epochs=epochs)
        for s in shapes
    ]
    theirs, feed = _plain(specs, dataset, plain_steps), Feed(dataset, local_device())
    ours, notes = _ours(specs, feed, steps)
    print(
        f"{describe(feed.device)}: {trials} trials of {model} on {dataset.length} samples; {', '.join(sorted(notes))}"
    )
    print(f"Plain {theirs:,.0f} frames/s, ours {ours:,.0f}. Ratio: {ours / theirs:.2f}")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=_SHAPES)
    parser.add_argument("--trials", type=int, default=12)
    parser.add_argument("--per-cell", type=int, default=100, help="the size of the synthetic dataset")
    parser.add_argument("--steps", type=int, default=100, help="in an epoch of ours")
    parser.add_argument("--plain-steps", type=int, default=24, help="in an epoch of Plain's, which is slower")
    parser.add_argument("--epochs", type=int, default=5)
    main(**vars(parser.parse_args()))
