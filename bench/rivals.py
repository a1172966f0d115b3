"""Models that are tuned with the same compute: `python -m bench.rivals lagnet vgg --data DATASET --out FOLDER`.

Each gets `auto`'s search of its own space for `--time`. After the first seed, only the first model goes on, with the
best of the others on validation. Their test scores are then compared over all seeds.
"""

import tomllib
from argparse import ArgumentParser
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd

from amc.runs.run import Run
from tune.analysis.intervals import Estimate
from tune.commands.search import search


def _space(model: str) -> str:
    """The built-in space, as the one table of a space for `auto`."""
    own, recipe = ((files("tune") / "spaces" / f"{name}.toml").read_text() for name in (model, "recipe"))
    rest = [line for line in recipe.splitlines() if line.partition(" =")[0] not in tomllib.loads(own)]
    return "\n".join([f"[{model}]", own, *rest])


def hits(runs: list[Run]) -> np.ndarray:
    """(runs, test frames), for the frames that all of them were tested on."""
    columns = [(run.predictions.true == run.predictions.predicted).set_axis(run.predictions.id) for run in runs]
    return pd.concat(columns, axis=1).dropna().to_numpy(float).T


def describe(outcomes: np.ndarray) -> str:
    estimate = Estimate.of(outcomes)
    return f"{100 * estimate.mean:.1f} ({100 * estimate.low:.1f} to {100 * estimate.high:.1f})"


def main(models: list[str], data: str, out: Path, time: str, seeds: int) -> None:
    out.mkdir(parents=True, exist_ok=True)

    def tuned(model: str, seed: int) -> Run:
        (out / f"{model}.toml").write_text(_space(model))
        return search("auto", data, out / f"{model}-{seed}", time=time, seed=seed, space=out / f"{model}.toml")

    validation = {model: tuned(model, 0).summary["val_accuracy"] for model in models}
    print("On validation:", *(f"{model} {score:.1%}" for model, score in validation.items()), flush=True)
    kept = [models[0], *sorted(models[1:], key=validation.__getitem__)[-1:]]
    outcomes = np.split(hits([tuned(model, seed) for model in kept for seed in range(seeds)]), len(kept))
    for model, each in zip(kept, outcomes, strict=True):
        print(f"{model} on {each.shape[1]:,} test frames: {describe(each)}")
    if len(kept) > 1:
        print(f"Difference: {describe(outcomes[0] - outcomes[1])}")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--data", required=True)
    parser.add_argument("--out", required=True, type=Path)
    parser.add_argument("--time", default="2m")
    parser.add_argument("--seeds", type=int, default=3)
    main(**vars(parser.parse_args()))
