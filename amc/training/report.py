"""What a training reports. It is plain data, which travels between processes that import no torch."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal

from amc.training.spec import Mode

Outcome = Literal["running", "complete", "pruned", "interrupted", "failed", "lost", "halted"]
"""`pruned`: it was far too slow for its allowance. `lost`: the process that trained it died. `halted`: its
checkpoint could not be written or read."""


@dataclass(frozen=True)
class Evaluation:
    """The state of a training after an epoch."""

    epoch: int
    train_loss: float
    val_accuracy: float
    """Where the classes are unbalanced, each is weighed equally."""
    val_f1: float
    seconds: float
    """Since the training began, not counting time when it was stopped."""
    frames_per_second: float
    """Training frames over the whole epoch's time, validation included."""
    seconds_per_step: float = 0.0
    """Without validation."""
    frames: int = 0
    """Trained on so far."""


@dataclass(frozen=True, kw_only=True)
class Progress:
    """How far a training has come, and how it runs. The table of trials has these columns."""

    frames: int = 0
    inherited_frames: int = 0
    """Those that its parent and the trainings before that had seen."""
    seconds: float = 0.0
    waiting_seconds: float = 0.0
    parameters: int | None = None
    step_mode: Mode | None = None
    step_dtype: str | None = None
    step_fallback: str | None = None
    packed_trials: int | None = None
    """The most that its device trained at once, itself included."""

    def progress(self) -> dict[str, Any]:
        """What is known of these. A training that has taken no step since it was resumed knows nothing of its steps."""
        names = [each.name for each in fields(Progress)]
        return {name: getattr(self, name) for name in names[: None if self.step_mode else names.index("step_mode")]}


@dataclass(frozen=True, kw_only=True)
class Report(Progress):
    outcome: Outcome
    history: list[Evaluation] = field(default_factory=list)
    error: str | None = None


def best_of(history: list[Evaluation]) -> Evaluation:
    """The epoch whose weights are kept: the first with the highest validation accuracy."""
    return max(history, key=lambda evaluation: evaluation.val_accuracy)
