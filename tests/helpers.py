import math
import os
import pickle
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import torch
from hypothesis import settings

from amc.data.splits import Split
from amc.models import configure, settings_for
from amc.models.classifier import Classifier
from amc.storage import Folder
from amc.training.checkpoint import Checkpoint
from amc.training.gpu.lane import Lane
from amc.training.loop import Training
from amc.training.spec import TrainingSpec
from amc.workers.packing import Packer
from bench.processes import Launched
from tune.execution.workload import Workload
from tune.options import Parallel
from tune.strategies.fixed import Fixed
from tune.study.records import Record

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)

TINY = {"width": 8, "heads": 2, "encoder_layers": 1, "sage_layers": 1, "window": 8, "stride": 4, "batch_size": 32}
TINY_FCT = {"width": 8, "heads": 2, "encoder_layers": 1, "cnn_width": 4, "cnn_stacks": 2, "batch_size": 32}
SMALL = {"width": 16, "cnn_width": 8, "cnn_stacks": 2, "sage_layers": 1, "encoder_layers": 1, "rnn_layers": 1}
SMALL |= {"blocks": 1, "reach": 3, "patch": 4, "bins": 8}
TINY_OPTIONS = [f"--set={name}={value}" for name, value in TINY.items()]
TIMINGS = ["seconds", "waiting_seconds", "ended", "frames_per_second", "seconds_per_step", "latency_ms", "on_front"]


def toy_cells(per_cell=80, length=32, seed=0):
    """Tones of three frequencies in noise, laid out as RadioML 2016 is."""
    rng, cells = np.random.default_rng(seed), {}
    for name, frequency in {"DOWN": -0.15, "FLAT": 0.0, "UP": 0.15}.items():
        for snr in (-10, 0, 10):
            tone = np.exp(2j * np.pi * (frequency * np.arange(length) + rng.random((per_cell, 1))))
            noise = rng.standard_normal((per_cell, 2, length)) * (10 ** (-snr / 10) / 2) ** 0.5
            cells[name, snr] = (np.stack([tone.real, tone.imag], 1) + noise).astype(np.float32)
    return cells


def write_pickle(path, content, protocol=4):
    path.write_bytes(pickle.dumps(content, protocol))
    return path


def build(model, length=128, classes=11, **settings):
    torch.manual_seed(0)
    return Classifier(model, settings, length, [f"class {n}" for n in range(classes)])


def tiny_spec(epochs=2, seed=0, model="ctgnet", **changes):
    config = configure(model, (TINY if model == "ctgnet" else TINY_FCT) | {"lr": 0.01} | changes, 32)
    return TrainingSpec(model=model, config=config.model_dump(), epochs=epochs, seed=seed)


def small_spec(model, **changes):
    return TrainingSpec(
        model=model, config=configure(model, settings_for(model, SMALL | changes), 32).model_dump(), epochs=1
    )


def trained(spec, feed, checkpoint=None):
    training = Training(spec, feed, Lane(feed.device), checkpoint)
    training.run()
    return training


def pack(feed, specs, folder=None, during=lambda packer, turn: None, reports=None):
    reports = {} if reports is None else reports
    packer = Packer(feed, reports.__setitem__)
    for key, spec in specs.items():
        packer.add(key, spec, folder and Checkpoint(Folder.at(folder), key))
    for turn in range(100_000):
        if not packer.keys:
            return reports
        packer.turn()
        during(packer, turn)
    raise AssertionError("it never ended")


def pool_of(toy, folder, deadline=math.inf, **placement):
    """Import it once Ray is connected."""
    from tune.execution.pool import Pool

    strategy = Fixed([Record(trial=0, spec=tiny_spec(), arm="only")])
    return Pool(Workload(Folder.at(folder), toy, Split(), strategy, Parallel(**placement)), deadline)


def curve(history):
    return [(e.epoch, e.train_loss, e.val_accuracy) for e in history]


def summary_of(run):
    """What the screen shows of it, as one line."""
    return " ".join(run.describe().split())


def table(run, name="trials"):
    return pd.read_parquet(run / f"{name}.parquet")


def timeless(frame):
    return frame.drop(columns=TIMINGS, errors="ignore")


def user_environment(**extra):
    inherited = os.environ.get("TEST_INHERITED", "").split(",")
    return {name: value for name, value in os.environ.items() if name not in inherited} | extra


def command(module, *arguments):
    return [sys.executable, "-m", module, *map(str, arguments)]


def run(module, *arguments, expect=0, **options):
    options.setdefault("env", user_environment())
    result = subprocess.run(command(module, *arguments), capture_output=True, text=True, timeout=240, **options)
    assert result.returncode == expect, result.stderr
    assert "Traceback" not in result.stderr
    return result


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


def launch_search(data, out, *options, env=None, prefix=(), model="ctgnet"):
    """A search of tiny models that saves checkpoints often."""
    env = user_environment(AMC_CHECKPOINT_SECONDS="0.1", **(env or {}))
    return Launched("tune.search", model, "--data", data, "--out", out, *options, env=env, prefix=prefix)
