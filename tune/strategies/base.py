"""What every strategy has in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from amc.training.spec import TrainingSpec
from tune.spaces.cost import relative_cost
from tune.spaces.space import Params, Space
from tune.strategies.budget import Capacity, Plan
from tune.strategies.pruning import Pruner
from tune.study.records import Record
from tune.study.study import Study

_KEPT_LEADERS = 3
_COSTED_DRAWS = 32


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
    notify: Callable[[str], None]
    """Tells the user, once."""


class Strategy(ABC):
    """It keeps what it must remember in the study, so that a resumed search goes on alike."""

    examples: list[TrainingSpec]
    """One of each model. Workers measure their speed with the first."""
    spaces: dict[str, Space]
    shown: list[str]
    """The columns that tell its trials apart on the screen."""
    pruner: Pruner | None = None

    @abstractmethod
    def propose(self, study: Study, situation: Situation) -> Record | None:
        """The next trial; None if none is worth starting now."""

    def closing_seconds(self, study: Study, capacity: Capacity) -> float:
        """To keep free of training, at the end of the time."""
        plan = stored_plan(study)
        return plan.closing_seconds(capacity, self.cost(study.leaders[0].spec) if study.leaders else 1) if plan else 0

    def cost(self, spec: TrainingSpec, reference: TrainingSpec | None = None) -> float:
        """About how many times as long a frame takes as in `reference`, or else in the first example."""
        return relative_cost(*(self.spaces[s.model].shape(s.config) for s in (spec, reference or self.examples[0])))

    def worth_keeping(self, study: Study) -> list[Record]:
        """The finished trials whose weights are needed."""
        return study.leaders[:_KEPT_LEADERS]


def stored_plan(study: Study) -> Plan | None:
    stored = study.get("plan")
    return Plan(**stored) if stored else None


def proposal(study: Study, space: Space, spec: TrainingSpec, **purpose: Any) -> Record:
    return Record(trial=len(study.records), spec=spec, eligible=space.allows(spec.config), **purpose)


def choose(
    options: Iterator[Params], seconds: Callable[[Params], float], preferred: float, limit: float
) -> Params | None:
    """The first option that takes at most `preferred` seconds, or else the quickest within `limit`."""
    within = []
    for config in islice(options, _COSTED_DRAWS):
        if (needed := seconds(config)) <= min(preferred, limit):
            return config
        if needed <= limit:
            within.append(config)
    return min(within, key=seconds, default=None)
