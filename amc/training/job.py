"""What to train, and what training reports. Both are plain data that travel between processes."""

import os
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from amc.data.source import Ids
from amc.data.splits import Split, thin
from amc.errors import UserError

Mode = Literal["eager", "captured", "compiled"]
"""How a step runs, slowest first: operation by operation, as a CUDA graph, or as a graph with fused layers."""


class Band(NamedTuple):
    """A range of SNRs, ends included."""

    low: float | None = None
    high: float | None = None

    def holds(self, snrs: np.ndarray) -> np.ndarray:
        held = np.ones(len(snrs), bool)
        if self.low is not None:
            held &= snrs >= self.low
        if self.high is not None:
            held &= snrs <= self.high
        return held

    def __str__(self) -> str:
        if self.low is None:
            return "all SNRs" if self.high is None else f"{self.high:g} dB and below"
        return f"{self.low:g} dB and above" if self.high is None else f"{self.low:g} to {self.high:g} dB"


ALL_SNRS = Band()


def _setting(name: str, choices: dict[str, Any]) -> Any:
    """A field whose default an environment variable chooses. It is read where the job is made, and travels with it."""

    def read() -> Any:
        if (value := os.environ.get(name, "")) not in choices:
            raise UserError(f"{name} must be {' or '.join(filter(None, choices))}, not {value!r}.")
        return choices[value]

    return field(default_factory=read)


@dataclass(frozen=True, kw_only=True)
class Job:
    model: str
    config: dict[str, Any]
    """Every hyperparameter."""
    seed: int = 0
    split: Split = Split()  # noqa: RUF009
    epochs: int
    epoch_frames: int | None = None
    """Training frames in an epoch; by default, as many as the training split holds."""
    val_frames: int | None = None
    """Score on this many validation frames, the same ones for every job; by default, on all."""
    band: Band = ALL_SNRS
    """Of the validation frames that are scored."""
    code: str | None = field(default=None, repr=False)
    """The text of the file that a user's own model is in."""
    mode: Mode = _setting("AMC_EAGER", {"": "compiled", "0": "compiled", "1": "eager"})  # noqa: RUF009
    """The fastest that a GPU may try."""
    fallback: str | None = None
    """Why that is lower than it was."""
    bfloat16: bool | None = _setting("AMC_PRECISION", {"": None, "float32": False, "bfloat16": True})
    """By default, where the hardware gains from it."""

    def limited(self, mode: Mode, cause: str | None) -> "Job":
        order = get_args(Mode)
        return replace(self, mode=mode, fallback=cause) if order.index(mode) < order.index(self.mode) else self

    def scored(self, val: Ids, snrs: np.ndarray) -> Ids:
        """Those of the validation frames that judge this job. `snrs` runs by id."""
        val = val[self.band.holds(snrs[val])]
        return thin(val, self.val_frames or len(val))


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """The state of a training after an epoch."""

    epoch: int
    train_loss: float
    val_accuracy: float
    val_f1: float
    seconds: float
    """Since the training began, not counting time when it was stopped."""
    frames_per_second: float
    """Training frames over the whole epoch's time, validation included."""
    seconds_per_step: float = 0.0
    """Without validation."""


Outcome = Literal["running", "complete", "interrupted", "failed", "lost", "halted"]
"""`lost`: the process that trained it died. `halted`: its checkpoint could not be written."""


@dataclass(frozen=True, kw_only=True)
class Report:
    """How far a training has come."""

    outcome: Outcome
    evaluations: list[Evaluation] = field(default_factory=list)
    frames: int = 0
    seconds: float = 0.0
    waiting_seconds: float = 0.0
    parameters: int | None = None
    step_mode: Mode | None = None
    """None until it has taken a step."""
    step_dtype: str | None = None
    step_fallback: str | None = None
    packed_trials: int = 1
    """The most that its device trained at once, itself included."""
    error: str | None = None

    def progress(self) -> dict[str, Any]:
        """The fields that the table of trials has too."""
        steps = ("step_mode", "step_dtype", "step_fallback", "packed_trials") if self.step_mode else ()
        return {name: getattr(self, name) for name in ("frames", "seconds", "waiting_seconds", "parameters", *steps)}


def best_of(history: list[Evaluation]) -> Evaluation:
    """The epoch whose weights are kept: the first with the highest validation accuracy."""
    return max(history, key=lambda evaluation: evaluation.val_accuracy)
