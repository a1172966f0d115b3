"""The device that computes: finding one that works, what it is good at, and waiting for it."""

import os
import platform
import shutil
import subprocess
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from amc.errors import UserError
from amc.system.console import note, one_line

DeviceKind = Literal["auto", "cpu", "gpu"]

GPU = "cuda"
MAX_LANES = 32
"""torch hands out this many streams before it repeats one."""
_DRIVERS = {"12": 525, "13": 580}
"""The oldest of NVIDIA's drivers for each major version of CUDA."""
_OTHER_BUILD = "pytorch.org/get-started lists the builds"


def is_gpu(device: torch.device) -> bool:
    return device.type == GPU


def local_device(kind: DeviceKind = "auto") -> torch.device:
    if kind == "cpu":
        return torch.device("cpu")
    if (problem := gpu_problem()) is None:
        return torch.device(GPU, torch.cuda.current_device())
    if kind == "gpu":
        raise UserError(f"{problem} Or use --device cpu.")
    if has_gpu():
        note(f"Using the CPU. {problem}")
    return torch.device("cpu")


def occupy(kind: DeviceKind, threads: int) -> torch.device:
    """For a process that trains."""
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", str(MAX_LANES))  # By default streams share eight queues.
    torch.set_num_threads(threads)
    return local_device(kind)


def has_gpu() -> bool:
    """Whether the machine has one that its user has not hidden, usable or not."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and bool(_apple_silicon() or shutil.which("nvidia-smi") or torch.cuda.is_available())


def nvidia_gpu() -> tuple[str, str] | None:
    """The name and the driver's version of the first one, asked of the driver and not of torch."""
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True)
    name, comma, driver = answer.stdout.partition("\n")[0].rpartition(", ")
    return (name, driver) if comma and not answer.returncode else None


def gpu_problem() -> str | None:
    """Why torch cannot compute on a GPU here, and what would mend that. None if it can."""
    with warnings.catch_warnings(action="ignore"):
        if torch.cuda.is_available():
            return _kernel_problem()
    if not has_gpu():
        return "No GPU is visible on this machine."
    if _apple_silicon():
        return "Apple's GPU is not supported."
    if not (found := nvidia_gpu()):
        return "NVIDIA's driver does not answer; `nvidia-smi` says why. Restart the machine, or reinstall the driver."
    (name, driver), build = found, f"torch {torch.__version__}"
    if not torch.version.cuda:
        return f"{build} is built without CUDA, so it cannot use the {name}. Install a CUDA build: {_OTHER_BUILD}."
    if int(driver.partition(".")[0]) < (oldest := _DRIVERS.get(torch.version.cuda.partition(".")[0], 0)):
        return (
            f"{build} needs NVIDIA's driver {oldest} or newer, and the {name} has {driver}. "
            f"Update the driver, or install torch for an older CUDA: {_OTHER_BUILD}."
        )
    return f"{build} cannot start CUDA on the {name}. Check CUDA_VISIBLE_DEVICES, and reinstall driver {driver}."


def _kernel_problem() -> str | None:
    """`is_available` says yes even to a GPU for which this build of torch has no kernels."""
    try:
        ones = torch.ones(8, 8, device=GPU)
        (ones @ ones).sum().item()
    except RuntimeError as error:
        if "no kernel image" not in str(error):
            return (
                f"torch cannot compute on the GPU, which may be full or reserved by another program: {one_line(error)}"
            )
        return (
            f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name()}. "
            f"Install a build that has, which for an old GPU is one for an older CUDA: {_OTHER_BUILD}."
        )
    return None


def _apple_silicon() -> bool:
    return (platform.system(), platform.machine()) == ("Darwin", "arm64")


def describe(device: torch.device) -> str:
    if is_gpu(device):
        return torch.cuda.get_device_name(device)
    return f"{torch.cpu.get_capabilities().get('cpu_name') or platform.machine()} CPU"


def gains_from_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies in bfloat16. Where it is emulated, it is slower than float32."""
    if is_gpu(device):
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def synchronize(device: torch.device) -> None:
    """Wait for all queued work. It raises if an error has made the GPU unusable for this process."""
    if is_gpu(device):
        torch.cuda.synchronize(device)


def frames_per_second(progress: Iterator[int], device: torch.device, seconds: float) -> float:
    """The best of three spells, since other processes get in the way. `progress` yields the frames done so far."""
    done, speeds = next(progress, 0), []
    for _ in range(3):
        synchronize(device)
        began, before = time.perf_counter(), done
        for done in progress:
            if done > before and time.perf_counter() - began > seconds:
                break
        synchronize(device)
        speeds.append((done - before) / (time.perf_counter() - began))
    return max(speeds)


@contextmanager
def one_thread() -> Iterator[None]:
    """For each of torch's operations, in this thread and in those that start meanwhile."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    """Queue a copy to the device without waiting for the work that is queued before it."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if is_gpu(device) else tensor
