"""What a GPU's process does before it trains: it checks the fast path, and compiles the fused layers."""

import math
from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from amc.cluster import environment
from amc.console import one_line
from amc.data.disk import cache_folder
from amc.data.in_memory import InMemory
from amc.models import configure
from amc.models.fusion import Fusion
from amc.training.device import is_gpu, synchronize
from amc.training.feed import Feed
from amc.training.job import Job, Mode
from amc.training.lane import Lane
from amc.training.loop import Tick, Training

_PROBE = {"width": 16, "sage_layers": 1, "encoder_layers": 2, "dropout": 0.2, "batch_size": 32, "lr": 3e-3}
"""A small CTGNet that draws random numbers and keeps running statistics."""
_PROBE_STEPS = 8
_TOLERANCE = 5e-3
"""Both sides run the same kernels in float32, but some of those add in an order that varies."""
_STEPS_TO_REPAY = 10_000
"""A shorter training saves less time than compiling takes."""


@dataclass(frozen=True)
class Fitness:
    """How much of the fast path a process may use."""

    mode: Mode = "compiled"
    packs: bool = True
    cause: str | None = None

    def applied(self, job: Job) -> Job:
        return job.limited(self.mode, self.cause) if self.packs else replace(job, fallback=job.fallback or self.cause)


def get_ready(feed: Feed, job: Job, compiled_for: Iterable[Job]) -> Fitness:
    """For training jobs in the mode and precision of `job`."""
    if not is_gpu(feed.device) or job.mode == "eager":
        return Fitness()
    fitness = check_capture(feed.device)
    for each in map(fitness.applied, compiled_for):
        if each.mode == "compiled":
            compile_layers(each, feed)
    return fitness


def ready_for(job: Job, feed: Feed) -> Job:
    """`job` as this process can train it, when it is to train no other."""
    frames = job.epochs * (job.epoch_frames or len(feed.split(job.split)["train"]))
    fitness = get_ready(feed, job, [job] if frames >= _STEPS_TO_REPAY * job.config["batch_size"] else [])
    return job.limited(fitness.mode, fitness.cause)


def check_capture(device: torch.device) -> Fitness:
    """Whether captured steps and validations give the results of eager ones, alone and beside a neighbour."""
    feed, config = Feed(InMemory("2016a", 3), device), configure("ctgnet", _PROBE, 128).model_dump()
    frames = _PROBE_STEPS * config["batch_size"]
    eager = Job(model="ctgnet", config=config, epochs=1, epoch_frames=frames, mode="eager", bfloat16=False)
    captured, packs = replace(eager, mode="captured"), False
    try:
        expected = _losses(feed, eager)
        _compare(_losses(feed, captured), expected)
        packs = True
        _compare(_losses(feed, captured, replace(captured, seed=1)), expected)
    except Exception as error:
        synchronize(device)
        if packs:
            return Fitness(packs=False, cause=f"Trials take turns, since packed ones failed a check. {one_line(error)}")
        return Fitness("eager", cause=f"All steps are eager, since captured ones failed a check. {one_line(error)}")
    return Fitness()


def _losses(feed: Feed, *jobs: Job) -> Tensor:
    """Of each step of the first job, trained beside the others. Its validation is checked against its own model."""
    with ExitStack() as stack:
        trainings = [stack.enter_context(closing(Training(job, feed, Lane(feed.device)))) for job in jobs]
        first = trainings[0]
        sums: list[Tensor] = []
        while {training.advance() for training in trainings} != {Tick.ENDED}:
            if len(sums) < first.steps_done:
                with first.lane.active():
                    sums.append(first.step.loss_sum.clone())
        if first.path.mode != first.job.mode:
            raise RuntimeError(first.path.fallback)
        with first.lane.active():
            iq = next(first.validation.batches()).flip(0)
            _compare(first.path.logits(iq), first.validation.logits(iq))
            return torch.stack([torch.zeros_like(sums[0]), *sums]).diff().cpu()


def _compare(ours: Tensor, reference: Tensor) -> None:
    if not (gap := ((ours - reference).abs().max() / reference.abs().max()).item()) <= _TOLERANCE:
        raise ArithmeticError(f"Their results {'are not finite' if math.isnan(gap) else 'differ from eager ones'}.")


def compile_layers(job: Job, feed: Feed) -> None:
    """Take a step of a throwaway copy of `job`. The kernels serve every later training in this process."""
    try:
        with (
            # Inductor's own choice is a temporary folder, which the machine's next start may clear.
            environment({"TORCHINDUCTOR_CACHE_DIR": str(cache_folder() / "kernels")}),
            closing(Training(job, feed, Lane(feed.device))) as training,
        ):
            training.step.fusion = Fusion(compiles=True)
            training.advance()
    except Exception:  # The training itself will meet the error, and report it.
        synchronize(feed.device)
