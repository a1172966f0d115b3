"""Kill a search at random moments, then check its table: `python -m bench.faults`.

The table is right if no finished row ever changed, every trial is there once, and each trial's curve is
exactly that of its configuration trained in one go.
"""

import contextlib
import os
import random
import signal
import tempfile
import time
from argparse import ArgumentParser
from collections import Counter
from pathlib import Path

import pandas as pd
import psutil
import torch

import amc
from amc.data.batches import Feed
from amc.data.dataset import Dataset
from amc.storage import Folder
from amc.training.gpu.lane import Lane
from amc.training.loop import Training
from amc.training.spec import TrainingSpec
from bench.processes import Launched
from tune.study.proposer import config_key
from tune.study.study import Study

FAULTS = ("driver", "tree", "worker", "trial", "SIGTERM", "SIGINT")
_EPOCHS = 4
_SMALL = ("--set=width=8", "--set=sage_layers=1", "--set=encoder_layers=1", "--set=batch_size=32")


def finished_rows(out: Path) -> pd.DataFrame:
    if not (out / "trials.parquet").exists():
        return pd.DataFrame()
    trials = (
        pd.read_parquet(out / "trials.parquet").set_index("trial").astype({"parameters": float, "packed_trials": float})
    )
    return trials[trials.status.isin(["complete", "pruned", "failed"])].drop(columns="on_front")


def check_curves(out: Path, dataset: Dataset, epochs: int) -> int:
    """Retrain each trial without interruption, and compare. Returns the number of epochs compared."""
    torch.set_num_threads(1)
    feed, history = Feed(dataset, torch.device("cpu")), pd.read_parquet(out / "history.parquet")
    for record in Study(Folder.at(out)).records:
        rows = history[history.trial == record.trial]
        training = Training(
            TrainingSpec(model="ctgnet", config=record.spec.config, epochs=epochs), feed, Lane(feed.device)
        )
        while len(training.history) < len(rows):
            training.advance()
        expected = [(e.epoch, e.train_loss, e.val_accuracy) for e in training.history]
        assert list(zip(rows.epoch, rows.train_loss, rows.val_accuracy, strict=True)) == expected, record.trial
    return len(history)


def _strike(search: Launched, fault: str, rng: random.Random) -> bool:
    """Returns whether there was something to hit."""
    if fault in ("worker", "trial"):
        victims = search.family("ray::Worker" if fault == "worker" else "ray::Trial")
        with contextlib.suppress(IndexError, psutil.Error):
            rng.choice(victims).kill()
            return True
        return False
    search.family()
    if fault == "tree":
        search.kill_all()
    else:
        search.process.send_signal(signal.SIGKILL if fault == "driver" else getattr(signal, fault))
        search.process.wait(30)
    deadline = time.monotonic() + 20
    while search.left_running(killed=search.process.returncode != 130):
        assert time.monotonic() < deadline, f"processes were left after {fault}: {search.family()}"
        time.sleep(0.1)
    return True


def main(kills: int, seed: int) -> None:
    rng, dataset = random.Random(seed), amc.synthesize("2016a", per_cell=10)
    env = dict(os.environ, AMC_CHECKPOINT_SECONDS="0.2")
    struck: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        out, kept = Path(folder), pd.DataFrame()

        def launch(trials: int) -> Launched:
            options = ("--data", dataset.path, "--out", out, "--trials", trials, "--epochs", _EPOCHS, *_SMALL)
            return Launched("tune.search", "ctgnet", *options, "--device=cpu", env=env)

        def check_nothing_changed() -> pd.DataFrame:
            now = finished_rows(out)
            if len(kept):
                pd.testing.assert_frame_equal(now.loc[kept.index], kept)
            return now

        while struck.total() < kills:
            with launch(100_000) as search:
                # Most faults fall while trials train, the others during the start.
                if rng.random() < 0.8:
                    before = len(kept)
                    while len(finished_rows(out)) == before and search.process.poll() is None:
                        time.sleep(0.1)
                else:
                    time.sleep(rng.uniform(0, 8))
                while struck.total() < kills and search.process.poll() is None:
                    time.sleep(rng.uniform(0, 3))
                    fault = rng.choice(FAULTS)
                    if search.process.poll() is None and _strike(search, fault, rng):
                        struck[fault] += 1
                        kept = check_nothing_changed()
                        print(f"{struck.total()}: {fault}, {len(kept)} trials finished", flush=True)
                assert search.process.returncode in (None, 130, -2, -9, -15), (search.process.returncode, search.output)

        trials = len(Study(Folder.at(out)).records) + 2
        with launch(trials) as search:
            assert search.process.wait() == 0, search.output
        final = check_nothing_changed()
        assert list(final.index) == list(range(trials)), final
        assert len({config_key(record.spec.config) for record in Study(Folder.at(out)).records}) == trials
        epochs = check_curves(out, dataset, _EPOCHS)
        assert amc.evaluate(out, dataset)["accuracy"] == amc.Run.open(out).summary["test_accuracy"]
        print(f"Right after {dict(struck)}: {final.status.value_counts().to_dict()}, {epochs} epochs identical")
        assert "failed" not in set(final.status), final.error.dropna()


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
