"""Speed must not change the answer: `python -m bench.curves`.

For three seeds, with augmentation on and off, a trial is trained among others on the tuned path, and alone,
eagerly in float32. The gap between the mean validation curves is set against the spread between seeds.
"""

from argparse import ArgumentParser
from dataclasses import replace
from typing import Any

import numpy as np

from amc.data.batches import Feed
from amc.data.synth.in_memory import InMemory
from amc.models import configure
from amc.system.device import describe, local_device
from amc.training.gpu.lane import Lane
from amc.training.loop import Training
from amc.training.report import Report
from amc.training.spec import TrainingSpec
from amc.workers.packing import Packer

_SMALL = {"width": 32, "sage_layers": 2, "encoder_layers": 2, "dropout": 0.1, "lr": 5e-3}
_NEIGHBOURS: list[dict[str, Any]] = [{"window": 32, "stride": 16}, {"width": 16, "batch_size": 64}]


def main(per_cell: int = 20, epochs: int = 3, paper: bool = False) -> None:
    feed = Feed(InMemory("2016a", per_cell), local_device())

    def spec(seed: int, **settings: Any) -> TrainingSpec:
        config = configure("ctgnet", ({} if paper else _SMALL) | settings, 128).model_dump()
        return TrainingSpec(model="ctgnet", config=config, seed=seed, epochs=epochs)

    specs = {f"{augment} {seed}": spec(seed, augment=augment) for augment in (True, False) for seed in range(3)}
    reports: dict[str, Report] = {}
    packer = Packer(feed, reports.__setitem__, [spec(0)])
    for key, each in (specs | {str(other): spec(9, **other) for other in _NEIGHBOURS}).items():
        packer.add(key, each, None)
    while packer.keys:
        packer.turn()

    modes = ", ".join(sorted({str(report.step_fallback or report.step_mode) for report in reports.values()}))
    print(f"{describe(feed.device)}, {modes}: validation accuracy in points, over {epochs} epochs")
    for augment in (True, False):
        keys, alone = [f"{augment} {seed}" for seed in range(3)], []
        for key in keys:
            training = Training(replace(specs[key], mode="eager", bfloat16=False), feed, Lane(feed.device))
            training.run()
            alone.append([100 * e.val_accuracy for e in training.history])
        packed = [[100 * e.val_accuracy for e in reports[key].history] for key in keys]
        gap = abs(np.mean(packed, 0) - np.mean(alone, 0)).max()
        print(
            f"augment={augment}: packed ends at {np.mean(packed, 0)[-1]:.2f}, alone at {np.mean(alone, 0)[-1]:.2f}; "
            f"largest gap {gap:.2f}, largest deviation between seeds {np.std(alone, 0, ddof=1).max():.2f}"
        )


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--per-cell", type=int, default=20)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--paper", action="store_true", help="the paper's shape in place of a small one")
    main(**vars(parser.parse_args()))
