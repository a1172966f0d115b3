"""Timing work that a device may still be doing when the host has moved on."""

import time
from collections.abc import Iterator

import torch

from amc.system.device import synchronize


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
