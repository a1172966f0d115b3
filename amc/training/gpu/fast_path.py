"""How a training's steps and validations run on a GPU: by the fastest mode that works."""

import itertools

import torch

from amc.data.batches import Batch
from amc.models import short_name
from amc.models.layers.fusion import Fusion
from amc.system.console import one_line
from amc.system.device import is_gpu, synchronize
from amc.training.failures import is_out_of_memory
from amc.training.gpu import capture
from amc.training.gpu.lane import Lane
from amc.training.spec import Mode, TrainingSpec
from amc.training.step import Step
from amc.training.validation import Validation

EAGER_STEPS = 3
"""Real steps before the capture, in which the optimiser and the libraries allocate what they keep."""

_breakers: dict[str, str] = {}
"""The models that broke a capture in this process, each with the cause. Another try would lose more memory."""


class FastPath:
    """Call it in its lane. A step that cannot be compiled is only captured, and else it stays eager."""

    def __init__(self, spec: TrainingSpec, lane: Lane, step: Step, validation: Validation) -> None:
        self._model, self._lane, self._step, self._validation = spec.model, lane, step, validation
        self._train = capture.Replayable(lambda *tensors: step.compute(Batch(*tensors)))
        self.logits = capture.Replayable(validation.logits)
        """For a batch of the validation. The next step or batch overwrites them."""
        self.mode: Mode = "eager"
        """Of the latest step."""
        self.fallback = spec.fallback
        self._aim(spec.mode if is_gpu(lane.device) else "eager")
        if self._target != "eager" and (cause := _breakers.get(spec.model) or step.classifier.network.capture_obstacle):
            self._give_up_capture(cause)

    def step(self, batch: Batch, lr: float, *seed: object) -> None:
        if self._warm_steps == EAGER_STEPS and self._target != self.mode:
            self._capture(batch)
        self._warm_steps += 1
        try:
            self._lane.seed(*seed)
            self._step.lr.fill_(lr)
            self._train(*batch)
        except Exception as error:
            if self.mode != "eager" or not self._step.fusion or is_out_of_memory(error):
                raise
            self._aim("captured")
            self.step(batch, lr, *seed)  # If the fault is the model's own, this raises it.
            self._note_unfused(one_line(error))

    def close(self) -> None:
        """Free the graphs and their memory now, before the lane captures others."""
        self._train.release()
        self.logits.release()

    def _aim(self, mode: Mode) -> None:
        self._target, self._warm_steps = mode, 0
        self._step.fusion = Fusion() if mode == "compiled" else None

    def _capture(self, batch: Batch) -> None:
        step, logits, broken = self._step, self.logits, len(capture.broken)
        fused = bool(step.fusion and step.fusion.used)
        try:
            frames = list(itertools.islice(self._validation.batches(), 1))
            for iq in frames:
                logits(iq)
            step.optimizer.zero_grad()
            # A graph takes new memory, and during a capture the allocator cannot give back what it has cached.
            torch.cuda.empty_cache()
            self._train.capture(*batch)
            for iq in frames:
                logits.capture(iq, after=self._train)
        except Exception as error:
            self.close()
            synchronize(self._lane.device)
            self._recover(error, broke=len(capture.broken) > broken, fused=fused)
        else:
            self.mode = self._target = "compiled" if fused else "captured"
            if step.fusion and step.fusion.failure:
                self._note_unfused(step.fusion.failure)

    def _recover(self, error: Exception, *, broke: bool, fused: bool) -> None:
        cramped = is_out_of_memory(error)
        # The error that ending a broken capture raises only follows from the first.
        cause = "The GPU has too little memory." if cramped else one_line((broke and error.__context__) or error)
        if broke:
            self._lane.renew_random_state()
        if cramped and self._lane.shared:
            raise error
        if broke and not cramped:
            _breakers[self._model] = cause
        if fused and not (broke or cramped):
            self._aim("captured")
            self._note_unfused(cause)
        else:
            self._give_up_capture(cause)

    def _note_unfused(self, cause: str) -> None:
        self.fallback = f"Layers run unfused, since compiling them failed. {cause}"

    def _give_up_capture(self, cause: str) -> None:
        self._aim("eager")
        self.fallback = f"{short_name(self._model)} takes eager steps, since it cannot be captured. {cause}"
