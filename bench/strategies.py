"""Comparing ways to search: `python -m bench.strategies MODEL --data DATASET --out FOLDER`.

It trains random configurations to their end and keeps their curves in FOLDER. It then shows how well early rank
predicts final rank, and replays the curves in many orders under each pruner. With `--real`, a real search follows.
Compute is the seconds that trials train, as a share of the whole random search's.
"""

import itertools
import json
import math
import random
from argparse import ArgumentParser
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from scipy.stats import spearmanr

import amc
from amc.data.batches import Feed
from amc.data.splits import Split
from amc.runs.tables import TrialRecord
from amc.system.device import local_device
from amc.training.gpu.lane import Lane
from amc.training.loop import Training
from amc.training.report import Evaluation, best_of
from amc.training.spec import TrainingSpec
from tune.commands.search import search
from tune.spaces.cost import Constraints
from tune.spaces.parser import read_spaces
from tune.spaces.space import Space
from tune.strategies.pruning import Pruner
from tune.study.proposer import Proposer

Curve = list[Evaluation]
Prunes = Callable[[TrialRecord, list[TrialRecord]], bool]
_ORDERS = 100


def record(model: str, data: str, file: Path, trials: int, epochs: int, split: str, most: int | None) -> list[Curve]:
    """Those that `file` lacks are trained."""
    torch.set_num_threads(1)
    feed, parts = Feed(amc.open_dataset(data), local_device()), Split.parse(split)
    space = Space.fit(model, read_spaces(model, None, {})[model], {}, feed.dataset, feed.split(parts)["train"])
    space = replace(space, start={}, constraints=Constraints(max_parameters=most))
    file.touch()
    with file.open("a", buffering=1) as log:
        for number in range(len(file.read_text().splitlines()), trials):
            spec = TrainingSpec(
                model=model, config=next(Proposer(space, number + 1).candidates()), epochs=epochs, split=parts
            )
            training = Training(spec, feed, Lane(feed.device))
            training.run()
            print(json.dumps({"config": spec.config, "curve": list(map(asdict, training.history))}), file=log)
    return [[Evaluation(**e) for e in json.loads(line)["curve"]] for line in file.read_text().splitlines()]


def default_asha() -> Prunes:
    from ray.tune.schedulers import ASHAScheduler

    (bracket,) = ASHAScheduler()._brackets

    def prunes(record: TrialRecord, _: Any) -> bool:
        last = record.history[-1]
        return bool(bracket.on_result(SimpleNamespace(trial_id=record.trial), last.epoch, last.val_accuracy) == "STOP")

    return prunes


def replay(curves: list[Curve], prunes: Prunes) -> list[tuple[float, float]]:
    """One trial at a time. For each, the seconds spent so far and its score; 0 if it was pruned."""
    records: list[TrialRecord] = []
    for number, curve in enumerate(curves):
        records.append(latest := TrialRecord(trial=number, spec=TrainingSpec(model="", config={}, epochs=len(curve))))
        for evaluation in curve:
            latest.history.append(evaluation)
            if evaluation.epoch < len(curve) and prunes(latest, records):
                break
    spent = itertools.accumulate(r.history[-1].seconds for r in records)
    return [(s, r.val_accuracy * (len(r.history) == r.spec.epochs)) for s, r in zip(spent, records, strict=True)]


def _reached(progress: list[tuple[float, float]], target: float) -> float:
    return next((seconds for seconds, score in progress if score >= target), math.inf)


def _compare(curves: list[Curve], target: float, total: float) -> None:
    pruners: dict[str, Callable[[], Prunes]] = {"none": lambda: lambda *_: False, "default ASHA": default_asha}
    for rungs, kept in itertools.product(((1 / 8, 1 / 2), (1 / 8, 1 / 4, 1 / 2), (1 / 4, 1 / 2), (1 / 2,)), (2, 3, 4)):
        pruner = Pruner(rungs, 1 / kept)
        pruners[f"rungs {rungs}, keeps 1/{kept}{' (ours)' * (pruner == Pruner())}"] = lambda p=pruner: p.prunes  # type: ignore[misc]
    print("| Pruner | Whole search | Finds the best | Median compute to it | Mean shortfall at a quarter, points |")
    for name, make in pruners.items():
        runs = [replay(random.Random(order).sample(curves, len(curves)), make()) for order in range(_ORDERS)]
        needed = np.array([_reached(run, target) for run in runs]) / total
        early = np.mean([max(score for spent, score in run if spent <= total / 4) for run in runs])
        print(
            f"| {name} | {np.mean([run[-1][0] for run in runs]) / total:.0%} | {np.isfinite(needed).mean():.0%} "
            f"| {np.median(needed):.0%} | {100 * (target - early):.2f} |"
        )


def main(
    model: str, data: str, out: Path, trials: int, epochs: int, split: str, max_parameters: int | None, real: int
) -> None:
    out.mkdir(parents=True, exist_ok=True)
    curves = record(model, data, out / "curves.jsonl", trials, epochs, split, max_parameters)
    final, total = [best_of(curve).val_accuracy for curve in curves], sum(curve[-1].seconds for curve in curves)
    print(f"{len(curves)} random trials take {total:,.0f} s. The best scores {max(final):.2%} on validation.")
    ranks = [spearmanr([best_of(c[:n]).val_accuracy for c in curves], final)[0] for n in range(1, epochs)]
    print("Rank correlation with the end, by epoch:", *(f"{rank:.2f}" for rank in ranks))
    _compare(curves, max(final), total)
    if real:
        run = search(model, data, out / "real", trials=real, epochs=epochs, split=split, max_parameters=max_parameters)
        ended = run.trials[run.trials.eligible].sort_values("ended")
        progress = list(zip(ended.seconds.cumsum(), ended.val_accuracy * (ended.status == "complete"), strict=True))
        needed = _reached(progress, max(final)) / total
        print(
            f"A real search {f'reaches that score with {needed:.1%}' if needed < math.inf else 'falls short'}. "
            f"With {progress[-1][0] / total:.1%} it scores {run.summary['val_accuracy']:.2%}. "
            f"Trials outside the constraints take {run.trials.seconds[~run.trials.eligible].sum() / total:.1%} more."
        )


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--data", required=True)
    parser.add_argument("--out", required=True, type=Path)
    parser.add_argument("--trials", type=int, default=64)
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--split", default="20/10/70", help="a small one keeps the random search affordable")
    parser.add_argument("--max-parameters", type=int)
    parser.add_argument("--real", type=int, default=0, metavar="TRIALS")
    main(**vars(parser.parse_args()))
