"""Which new configuration to try next, and of which model."""

import math
import random
import statistics
from collections.abc import Callable
from dataclasses import replace

from amc.training.spec import TrainingSpec
from tune.spaces.space import Params
from tune.strategies.base import Situation, choose
from tune.strategies.rungs import FEWEST_STEPS, Rungs
from tune.study.proposer import Proposer
from tune.study.records import Record
from tune.study.study import Study

_TEMPERATURE = 0.01
"""A model that trails the leader by this much accuracy gets 1/e as many new configurations."""
_EARLY_MODELS, _NEW_MODEL_EVERY = 3, 3
"""So many models are tried at once, and after them one in so many new configurations is a further model's."""


class Exploration:
    """A model from trained weights and the same model from scratch have a proposer each, and compete as two."""

    def __init__(
        self, proposers: list[Proposer], example: TrainingSpec, cost: Callable[[TrainingSpec, TrainingSpec], float]
    ) -> None:
        self._proposers, self._example, self._cost = proposers, example, cost
        self._alone = len({each.space.model for each in proposers}) == 1
        self._spent: list[Proposer] = []
        """Those that are too slow for a short trial, or whose space has run out."""

    def opening(self, study: Study) -> TrainingSpec | None:
        """The next of the starts that come before all else: the first model's, and those of earlier searches."""
        for proposer in self._proposers:
            if proposer.space.model == self._example.model or proposer.space.earlier:
                for config in proposer.starts(study.records, default=self._alone):
                    return self._spec(proposer, config)
        return None

    def draw(self, study: Study, situation: Situation, rungs: Rungs, allowance: float) -> TrainingSpec | None:
        """After the opening, each model's best known configuration, among new ones of the models that lead."""
        if spec := self.opening(study):
            return spec
        # Where `--epochs` or the time leaves every model few steps, that counts against none of them.
        steps = [r.frames / r.spec.config["batch_size"] for r in study.leaders if r.rung == 0]
        fewest = min(FEWEST_STEPS, max(steps, default=0) / 3)
        while proposer := self._next(study, finishing=allowance > rungs.allowances[0]):

            def shortfall(config: Params, proposer: Proposer = proposer) -> float:
                """Above 1, it takes too few steps to show anything."""
                frame_seconds = self._frame_seconds(study, self._spec(proposer, config))
                return float(fewest * config["batch_size"] * frame_seconds / allowance)

            options = proposer.candidates(study.records)
            if not (rungs.timed and fewest):
                config = next(options, None)
            elif proposer.own(study.records):
                config = choose(options, shortfall, preferred=1, limit=math.inf)
            elif (config := next(options, None)) and shortfall(config) > 1:
                situation.notify(f"{proposer.space.model} is left out: it would take too few steps in the time.")
                config = None
            if config:
                return self._spec(proposer, config)
            self._spent.append(proposer)
        return None

    def _spec(self, proposer: Proposer, config: Params) -> TrainingSpec:
        return replace(self._example, model=proposer.space.model, config=config, init=proposer.space.init)

    def _next(self, study: Study, *, finishing: bool) -> Proposer | None:
        new = [record for record in study.records if record.parent is None and record.rung is not None]
        open_ = [each for each in self._proposers if each not in self._spent]
        untried = [each for each in open_ if not each.own(new)]
        due = len({record.spec.model for record in new}) < max(_EARLY_MODELS, (len(new) + 1) / _NEW_MODEL_EVERY)
        if untried and due and not finishing:
            return untried[0]
        short = [record for record in study.leaders if record.rung == 0]
        best = {each: own[0].val_accuracy for each in open_ if (own := each.own(short))}
        if not best:
            return next(iter(open_), None)
        weights = [math.exp((score - max(best.values())) / _TEMPERATURE) for score in best.values()]
        return random.Random(f"{self._example.seed} {len(study.records)}").choices(list(best), weights)[0]

    def _frame_seconds(self, study: Study, spec: TrainingSpec) -> float:
        """From the latest trials of the same model, or else of any."""
        done: list[Record] = [r for r in study.records if r.status == "complete" and r.rung is not None and r.frames]
        done = [record for record in done if record.spec.model == spec.model] or done
        return statistics.median(self._cost(spec, r.spec) * r.seconds / r.frames for r in done[-5:])
