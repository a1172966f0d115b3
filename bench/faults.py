"""Strike one search with random faults, then check its results: `python -m bench.faults`.

They are right if no finished row ever changed, every trial is there once, and each trial's curve, and the
winner's weights, are exactly those of its configuration trained in one go.
"""

import os
import random
import signal
import tempfile
import time
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import torch

import amc
from amc.data.batches import Feed
from amc.data.dataset import Dataset
from amc.models.classifier import stored_weights
from amc.runs.lock import CHECKPOINTS
from amc.storage import Folder
from amc.training.gpu.lane import Lane
from amc.training.loop import Training
from amc.training.spec import TrainingSpec
from bench.processes import Launched
from tune.study.records import config_key
from tune.study.study import Study

ENDINGS = (
    *("SIGKILL driver", "SIGKILL all", "SIGINT group"),
    *("SIGTERM driver", "SIGTERM group", "SIGTERM all", "SIGHUP group"),
)
"""After these the search is started again, which takes most of the processor time."""
BLOWS = "SIGKILL worker", "SIGKILL trial", "SIGSTOP worker", "SIGSTOP trial", "SIGSTOP service", "SIGSTOP group"
"""The search must get over these by itself. A stopped group is continued, as `fg` continues it after Ctrl-Z."""
DAMAGES = "cut checkpoint", "zeroed checkpoint", "deleted checkpoint"
"""These are done between two starts, since a running trial would soon write its file anew."""
DECK = ENDINGS + 2 * (BLOWS + DAMAGES)
"""Each run of this many faults has these, in a random order."""

_EPOCHS = 4
_SMALL = ("--set=width=8", "--set=sage_layers=1", "--set=encoder_layers=1", "--set=batch_size=32")
_ENDING_SECONDS, _RECOVERY_SECONDS = 30, 240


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
    feed, run = Feed(dataset, torch.device("cpu")), amc.Run.open(out)
    for record in Study(run.folder).records:
        rows = run.history[run.history.trial == record.trial]
        training = Training(
            TrainingSpec(model="ctgnet", config=record.spec.config, epochs=epochs), feed, Lane(feed.device)
        )
        while len(training.history) < len(rows):
            training.advance()
        expected = [(e.epoch, e.train_loss, e.val_accuracy) for e in training.history]
        assert list(zip(rows.epoch, rows.train_loss, rows.val_accuracy, strict=True)) == expected, record.trial
        if record.trial == run.leader:
            torch.testing.assert_close(stored_weights(run.folder / "best"), training.best_weights, rtol=0, atol=0)
    return len(run.history)


class Ordeal:
    """One search, over all its starts."""

    def __init__(self, out: Path, dataset: Dataset, faults: int, seed: int) -> None:
        self._out, self._dataset, self._rng = out, dataset, random.Random(seed)
        self._left = [each for _ in range(0, faults, len(DECK)) for each in self._rng.sample(DECK, len(DECK))][:faults]
        self._damages: list[str] = []
        self._unnamed: set[Path] = set()
        """Damaged files that the search will need, and has yet to name."""
        self._kept, self._start_seconds = pd.DataFrame(), 10.0
        self.struck: Counter[str] = Counter()
        self.endings: list[float] = []
        """The seconds from each signal that can be caught to the exit."""
        self.starts = 0

    def run(self) -> pd.DataFrame:
        """Returns the final table."""
        while self._left:
            with self._launch(100_000) as search:
                self._harass(search)
                self._note_named(search)
            self._damage_checkpoints()
        assert not self._damages, "there was no checkpoint to damage"
        study = Study(Folder.at(self._out))
        for leader in study.leaders[:1]:  # It will most likely win, and must then be trained again.
            (self._out / CHECKPOINTS / leader.checkpoint).unlink(missing_ok=True)
        with self._launch(trials := max(2, len(study.records))) as search:
            assert search.process.wait(_RECOVERY_SECONDS) == 0, search.output
            self._note_named(search)
        assert not self._unnamed, f"their damage was never named: {self._unnamed}"
        assert list(self._look().index) == list(range(trials)), self._kept
        return self._kept

    def _launch(self, trials: int) -> Launched:
        self.starts += 1
        options = "--data", self._dataset.path, "--out", self._out, "--trials", trials, "--epochs", _EPOCHS, *_SMALL
        env = dict(os.environ, AMC_CHECKPOINT_SECONDS="0.2")
        env.pop("PYTHONDONTWRITEBYTECODE", None)  # Each of Ray's processes would compile the package again.
        return Launched("tune.search", "ctgnet", *options, "--device=cpu", env=env)

    def _harass(self, search: Launched) -> None:
        """Until a fault ends it. A fifth of the starts are struck before their first result."""
        if early := self.starts > 1 and self._rng.random() < 0.2:
            time.sleep(self._rng.uniform(0, self._start_seconds))
        else:
            self._start_seconds = self._await_trial(search)
        hurried = False
        while self._left:
            time.sleep(self._rng.uniform(0, 0.5))
            assert search.process.poll() is None, search.output
            if not (fault := next((each for each in self._left if self._strike(search, each)), None)):
                continue
            self._left.remove(fault)
            if fault in DAMAGES:
                continue
            self._count(fault)
            if fault in ENDINGS:
                self._check_ending(search, fault, early)
                return
            # Some faults come while the search is still getting over the last. Three deaths would fail a trial.
            if not (hurried := not hurried and self._rng.random() < 0.4):
                self._await(search, lambda: not search.stopped(), "a process stayed stopped")
                self._await_trial(search)
                early = False

    def _strike(self, search: Launched, fault: str) -> bool:
        """Returns whether there was something to hit."""
        if fault in DAMAGES:
            self._damages.append(fault)
            return True
        name, target = fault.split()
        number, family = signal.Signals[name], search.family()
        if target == "group":
            os.killpg(search.process.pid, number)
            if number == signal.SIGSTOP:
                time.sleep(self._rng.uniform(1, 5))
                os.killpg(search.process.pid, signal.SIGCONT)
        elif target == "driver":
            search.process.send_signal(number)
        elif target == "all":  # as SLURM and systemd do
            for process in family:
                with suppress(psutil.Error):
                    process.send_signal(number)
        else:
            try:
                services = [process for process in family if process.name() in ("raylet", "gcs_server")]
                victims = services if target == "service" else search.family(f"ray::{target.title()}")
                self._rng.choice(victims).send_signal(number)
            except IndexError, psutil.Error:
                return False
        return True

    def _check_ending(self, search: Launched, fault: str, early: bool) -> None:
        began, code = time.monotonic(), search.process.wait(_ENDING_SECONDS)
        if not (killed := fault.startswith("SIGKILL")):
            self.endings.append(time.monotonic() - began)
            # In its first moments Python has no handler yet, and nothing has been begun.
            unready = early and code < 0 and "the search in" not in search.output
            assert unready or (code == 130 and "To continue" in search.output), (code, search.output)
            assert unready or "Traceback" not in search.output, search.output
            assert early or "running" not in set(pd.read_parquet(self._out / "trials.parquet").status), search.output
        while left := search.left_running(killed=killed):
            assert time.monotonic() < began + 2 * _ENDING_SECONDS, f"processes were left after {fault}: {left}"
            time.sleep(0.2)
        self._look()

    def _damage_checkpoints(self) -> None:
        """Of unfinished trials first, since the next start needs those."""
        study = Study(Folder.at(self._out))
        unfinished = [study.records[number] for number in study.unfinished()]
        for record in unfinished + study.leaders:
            file = self._out / CHECKPOINTS / record.checkpoint
            if not (self._damages and file.exists()) or file in self._unnamed:
                continue
            fault, content = self._damages.pop(0), file.read_bytes()
            place = self._rng.randrange(len(content) + 1) * 9 // 10
            if fault.startswith("deleted"):
                file.unlink()
            else:
                rest = bytes(len(content) // 10) + content[place + len(content) // 10 :]
                file.write_bytes(damaged := content[:place] + (rest if fault.startswith("zeroed") else b""))
                self._unnamed |= {file} if record in unfinished and damaged != content else set()
            self._count(fault)

    def _note_named(self, search: Launched) -> None:
        output = search.output
        self._unnamed = {file for file in self._unnamed if f"{file} is damaged" not in output}

    def _await_trial(self, search: Launched) -> float:
        before = len(self._look())
        return self._await(search, lambda: len(finished_rows(self._out)) > before, "no more trials finished")

    def _await(self, search: Launched, condition: Callable[[], bool], otherwise: str) -> float:
        """Returns the seconds that it took."""
        began = time.monotonic()
        while not condition():
            assert search.process.poll() is None, search.output
            assert time.monotonic() < began + _RECOVERY_SECONDS, f"{otherwise}\n{search.output}"
            time.sleep(0.25)
        return time.monotonic() - began

    def _look(self) -> pd.DataFrame:
        """The finished rows, none of which may have changed."""
        before, self._kept = self._kept, finished_rows(self._out)
        if len(before):
            pd.testing.assert_frame_equal(self._kept.loc[before.index], before)
        return self._kept

    def _count(self, fault: str) -> None:
        self.struck[fault] += 1
        print(f"{self.struck.total()}: {fault}, {len(self._look())} trials finished", flush=True)


def main(faults: int, seed: int) -> None:
    signal.signal(signal.SIGHUP, lambda *_: None)  # Under `nohup`, the searches would ignore it too.
    began, dataset = time.monotonic(), amc.synthesize("2016a", per_cell=5)
    with tempfile.TemporaryDirectory() as folder:
        ordeal = Ordeal(out := Path(folder).resolve(), dataset, faults, seed)
        final = ordeal.run()
        assert "failed" not in set(final.status), final.error.dropna()
        assert len({config_key(record.spec.config) for record in Study(Folder.at(out)).records}) == len(final)
        epochs = check_curves(out, dataset, _EPOCHS)
        assert amc.evaluate(out, dataset)["accuracy"] == amc.Run.open(out).summary["test_accuracy"]
    print(f"Right after {dict(sorted(ordeal.struck.items()))}, in {ordeal.starts} starts.")
    print(f"Trials: {final.status.value_counts().to_dict()}, with {epochs} epochs identical.")
    print(f"A signal ended the search within {max(ordeal.endings, default=0):.1f} s.")
    print(f"The check took {time.monotonic() - began:.0f} s.")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--faults", "--kills", type=int, default=2 * len(DECK))
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
