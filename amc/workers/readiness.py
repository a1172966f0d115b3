"""What a GPU's process does before it trains: it checks the fast path, and compiles the fused layers."""

import math
from collections.abc import Iterable
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass, replace
from functools import cache

import torch
from torch import Tensor

from amc.data.batches import Feed
from amc.data.synth.in_memory import InMemory
from amc.models import configure
from amc.models.layers.fusion import Fusion
from amc.system.cache import cache_folder, unfit
from amc.system.console import one_line
from amc.system.device import is_gpu, synchronize
from amc.system.environment import environment
from amc.system.hangs import excused
from amc.training.gpu.lane import Lane
from amc.training.loop import Tick, Training
from amc.training.spec import Mode, TrainingSpec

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

    def applied(self, spec: TrainingSpec) -> TrainingSpec:
        return (
            spec.limited(self.mode, self.cause) if self.packs else replace(spec, fallback=spec.fallback or self.cause)
        )


def fitness(device: torch.device, spec: TrainingSpec) -> Fitness:
    """For trainings like `spec`. The first call in a process checks the GPU."""
    return check_capture(device) if is_gpu(device) and spec.mode != "eager" else Fitness()


def worth_compiling(spec: TrainingSpec) -> tuple[TrainingSpec, ...]:
    """`spec` or nothing, for a process that will train no other."""
    return (spec,) if spec.epochs * (spec.epoch_frames or 0) >= _STEPS_TO_REPAY * spec.config["batch_size"] else ()


@cache
@excused()
def check_capture(device: torch.device) -> Fitness:
    """Whether captured steps and validations give the results of eager ones, alone and beside a neighbour."""
    feed, config = Feed(InMemory("2016a", 3), device), configure("ctgnet", _PROBE, 128).model_dump()
    frames = _PROBE_STEPS * config["batch_size"]
    eager = TrainingSpec(model="ctgnet", config=config, epochs=1, epoch_frames=frames, mode="eager", bfloat16=False)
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


def _losses(feed: Feed, *specs: TrainingSpec) -> Tensor:
    """Of each step of the first, trained beside the others. Its validation is checked against its own model."""
    with ExitStack() as stack:
        trainings = [stack.enter_context(closing(Training(spec, feed, Lane(feed.device)))) for spec in specs]
        first = trainings[0]
        sums: list[Tensor] = []
        while {training.advance() for training in trainings} != {Tick.ENDED}:
            if len(sums) < first.steps_done:
                with first.lane.active():
                    sums.append(first.step.loss_sum.clone())
        if first.path.mode != first.spec.mode:
            raise RuntimeError(first.path.fallback)
        with first.lane.active():
            iq = next(first.validation.batches()).flip(0)
            _compare(first.path.logits(iq), first.validation.logits(iq))
            return torch.stack([torch.zeros_like(sums[0]), *sums]).diff().cpu()


def _compare(ours: Tensor, reference: Tensor) -> None:
    if not (gap := ((ours - reference).abs().max() / reference.abs().max()).item()) <= _TOLERANCE:
        raise ArithmeticError(f"Their results {'are not finite' if math.isnan(gap) else 'differ from eager ones'}.")


def compile_layers(specs: Iterable[TrainingSpec], feed: Feed) -> None:
    """Take a step of a throwaway copy of each. The kernels serve every later training in this process."""
    kernels = cache_folder() / "kernels"
    for spec in specs:
        if not is_gpu(feed.device) or fitness(feed.device, spec).applied(spec).mode != "compiled":
            continue
        try:
            with (
                # Inductor's own choice is a temporary folder, which the machine's next start may clear.
                environment({} if unfit(kernels) else {"TORCHINDUCTOR_CACHE_DIR": str(kernels)}),
                nullcontext() if spec.code else excused(),  # Only built-in layers are compiled.
                closing(Training(spec, feed, Lane(feed.device))) as training,
            ):
                training.step.fusion = Fusion(compiles=True)
                training.advance()
        except Exception:  # The training itself will meet the error, and report it.
            synchronize(feed.device)
