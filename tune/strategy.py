"""What decides which trials a study runs. The coordinator runs them, whichever it is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from amc.models import MODELS
from amc.runs.tables import Task, TrialRecord
from tune.budget import Capacity, Plan
from tune.cost import latency_ms
from tune.space import Space
from tune.study import Study

KEPT_LEADERS = 3


@dataclass(frozen=True, kw_only=True)
class Situation:
    """When a trial can start."""

    capacity: Capacity
    slots: int
    """Trials that can run at once."""
    seconds: float
    """The whole search's."""
    seconds_left: float
    """For training."""
    trials_left: float
    winner_in_sight: bool
    """Whether a trial that may win is complete or under way."""


class Strategy(ABC):
    """It keeps what it must remember in the study, so that a resumed search goes on alike."""

    examples: list[Task]
    """One of each model."""
    searched: list[str]

    @property
    def reference(self) -> Task:
        """What engines measure their speed with."""
        return self.examples[0]

    @abstractmethod
    def propose(self, study: Study, situation: Situation) -> int | None:
        """Add a trial to the study, and return its number; None if none is worth starting now."""

    def prunes(self, study: Study, record: TrialRecord) -> bool:
        return False

    def closing_seconds(self, study: Study, capacity: Capacity) -> float:
        """To keep free of training, at the end of the time."""
        return 0

    def worth_keeping(self, study: Study) -> list[TrialRecord]:
        """The finished trials whose weights are needed."""
        return study.leaders()[:KEPT_LEADERS]


def stored_plan(study: Study) -> Plan | None:
    stored = study.get("plan")
    return Plan(**stored) if stored else None


def planned(space: Space, config: dict[str, Any], plan: Plan, seed: int, role: str | None = None) -> Task:
    return Task(
        model=space.model,
        config=config,
        seed=seed,
        planned_epochs=plan.epochs,
        epoch_frames=plan.epoch_frames,
        val_frames=plan.val_frames,
        role=role,
        latency_ms=latency_ms(space.shape(config)),
        eligible=space.allows(config),
    )


def reference_role(model: str) -> str:
    """Of the trial that has a model's default configuration."""
    return "paper" if model in MODELS and model != "lagnet" else "default"
