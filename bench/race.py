"""The time to stock Tune's accuracy: `python -m bench.race ctgnet --data DATASET --out FOLDER`.

Stock Tune trains Plain under `OptunaSearch` and ASHA, on the built-in space and from the same starts, for `--minutes`.
It has the whole recipe: augmentation, optimiser, schedule and averaging. Both sides keep the paper's graph layers,
which are all that Plain has. Our search then gets `--share` of that time. Each side's best on validation is tested.
"""

import json
import time
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional as F
from torch.optim.swa_utils import AveragedModel

import amc
from amc import cluster
from amc.data.dataset import Dataset
from amc.data.splits import Split
from amc.models import configure
from amc.models.classifier import Classifier
from amc.system.device import local_device
from amc.training.augmentation import augment
from amc.training.loop import training_pool
from amc.training.optimizers import Optimizer
from amc.training.step import learning_rate
from bench import plain
from bench.plain_baselines import PLAIN
from bench.search import timed
from tune.spaces.parser import read_spaces
from tune.spaces.space import Space

_EPOCHS = 30
_FIXED: dict[str, dict[str, Any]] = {"ctgnet": {"graph_layer": "sage", "pooling": "dmon"}, "fct": {}}


def _network(model: str, config: Any, dataset: Dataset) -> Any:
    return PLAIN[model](config, dataset.length, len(dataset.classes)).to(local_device())


def _trial(params: dict[str, Any], model: str, data: Path, out: Path) -> None:
    from ray import tune

    dataset, best = Dataset(data), 0.0
    params = params | _FIXED[model]
    config, ids = configure(model, params, dataset.length), Split().ids(dataset)
    network, pool = _network(model, config, dataset), training_pool(dataset, ids["train"], config.min_train_snr)
    train = plain.loader(dataset, pool, config.batch_size, shuffle=True)
    val = plain.loader(dataset, ids["val"], config.batch_size, shuffle=False)
    lr, device = torch.zeros((), device=local_device()), local_device()
    holder = Classifier(model, params, dataset.length, dataset.classes)
    holder.network = network
    optimizer = Optimizer(holder, lr, bfloat16=False)
    average = AveragedModel(network, None, lambda a, p, n: a.lerp(p, 1 / (1 + config.averaging * n)), use_buffers=True)
    for epoch in range(_EPOCHS):
        network.train()
        for step, (iq, label) in enumerate(train, epoch * len(train)):
            lr.fill_(learning_rate(config, step, len(train), _EPOCHS))
            optimizer.zero_grad()
            logits = network(augment(iq.to(device), config))
            F.cross_entropy(logits, label.to(device), label_smoothing=config.label_smoothing).backward()
            optimizer.step()
            average.update_parameters(network)
        if (accuracy := plain.accuracy(average, val)) > best:
            best, file = accuracy, out / f"{tune.get_context().get_trial_id()}.pt"
            torch.save((accuracy, params, average.module.state_dict()), file)
        tune.report({"accuracy": accuracy})


def stock(model: str, dataset: Dataset, seconds: float, seed: int, out: Path) -> dict[str, float]:
    ids = Split().ids(dataset)
    space = Space.fit(model, read_spaces(model, None, {})[model], _FIXED[model], dataset, ids["train"])
    began = time.monotonic()
    with cluster.connect():
        from ray import tune
        from ray.tune.schedulers import ASHAScheduler
        from ray.tune.search.optuna import OptunaSearch

        def within(config: dict[str, Any]) -> dict[str, Any]:
            return space.params(space.config(space.start)) | space.params(config)

        starts = [within(space.config(each)) for each in (*space.starts, {})]
        starts = [each for each in starts if each.keys() == space.distributions.keys()]
        share = {"gpu": 1 / 8, "cpu": 0} if torch.cuda.is_available() else {"cpu": 1}
        trial = tune.with_parameters(_trial, model=model, data=dataset.path, out=out)
        results = tune.Tuner(
            tune.with_resources(trial, share),
            tune_config=tune.TuneConfig(
                search_alg=OptunaSearch(space.distributions, "accuracy", "max", starts, seed=seed),
                scheduler=ASHAScheduler(metric="accuracy", mode="max", max_t=_EPOCHS),
                num_samples=-1,
                time_budget_s=seconds - (time.monotonic() - began),
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(storage_path=str(out), verbose=0),
        ).fit()
    val, params, weights = max(map(torch.load, out.glob("*.pt")), key=lambda saved: saved[0])
    network = _network(model, configure(model, params, dataset.length), dataset)
    network.load_state_dict(weights)
    test = plain.accuracy(network, plain.loader(dataset, ids["test"], 256, shuffle=False))
    return {"val_accuracy": val, "test_accuracy": test, "trials_ended": len(results)}


def main(model: str, data: str, out: Path, minutes: float, share: float, seed: int) -> None:
    dataset, theirs, ours = amc.open_dataset(data), out.resolve() / f"stock-{seed}", out / f"ours-{seed}"
    if not (result := theirs / "summary.json").exists():
        theirs.mkdir(parents=True)
        result.write_text(json.dumps(stock(model, dataset, 60 * minutes, seed, theirs)))
    options = ["--data", dataset.path, "--out", ours, "--seed", seed, "--time", f"{share * minutes:g}m"]
    options += [f"--set={name}={value}" for name, value in _FIXED[model].items()]
    timed("tune.search", model, *options, seconds=60 * minutes)
    for name, folder, taken in (("Stock Tune", theirs, minutes), ("Ours", ours, share * minutes)):
        summary = json.loads((folder / "summary.json").read_text())
        scores = f"{summary['val_accuracy']:.1%} on validation, {summary['test_accuracy']:.1%} on test"
        print(f"{name}, {taken:g} minutes, {summary['trials_ended']} trials: {scores}")


if __name__ == "__main__":
    from bench import race  # so that Ray sends its functions by name

    parser = ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=_FIXED)
    parser.add_argument("--data", required=True)
    parser.add_argument("--out", required=True, type=Path)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--share", type=float, default=0.2)
    parser.add_argument("--seed", type=int, default=0)
    race.main(**vars(parser.parse_args()))
