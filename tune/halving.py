"""The search within one model: all trials are planned alike, and the weak ones are pruned."""

import math
from dataclasses import asdict

from amc.console import note
from amc.runs.tables import TrialRecord
from tune.budget import Capacity, Plan
from tune.cost import relative_cost
from tune.proposals import Config, candidates, choose
from tune.pruning import Pruner
from tune.space import Space
from tune.strategy import Situation, Strategy, planned, reference_role, stored_plan
from tune.study import Study

_TRIALS_AT_LEAST = 10
"""Trials are preferred that are quick enough for this many to run to their end within `--time`."""


class Halving(Strategy):
    """Every trial has the same seed, so that they differ in their hyperparameters and not in their luck."""

    def __init__(self, space: Space, full_plan: Plan, seed: int, pruner: Pruner | None) -> None:
        self._space, self._full_plan, self._seed, self._pruner = space, full_plan, seed, pruner
        self._paper = space.config({})
        self._announced = False
        self.examples = [planned(space, self._paper, full_plan, seed)]
        self.searched = list(space.distributions)

    def propose(self, study: Study, situation: Situation) -> int | None:
        space, plan = self._space, self._plan(study, situation)
        options = candidates(study, space, self._seed)
        config: Config | None
        if not study.records:
            config = self._paper
        elif situation.seconds == math.inf:
            config = next(options, None)
        else:
            config = choose(
                options,
                lambda config: plan.trial_seconds(situation.capacity, self._cost(config)),
                preferred=situation.seconds * situation.slots / _TRIALS_AT_LEAST,
                limit=situation.seconds_left if situation.winner_in_sight else math.inf,
            )
        if config is None:
            return None
        known = bool(space.start) and space.start.items() <= config.items() and len(study.records) == 1
        role = reference_role(space.model) if not study.records else "best known" if known else None
        return study.add(planned(space, config, plan, self._seed, role), space.params(config), space.distributions)

    def prunes(self, study: Study, record: TrialRecord) -> bool:
        return self._pruner is not None and record.role is None and self._pruner.prunes(record, study.records)

    def closing_seconds(self, study: Study, capacity: Capacity) -> float:
        plan, leaders = stored_plan(study), study.leaders()
        return plan.closing_seconds(capacity, self._cost(leaders[0].config) if leaders else 1) if plan else 0

    def _cost(self, config: Config) -> float:
        return relative_cost(self._space.shape(config), self._space.shape(self._paper))

    def _plan(self, study: Study, situation: Situation) -> Plan:
        full, plan = self._full_plan, stored_plan(study)
        if plan is None:
            plan = full.fitted(situation.seconds_left, situation.capacity, self._paper["batch_size"])
            study.set("plan", asdict(plan))
        if not self._announced:
            self._announced = True
            cut = f", cut from {full.epochs} of {full.epoch_frames:,} to fit the --time that the search began with"
            cut *= (plan.epochs, plan.epoch_frames) != (full.epochs, full.epoch_frames)
            note(f"Each trial trains for up to {plan.epochs} epochs of {plan.epoch_frames:,} frames{cut}.")
        return plan
