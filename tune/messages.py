"""What the driver, Tune's trials and the engines tell each other. It imports no torch."""

from dataclasses import dataclass, field
from typing import Literal

from amc.training.job import Evaluation

Outcome = Literal["running", "complete", "interrupted", "failed", "lost", "halted"]
"""`lost`: the process that trained it died. `halted`: its checkpoint could not be written."""


@dataclass(frozen=True, kw_only=True)
class Report:
    outcome: Outcome
    evaluations: list[Evaluation] = field(default_factory=list)
    """Those that are new to the reader."""
    frames: int = 0
    seconds: float = 0.0
    parameters: int | None = None
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class Capacity:
    """What an engine measured, with the paper's configuration in each of its lanes."""

    device: str
    lanes: int
    """Trials to run at once."""
    train_speed: float
    """Frames per second, in each lane."""
    score_speed: float
    """Frames per second, when scoring alone."""
    start_seconds: float = 0.0
    """What a trial takes to start."""
