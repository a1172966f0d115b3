"""What to train, and what training reports. Both are plain data that travel between processes."""

from dataclasses import dataclass, field
from typing import Any, Literal

from amc.data.splits import Split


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
    error: str | None = None

    def progress(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("frames", "seconds", "waiting_seconds", "parameters")}


def best_of(history: list[Evaluation]) -> Evaluation:
    """The epoch whose weights are kept: the first with the highest validation accuracy."""
    return max(history, key=lambda evaluation: evaluation.val_accuracy)
