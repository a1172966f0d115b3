"""The search across models: many short trainings, and longer ones for the configurations that did best.

Pruning at a common epoch would suit neither models whose epochs differ fiftyfold in cost, nor schedules that
have not cooled by then. Here each trial runs a whole schedule within its rung's allowance, and a promotion trains
the configuration again with four times as much. Under `--time` the allowance is one of seconds, and else of frames.
"""

import math
import random
import statistics
from dataclasses import asdict, replace

from amc.errors import UserError
from amc.training.spec import TrainingSpec
from tune.options import SearchOptions
from tune.spaces.space import Params
from tune.strategies.base import Situation, Strategy, choose, proposal, stored_plan
from tune.strategies.budget import Capacity, Plan
from tune.study.proposer import Proposer, config_key
from tune.study.records import Record
from tune.study.study import Study

_RUNGS_KEY = "ladder"
"""Under which the journal has the rungs' allowances."""
_EPOCHS = {True: 100, False: 30}
"""The most in one trial, with `--time` and without."""
_FACTOR = 4
_LONG_SHARE = 0.32
"""Of the time, for one long trial."""
_FEWEST_STEPS = 100
"""A model that cannot take this many in a short trial would show nothing in it."""
_VALIDATION_SHARE = 0.003
"""Of the time, for one validation: a seventh of a short trial."""
_MOST_EVALUATIONS = (1, 3, 8)
_TEMPERATURE = 0.01
"""A model that trails the leader by this much accuracy gets 1/e as many new configurations."""
_HOPELESS = 0.06
"""A trial that trails the best of its rung by this much accuracy is not promoted."""
_SAFETY = 0.88


class AcrossModels(Strategy):
    def __init__(self, proposers: list[Proposer], full_plan: Plan, options: SearchOptions) -> None:
        """The models come in the order in which they are first tried. The first must allow some configuration."""
        if not options.prune:
            raise UserError("auto prunes nothing, so --no-prune has no meaning for it.")
        self._proposers = {each.space.model: each for each in proposers}
        self._full_plan = replace(full_plan, epochs=options.epochs or _EPOCHS[options.time is not None])
        self.spaces = {each.space.model: replace(each.space, prefix=f"{each.space.model}/") for each in proposers}
        configs = [next(proposers[0].candidates()), *(each.space.config({}) for each in proposers[1:])]
        self.examples = [self._full_plan.spec(*pair, options.seed) for pair in zip(self.spaces, configs, strict=True)]
        self.shown = ["model", "role", "parameters", "lr"]
        self._spent: set[str] = set()
        """Models that are too slow for a short trial, or whose space has run out."""

    def propose(self, study: Study, situation: Situation) -> Record | None:
        allowances = self._allowances(study, situation)
        if not situation.capacity.measured and (before := study.get(_RUNGS_KEY).get("capacity")):
            situation = replace(situation, capacity=Capacity(**before))  # A timed search is extended by trials.

        def trial(spec: TrainingSpec, rung: int, allowance: float) -> Record:
            planned = self._planned(study, situation, spec, rung, allowance)
            return proposal(study, self.spaces[spec.model], planned, rung=rung)

        def explore(rung: int, allowance: float) -> Record | None:
            spec = self._explore(study, situation, rung, allowance)
            return trial(spec, rung, allowance) if spec else None

        left, finalist = _SAFETY * situation.seconds_left, _promotable(study, 1, 1) or _promotable(study, 0, 1)
        last_trials = math.ceil(min(situation.slots, (len(study.records) + situation.trials_left) / 8))
        if left < 1.15 * allowances[2] or situation.trials_left <= last_trials:  # The end goes to the leaders.
            if left < allowances[1] and situation.winner_in_sight:
                return None
            allowance = min(max(allowances[0], left), 1.5 * allowances[2]) if left < math.inf else allowances[2]
            return trial(finalist, 2, allowance) if finalist else explore(2, allowance)

        for rung in (1, 0):
            if spec := _promotable(study, rung, _FACTOR):
                return trial(spec, rung + 1, allowances[rung + 1])
        return explore(0, allowances[0]) or (trial(finalist, 2, allowances[2]) if finalist else None)

    def _allowances(self, study: Study, situation: Situation) -> list[float]:
        """For each rung, in seconds or in frames. They are settled once."""
        if not study.get("plan"):
            plan, capacity, seconds = self._full_plan, situation.capacity, situation.seconds_left
            long, least = float(plan.epochs * plan.epoch_frames), 0.0
            if seconds < math.inf:
                plan = plan.scored_within(seconds, capacity, _VALIDATION_SHARE)
                long = max(0.1, min(_LONG_SHARE * seconds, plan.trial_seconds(capacity, 1)))
                fewest = _FEWEST_STEPS * self.examples[0].config["batch_size"]
                least = capacity.start_seconds + 2 * fewest / capacity.train_speed
            allowances = [min(long, max(least, long / _FACTOR**n)) for n in (2, 1, 0)]
            study.set(_RUNGS_KEY, {"timed": seconds < math.inf, "allowances": allowances, "capacity": asdict(capacity)})
            study.set("plan", asdict(plan))
            amounts = ", ".join(f"{a:,.0f}" for a in allowances) + (" seconds" if seconds < math.inf else " frames")
            situation.notify(f"Trials train for {amounts}: the better, the longer.")
        if not _timed(study) and situation.seconds < math.inf:
            raise UserError("This search began without --time, and so counts trials. Extend it with --trials.")
        return list(study.get(_RUNGS_KEY)["allowances"])

    def _explore(self, study: Study, situation: Situation, rung: int, allowance: float) -> TrainingSpec | None:
        """A new configuration: each model's best known one, and then mostly those of the models that lead."""
        tried = {record.spec.model for record in study.records if record.rung is not None}
        # Where `--epochs` or the time leaves every model few steps, that counts against none of them.
        tolerated = max(1, 3 * min((_shortfall(r.spec) for r in study.records if r.rung == 0), default=math.inf))
        while model := self._next_model(study, tried, finishing=rung > 0):
            base = replace(self.examples[0], model=model)

            def shortfall(config: Params, base: TrainingSpec = base) -> float:
                return _shortfall(self._planned(study, situation, replace(base, config=config), rung, allowance))

            options = self._proposers[model].candidates(study.records)
            if not _timed(study) or not situation.winner_in_sight:
                config = next(options, None)
            elif model in tried:
                config = choose(options, shortfall, preferred=1, limit=math.inf)
            elif (config := next(options, None)) and shortfall(config) > tolerated:
                situation.notify(f"{model} is left out: it would take too few steps in the time.")
                config = None
            if config:
                return replace(base, config=config)
            self._spent.add(model)
        return None

    def _next_model(self, study: Study, tried: set[str], *, finishing: bool) -> str | None:
        models = [model for model in self.spaces if model not in self._spent]
        if not finishing and (untried := [model for model in models if model not in tried]):
            return untried[0]
        best: dict[str, float] = {}
        for record in study.leaders:
            if record.rung == 0 and record.spec.model in models:
                best.setdefault(record.spec.model, record.val_accuracy)
        if not best:
            return next(iter(models), None)
        weights = [math.exp((score - max(best.values())) / _TEMPERATURE) for score in best.values()]
        return random.Random(f"{self.examples[0].seed} {len(study.records)}").choices(list(best), weights)[0]

    def _planned(
        self, study: Study, situation: Situation, spec: TrainingSpec, rung: int, allowance: float
    ) -> TrainingSpec:
        """`spec`, as long as `allowance` lets it be."""
        full, capacity, evaluations, frames = stored_plan(study), situation.capacity, _MOST_EVALUATIONS[rung], allowance
        assert full
        if _timed(study):
            validation = full.val_frames * capacity.validation_cost
            affordable = max(0, allowance - capacity.start_seconds) / self._frame_seconds(study, capacity, spec)
            evaluations = max(1, min(evaluations, int(affordable / (10 * validation))))
            frames = min(max(affordable - evaluations * validation, affordable / 2), full.epochs * full.epoch_frames)
        epochs = max(1, min(evaluations, int(frames / full.epoch_frames)))
        return replace(spec, epochs=epochs, epoch_frames=max(64, int(frames / epochs)), val_frames=full.val_frames)

    def _frame_seconds(self, study: Study, capacity: Capacity, spec: TrainingSpec) -> float:
        """From the latest trials of the same network, or else of the same model, or else from the first example."""
        shape = self.spaces[spec.model].shape
        every = [r for r in study.records if r.status == "complete" and r.frames]
        done = [r for r in every if r.spec.model == spec.model]
        done = [r for r in done if shape(r.spec.config) == shape(spec.config)] or done
        if not (done or capacity.measured):
            done = [r for r in every if r.spec.model in self.spaces]
        if not done:
            return self.cost(spec) / capacity.train_speed
        return statistics.median(
            self.cost(spec, r.spec)
            * r.seconds
            / (r.frames + len(r.history) * (r.spec.val_frames or 0) * capacity.validation_cost)
            for r in done[-5:]
        )


def _timed(study: Study) -> bool:
    return bool(study.get(_RUNGS_KEY)["timed"])


def _shortfall(spec: TrainingSpec) -> float:
    """Above 1, it takes too few steps to show anything."""
    return float(_FEWEST_STEPS * spec.config["batch_size"] / (spec.epochs * (spec.epoch_frames or 1)))


def _promotable(study: Study, rung: int, one_in: int) -> TrainingSpec | None:
    """The best that has not gone higher, among that share of a rung's trials."""
    ranked = [record for record in study.leaders if record.rung == rung]
    higher = {(r.spec.model, config_key(r.spec.config)) for r in study.records if (r.rung or 0) > rung}
    top = (r.spec for r in ranked[: len(ranked) // one_in] if r.val_accuracy > ranked[0].val_accuracy - _HOPELESS)
    return next((spec for spec in top if (spec.model, config_key(spec.config)) not in higher), None)
