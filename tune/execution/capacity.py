"""How many trials a device should run at once, and how fast they go: measured, not configured.

Workers import this, so it imports nothing of Ray Tune.
"""

import itertools
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from amc.data.batches import Feed
from amc.evaluation.scoring import batched_logits
from amc.storage import Folder
from amc.system.device import MAX_LANES, describe, frames_per_second, is_gpu
from amc.training.gpu.fast_path import EAGER_STEPS
from amc.training.gpu.lane import Lane
from amc.training.loop import Training
from amc.training.spec import TrainingSpec
from amc.workers.packing import Packer
from amc.workers.readiness import fitness
from tune.strategies.budget import Capacity

_WORTHWHILE = 1.1
"""The least gain in throughput for which the lanes are doubled."""
_MEMORY_SHARE = 0.6
"""Of a GPU's memory. The rest is for trials larger than the measured one."""
_SECONDS = 0.3
_TEAM_START_SECONDS, _TEAM_SCALING = 15.0, 0.7
"""A team is assumed to reach that share of its devices' speed."""


def open_worker(folder: Folder, file: str, *arguments: Any) -> Capacity:
    folder.require(file)  # Its node may have joined after the others were checked.
    return measure_capacity(*arguments)


def known(capacity: Capacity, _: object) -> Capacity:
    return capacity


def measure_capacity(spec: TrainingSpec, lanes: int | None, timed: bool, team: int, feed: Feed) -> Capacity:
    """With copies of `spec`. Given `lanes`, only the speed; and only if the search is `timed`."""
    fit = fitness(feed.device, spec)
    lanes = (lanes or (None if is_gpu(feed.device) else 1)) if fit.packs else 1  # A core is busy with one.
    capacity = Capacity(device=describe(feed.device), lanes=lanes or 1, start_seconds=_TEAM_START_SECONDS * (team > 1))
    if lanes and not timed:
        return capacity
    # However quick the device, this one does not end during the measurement, and spends none of it validating.
    frames = min(2**12 * spec.config["batch_size"], 2**22)
    endless = replace(fit.applied(spec), config=spec.config | {"patience": 0}, epochs=2**30, epoch_frames=frames)
    packer = Packer(feed, lambda *_: None)
    throughput = partial(_throughput, packer, replace(endless, val_frames=1))
    lanes, total = (
        (lanes, throughput(lanes)) if lanes else best_lane_count(throughput, partial(_memory_to_double, feed))
    )
    for key in packer.keys:
        packer.drop(key)
    if not total:  # The trial itself will meet the error, and report it.
        return capacity
    speed, (val_speed, score_speed) = total / lanes * max(1, _TEAM_SCALING * team), _scoring_speeds(endless, feed)
    return replace(capacity, lanes=lanes, train_speed=speed, val_speed=val_speed, score_speed=score_speed)


def best_lane_count(throughput: Callable[[int], float], room_to_double: Callable[[], bool]) -> tuple[int, float]:
    """Double the lanes while that fits and pays. Returns their number and their total throughput."""
    lanes, best = 1, throughput(1)
    while best and 2 * lanes <= MAX_LANES and room_to_double():
        doubled = throughput(2 * lanes)
        if doubled < _WORTHWHILE * best:
            break
        lanes, best = 2 * lanes, doubled
    return lanes, best


def _memory_to_double(feed: Feed) -> bool:
    free, total = torch.cuda.mem_get_info(device := feed.device)
    # What is reserved but not allocated is mostly the graphs' pools: the part that grows with the lanes.
    growth = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return free - growth > (1 - _MEMORY_SHARE) * total / 2


def _throughput(packer: Packer, spec: TrainingSpec, count: int) -> float:
    """Frames per second of `count` trainings together; zero if one fails or does not fit."""
    for key in range(len(packer.keys), count):
        packer.add(str(key), spec, None)
        packer.turn()

    def frames() -> Iterator[int]:
        """From when all are warm."""
        while len(trainings := packer.trainings) == count:
            if min(each.steps_done for each in trainings) > (EAGER_STEPS + 1) * is_gpu(packer.feed.device):
                yield sum(each.frames_done for each in trainings)
            packer.turn()

    speed = frames_per_second(frames(), packer.feed.device, _SECONDS / (1 if is_gpu(packer.feed.device) else 3))
    return speed if len(packer.trainings) == count else 0.0


def _scoring_speeds(spec: TrainingSpec, feed: Feed) -> tuple[float, float]:
    """Frames per second of a trial's validation, and of the winner's test."""

    def speed(batches: Callable[[], Iterator[torch.Tensor]]) -> float:
        sizes = (len(batch) for _ in itertools.count() for batch in batches())
        return frames_per_second(itertools.accumulate(sizes), feed.device, _SECONDS / 6)

    with closing(Training(spec, feed, Lane(feed.device))) as training:
        while is_gpu(feed.device) and training.steps_done <= EAGER_STEPS:
            training.advance()
        with training.lane.active():
            scoring = speed(lambda: batched_logits(training.classifier, feed, feed.split(spec.split)["val"]))
            if training.path.mode == "eager":
                return scoring, scoring
            return speed(lambda: map(training.path.logits, training.validation.batches())), scoring
