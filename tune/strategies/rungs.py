"""How much short, medium and long trials train: in seconds under `--time`, and else in frames."""

import math
from dataclasses import asdict, dataclass, replace

from amc.errors import UserError
from amc.training.spec import Allowance, TrainingSpec
from tune.strategies.base import Situation, stored_plan
from tune.strategies.budget import Plan
from tune.study.records import Record
from tune.study.study import Study

FACTOR, LONG = 4, 2
FEWEST_STEPS = 100
"""A network that cannot take this many in a short trial would show nothing in it."""
_KEY = "ladder"
"""Under which the journal has them."""
_LONG_SHARE = 1 / 3
"""Of the time."""
_VALIDATION_SHARE = 0.2
"""Of a short trial."""
_EVALUATIONS = (1, 2, 6)
_LEAST_SECONDS = 2.0


@dataclass(frozen=True)
class Rungs:
    timed: bool
    allowances: list[float]
    """Seconds for a trial of each rung, or the frames that it brings its configuration to."""
    plan: Plan
    """The most that a configuration trains, over all its trials."""

    @classmethod
    def stored(cls, study: Study) -> Rungs | None:
        plan, stored = stored_plan(study), study.get(_KEY)
        return cls(stored["timed"], stored["allowances"], plan) if plan and stored else None

    @classmethod
    def settled(cls, study: Study, situation: Situation, plan: Plan, batch_size: int) -> Rungs:
        """Those of the study. The first call settles them."""
        if not (rungs := cls.stored(study)):
            rungs = cls._fitted(situation, plan, batch_size)
            study.set(_KEY, {"timed": rungs.timed, "allowances": rungs.allowances})
            study.set("plan", asdict(rungs.plan))
            amounts = ", ".join(f"{each:,.0f}" for each in rungs.allowances)
            situation.notify(
                f"Trials train for {amounts} {'seconds' if rungs.timed else 'frames'}: the better, the longer."
            )
        if not rungs.timed and situation.seconds < math.inf:
            raise UserError("This search began without --time, and so counts trials. Extend it with --trials.")
        return rungs

    @classmethod
    def _fitted(cls, situation: Situation, plan: Plan, batch_size: int) -> Rungs:
        capacity, seconds = situation.capacity, situation.seconds_left
        if seconds == math.inf:
            return cls(False, [plan.epochs * plan.epoch_frames / FACTOR**n for n in (2, 1, 0)], plan)
        # With half as much again, the plan's frames end a long trial before the clock does.
        most = capacity.start_seconds + 1.5 * plan.epochs * plan.epoch_frames / capacity.train_speed
        most += _EVALUATIONS[LONG] * plan.val_frames * capacity.validation_cost / capacity.train_speed
        least = capacity.start_seconds + 2 * FEWEST_STEPS * batch_size / capacity.train_speed
        short = max(least, min(most, _LONG_SHARE * seconds) / FACTOR**2)
        longest = max(min(most, seconds), _LEAST_SECONDS)
        allowances = [min(longest, short * FACTOR**n) for n in range(3)]
        return cls(True, allowances, plan.scored_within(_VALIDATION_SHARE * allowances[0], seconds, capacity))

    def spent(self, situation: Situation) -> bool:
        least = situation.capacity.start_seconds + min(_LEAST_SECONDS, self.allowances[0])
        return situation.winner_in_sight and situation.seconds_left < least

    def has_room(self, record: Record) -> bool:
        """For more frames."""
        return record.total_frames < (1 - FACTOR**-2) * self.plan.epochs * self.plan.epoch_frames

    def granted(self, rung: int, situation: Situation) -> tuple[int, float]:
        """A rung and its allowance. With no time for a second trial as long, this is a long one that takes it all."""
        if situation.seconds_left < 2 * self.allowances[rung]:
            return LONG, max(situation.seconds_left, min(_LEAST_SECONDS, self.allowances[0]))
        return rung, self.allowances[rung]

    def planned(
        self, spec: TrainingSpec, rung: int, allowance: float, situation: Situation, parent: Record | None
    ) -> TrainingSpec:
        """`spec`, with the length of a trial. Its epochs stand for validations, and not for passes."""
        plan = self.plan
        frames = (plan.epochs * plan.epoch_frames if self.timed else allowance) - (parent.total_frames if parent else 0)
        epochs = max(1, min(_EVALUATIONS[rung], int(frames / plan.epoch_frames)))
        spec = replace(spec, parent=parent.checkpoint if parent else None, val_frames=plan.val_frames, allowance=None)
        if self.timed:
            epochs = max(1, min(epochs, round(allowance / self.allowances[0] / 2)))
            seconds = max(allowance - situation.capacity.start_seconds, allowance / 4)
            spec = replace(spec, allowance=Allowance(seconds, expendable=situation.winner_in_sight and not parent))
        return replace(spec, epochs=epochs, epoch_frames=max(64, int(frames / epochs)))
