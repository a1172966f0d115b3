"""A search of one model in which all trials are planned alike, and the weak ones are pruned."""

import math
from dataclasses import asdict, replace

from tune.options import SearchOptions
from tune.spaces.space import Params
from tune.strategies.base import Situation, Strategy, choose, proposal, stored_plan
from tune.strategies.budget import Plan
from tune.strategies.pruning import Pruner
from tune.study.proposer import Proposer
from tune.study.records import BEST_KNOWN, DEFAULT, Record
from tune.study.study import Study

_TRIALS_AT_LEAST = 10
"""Trials are preferred that are quick enough for this many to run to their end within `--time`."""


class EqualTrials(Strategy):
    """Every trial has the same seed, so that they differ in their hyperparameters and not in their luck."""

    def __init__(self, proposers: list[Proposer], full_plan: Plan, options: SearchOptions) -> None:
        (self._proposer,), self._full_plan, space = proposers, full_plan, proposers[0].space
        self.examples = [replace(full_plan.spec(space.model, space.config({}), options.seed), init=space.init)]
        self.spaces, self.shown = {space.model: space}, list(space.distributions)
        self.pruner = Pruner() if options.prune else None

    def propose(self, study: Study, situation: Situation) -> Record | None:
        space, plan, default = self._proposer.space, self._plan(study, situation), self.examples[0]
        options = self._proposer.candidates(study.records)
        config: Params | None
        if not study.records:
            config = default.config
        elif situation.seconds == math.inf:
            config = next(options, None)
        else:
            config = choose(
                options,
                lambda config: plan.trial_seconds(situation.capacity, self.cost(replace(default, config=config))),
                preferred=situation.seconds * situation.slots / _TRIALS_AT_LEAST,
                limit=situation.seconds_left if situation.winner_in_sight else math.inf,
            )
        if config is None:
            return None
        known = config in self._proposer.starts(study.records)
        baseline = DEFAULT if not study.records else BEST_KNOWN if known else None
        spec = replace(plan.spec(space.model, config, default.seed), init=space.init)
        return proposal(study, space, spec, baseline=baseline)

    def _plan(self, study: Study, situation: Situation) -> Plan:
        full, plan = self._full_plan, stored_plan(study)
        if plan is None:
            plan = full.fitted(situation.seconds_left, situation.capacity, self.examples[0].config["batch_size"])
            study.set("plan", asdict(plan))
        cut = f", cut from {full.epochs} of {full.epoch_frames:,} to fit the --time that the search began with"
        cut *= (plan.epochs, plan.epoch_frames) != (full.epochs, full.epoch_frames)
        situation.notify(f"Each trial trains for up to {plan.epochs} epochs of {plan.epoch_frames:,} frames{cut}.")
        return plan
