"""How many trials a device should run at once, and how fast they go: measured, not configured."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace

import torch

from amc.data.batches import Feed
from amc.evaluation.scoring import batched_logits
from amc.system.device import MAX_LANES, describe, is_gpu
from amc.training.gpu.fast_path import EAGER_STEPS
from amc.training.gpu.lane import Lane
from amc.training.loop import Training
from amc.training.report import Report
from amc.training.spec import TrainingSpec
from amc.workers.packing import Packer
from amc.workers.readiness import fitness
from amc.workers.timing import frames_per_second
from tune.strategies.budget import Capacity

_WORTHWHILE = 1.1
"""The least gain in throughput for which the lanes are doubled."""
_MEMORY_SHARE = 0.6
"""Of a GPU's memory. The rest is for trials larger than the paper's."""
_SECONDS = 0.3
_TEAM_START_SECONDS, _TEAM_SCALING = 15.0, 0.7
"""A team is assumed to reach that share of its devices' speed."""


def measure_capacity(spec: TrainingSpec, lanes: int | None, timed: bool, team: int, feed: Feed) -> Capacity:
    """With copies of `spec`. Given `lanes`, only the speed; and only if the search is `timed`."""
    fit = fitness(feed.device, spec)
    alone = _measure(fit.applied(spec), feed, lanes if fit.packs else 1, timed)
    speed = alone.train_speed * max(1, _TEAM_SCALING * team)
    return replace(alone, train_speed=speed, start_seconds=_TEAM_START_SECONDS) if team > 1 else alone


def _measure(spec: TrainingSpec, feed: Feed, lanes: int | None, timed: bool) -> Capacity:
    if lanes is None and not is_gpu(feed.device):
        lanes = 1  # A core is busy with one.
    unmeasured = Capacity(
        device=describe(feed.device), lanes=lanes or 1, train_speed=1e9, val_speed=1e9, score_speed=1e9
    )
    if lanes and not timed:
        return unmeasured
    failures: list[Report] = []
    packer = Packer(feed, lambda _, report: failures.append(report) if report.outcome != "running" else None)
    # However quick the device, this one does not end during the measurement, and spends none of it validating.
    frames = min(2**12 * spec.config["batch_size"], 2**22)
    endless = replace(spec, config=spec.config | {"patience": 0}, epochs=2**30, epoch_frames=frames, val_frames=1)
    added = 0

    def throughput(count: int) -> float:
        nonlocal added
        while added < count:
            packer.add(str(added), endless, None)
            added += 1
        return _throughput(packer, count, failures)

    try:
        if lanes:
            total = throughput(lanes)
        else:
            lanes, total = best_lane_count(throughput, lambda: _memory_to_double(feed.device))
    finally:
        for key in range(added):
            packer.drop(str(key))
    if not total:  # The trial itself will meet the error, and report it.
        return unmeasured
    val_speed, score_speed = _scoring_speeds(replace(endless, val_frames=spec.val_frames), feed)
    return replace(unmeasured, lanes=lanes, train_speed=total / lanes, val_speed=val_speed, score_speed=score_speed)


def best_lane_count(throughput: Callable[[int], float], room_to_double: Callable[[], bool]) -> tuple[int, float]:
    """Double the lanes while that fits and pays. Returns their number and their total throughput."""
    lanes, best = 1, throughput(1)
    while best and 2 * lanes <= MAX_LANES and room_to_double():
        doubled = throughput(2 * lanes)
        if doubled < _WORTHWHILE * best:
            break
        lanes, best = 2 * lanes, doubled
    return lanes, best


def _memory_to_double(device: torch.device) -> bool:
    free, total = torch.cuda.mem_get_info(device)
    # What is reserved but not allocated is mostly the graphs' pools: the part that grows with the lanes.
    growth = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return free - growth > (1 - _MEMORY_SHARE) * total / 2


def _throughput(packer: Packer, count: int, failures: list[Report]) -> float:
    """Frames per second of all `count` trainings together; zero if one fails or does not fit."""
    warm = EAGER_STEPS + 2 if is_gpu(packer.feed.device) else 1
    for _ in range(count):
        packer.turn()

    def intact() -> bool:
        return not failures and len(packer.trainings) == count

    while intact() and min(training.steps_done for training in packer.trainings) < warm:
        packer.turn()

    def frames() -> Iterator[int]:
        while intact():
            packer.turn()
            yield sum(training.frames_done for training in packer.trainings)

    speed = frames_per_second(frames(), packer.feed.device, _SECONDS)
    return speed if intact() else 0.0


def _scoring_speeds(spec: TrainingSpec, feed: Feed) -> tuple[float, float]:
    """Frames per second of a trial's validation, and of the winner's test."""

    def speed(batches: Callable[[], Iterator[torch.Tensor]]) -> float:
        sizes = (len(batch) for _ in itertools.count() for batch in batches())
        return frames_per_second(itertools.accumulate(sizes), feed.device, _SECONDS)

    with closing(Training(spec, feed, Lane(feed.device))) as training:
        while is_gpu(feed.device) and training.steps_done <= EAGER_STEPS:
            training.advance()
        with training.lane.active():
            scoring = speed(lambda: batched_logits(training.classifier, feed, feed.split(spec.split)["val"]))
            if training.path.mode == "eager":
                return scoring, scoring
            return speed(lambda: map(training.path.logits, training.validation.batches())), scoring
