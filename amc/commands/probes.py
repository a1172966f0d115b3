"""The doctor's measurements. Each runs as a program of its own, since any of them may crash or hang."""

import json
import os
import platform
import shutil
import sys
import sysconfig
import time
from contextlib import closing
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import torch

import amc
from amc.commands.doctor import LEVELS
from amc.data.batches import Feed
from amc.data.synth.in_memory import InMemory
from amc.models import configure
from amc.system import device as devices
from amc.system.device import frames_per_second
from amc.training.gpu.lane import Lane
from amc.training.loop import Training
from amc.training.spec import TrainingSpec
from amc.workers.readiness import check_capture, compile_layers

_PACKAGES = ("triton", "numpy", "pyarrow", "ray", "optuna")
_SMALL = {"width": 32, "sage_layers": 2, "encoder_layers": 2}
"""For a CPU, which would take minutes over the paper's CTGNet."""
_EPOCHS, _STEPS = 3, 8
_SECONDS = 0.5


def machine() -> dict[str, Any]:
    problem, nvidia = devices.gpu_problem(), devices.nvidia_gpu()
    device = devices.local_device("cpu" if problem else "gpu")
    installed = {distribution.name.lower(): distribution.version for distribution in distributions()}
    # Triton builds its launchers with these two.
    compiler = next(filter(None, map(shutil.which, [os.environ.get("CC", "gcc"), "clang"])), None)
    headers = (Path(sysconfig.get_path("include")) / "Python.h").exists()
    return {
        "amc-search": amc.__version__,
        "python": platform.python_version(),
        "platform": platform.platform(),
        "torch": torch.__version__,  # Unlike the package's version, it names the build.
        **{name: installed.get(name) for name in _PACKAGES},
        "cuda": torch.version.cuda,
        "driver": nvidia and nvidia[1],
        "compiler": compiler and Path(compiler).name,
        "python_headers": headers,
        "device": devices.describe(device),
        "gpu": not problem,
        "gpu_problem": problem if devices.has_gpu() else None,
        "gpu_memory_gb": None if problem else round(torch.cuda.mem_get_info(device)[1] / 1e9, 1),
        "bfloat16": devices.gains_from_bfloat16(device),
        "cores": os.cpu_count(),
    }


def level(name: str) -> dict[str, Any]:
    """A short training of CTGNet, and the speed at which it goes on."""
    torch.set_num_threads(1)  # as a trial has
    device, (mode, mixed) = devices.local_device(), LEVELS[name]
    feed = Feed(InMemory("2016a", 8), device)
    config = configure("ctgnet", {} if devices.is_gpu(device) else _SMALL, feed.dataset.length)
    spec = TrainingSpec(
        model="ctgnet",
        config=config.model_dump() | {"schedule": "constant"},
        epochs=2**30,
        epoch_frames=_STEPS * config.batch_size,
        mode=mode,
        bfloat16=mixed and devices.gains_from_bfloat16(device),
    )
    began, problem = time.monotonic(), check_capture(device).cause if mode == "captured" else None
    compile_layers([spec], feed)
    with closing(Training(spec, feed, Lane(device))) as training:
        while len(training.history) < _EPOCHS:
            training.advance()
        start_seconds = time.monotonic() - began
        speed = frames_per_second(training.progress(), device, _SECONDS)
        report = training.report()
    return {
        "losses": [evaluation.train_loss for evaluation in report.history[:_EPOCHS]],
        "frames_per_second": round(speed),
        "start_seconds": round(start_seconds, 1),
        "problem": problem
        or report.step_fallback
        or (None if report.step_mode == mode else f"It ran {report.step_mode}."),
    }


if __name__ == "__main__":
    out, name = sys.argv[1:]
    Path(out).write_text(json.dumps(level(name) if name in LEVELS else machine()))
