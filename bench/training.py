"""One training against Plain: `python -m bench.training`. Steps of the two alternate in spells."""

import itertools
import statistics
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import torch

from amc.data.batches import Feed
from amc.data.splits import Split
from amc.data.synth.in_memory import InMemory
from amc.models import MODELS, configure
from amc.system.device import describe, frames_per_second, gains_from_bfloat16, is_gpu, local_device
from amc.training.gpu.lane import Lane
from amc.training.loop import Training
from amc.training.spec import TrainingSpec
from amc.workers.readiness import compile_layers, fitness
from bench import plain
from bench.plain_baselines import PLAIN

CASES: list[tuple[str, str, dict[str, Any]]] = [
    ("ctgnet", "2016a", {}),
    ("ctgnet", "2016a", {"window": 32, "stride": 16, "batch_size": 64}),
    ("ctgnet", "2016a", {"width": 32, "sage_layers": 2, "encoder_layers": 1, "batch_size": 1024}),
    ("ctgnet", "2018", {"window": 128, "stride": 64}),
    ("ctgnet", "2018", {"window": 8, "stride": 4, "width": 32, "sage_layers": 2, "batch_size": 64}),
    ("fct", "2018", {}),
    ("fct", "2016a", {"batch_size": 1024}),
]
_PER_CELL = {"2016a": 100, "2018": 24}
_BATCHES = {"2016a": 64, "2018": 16}


def _plain(spec: TrainingSpec, feed: Feed) -> Iterator[int]:
    dataset = feed.dataset
    config = configure(spec.model, spec.config, dataset.length)
    network = PLAIN.get(spec.model, MODELS[spec.model])(config, dataset.length, len(dataset.classes)).to(feed.device)
    optimizer = torch.optim.Adam(network.parameters(), config.lr)
    batches = plain.loader(dataset, Split().ids(dataset)["train"], config.batch_size, shuffle=True)
    while True:
        yield from plain.train_steps(network, optimizer, batches)


def main(seconds: float = 0.4, models: list[str] | None = None, papers: bool = False) -> None:
    device = local_device()
    print(f"{describe(device)}, {torch.get_num_threads()} threads, bfloat16: {gains_from_bfloat16(device)}\n")
    print("| Model | Samples | Settings | Plain, frames/s | Ours | Ratio | Steps |\n" + "| --- " * 7 + "|")
    each = [(model, shape, {"batch_size": size}) for model in models or MODELS for shape, size in _BATCHES.items()]
    cases = [case for case in CASES if not (papers and case[2])]
    for model, shape, settings in cases if models is None else each:
        feed = Feed(InMemory(shape, _PER_CELL[shape]), device)
        length = feed.dataset.length
        config = configure(model, settings, length).model_dump()
        spec = TrainingSpec(model=model, config=config, epochs=1, epoch_frames=2**23)
        compile_layers([spec], feed)
        with closing(Training(fitness(device, spec).applied(spec), feed, Lane(device))) as training:
            sides = itertools.accumulate(_plain(spec, feed)), training.progress()
            for side in sides:
                next(frames for frames in side if frames >= (8 if is_gpu(device) else 1) * config["batch_size"])
            spells = [[frames_per_second(side, device, seconds) for side in sides] for _ in range(3)]
        theirs, ours = (statistics.median(speeds) for speeds in zip(*spells, strict=True))
        named = " ".join(f"{name}={value}" for name, value in settings.items()) or "paper"
        ran = training.path.fallback or training.path.mode
        print(f"| {model} | {length} | {named} | {theirs:,.0f} | {ours:,.0f} | {ours / theirs:.2f} | {ran} |")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.4, help="of each spell")
    parser.add_argument("--papers", action="store_true", help="only the papers' CTGNet and FCT")
    parser.add_argument("--models", nargs="*", help="time these, or with no name all, at their default size")
    main(**vars(parser.parse_args()))
