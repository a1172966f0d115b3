"""The search across models: many short trainings, and longer ones for the configurations that did best.

Pruning at a common epoch would suit neither models whose epochs differ fiftyfold in cost, nor schedules that
have not cooled by then. Here each trial runs a whole schedule within its rung's allowance, and a promotion trains
the configuration again with four times as much. Under `--time` the allowance is one of seconds, and else of frames.
"""

import math
import random
import statistics
from dataclasses import asdict, replace

from amc.console import note
from amc.errors import UserError
from amc.runs.tables import TrialRecord
from tune.budget import Capacity, Plan
from tune.cost import Shape, relative_cost
from tune.proposals import Config, candidates, choose, config_key
from tune.space import Space
from tune.strategy import Situation, Strategy, planned, reference_role, stored_plan
from tune.study import Study

RUNGS = ("short", "medium", "long")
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


class Ladder(Strategy):
    def __init__(self, spaces: dict[str, Space], full_plan: Plan, seed: int) -> None:
        """`spaces` come in the order in which they are first tried. Each must allow some configuration."""
        self._spaces, self._full_plan, self._seed = spaces, full_plan, seed
        first = next(iter(spaces.values()))
        config = next(candidates(None, first, seed))
        task = planned(first, config, full_plan, seed)
        self.examples = [
            task,
            *(replace(task, model=s.model, config=s.config({})) for s in spaces.values() if s is not first),
        ]
        self._reference_shape = first.shape(config)
        self.searched = ["model", "role", "parameters", "lr"]
        self._spent: set[str] = set()
        """Models that are too slow for a short trial, or whose space has run out."""

    def propose(self, study: Study, situation: Situation) -> int | None:
        allowances = self._allowances(study, situation)
        if not study.records and situation.trials_left > 1:
            space = self._spaces.get("ctgnet") or self._spaces[self.reference.model]
            return self._add(study, situation, space, space.config({}), 1, allowances[1], reference_role(space.model))

        left = _SAFETY * situation.seconds_left
        last_trials = math.ceil(min(situation.slots, (len(study.records) + situation.trials_left) / 8))
        if left < 1.15 * allowances[2] or situation.trials_left <= last_trials:  # The end goes to the leaders.
            if left < allowances[1] and situation.winner_in_sight:
                return None
            allowance = max(allowances[0], left) if left < math.inf else allowances[2]
            allowance = min(allowance, 1.5 * allowances[2])
            if finalist := self._finalist(study):
                return self._add(study, situation, self._spaces[finalist.model], finalist.config, 2, allowance)
            return self._explore(study, situation, 2, allowance)

        for rung in (1, 0):
            if record := self._promotable(study, rung):
                space = self._spaces[record.model]
                return self._add(study, situation, space, record.config, rung + 1, allowances[rung + 1])
        if (number := self._explore(study, situation, 0, allowances[0])) is not None:
            return number
        if record := self._finalist(study):
            return self._add(study, situation, self._spaces[record.model], record.config, 2, allowances[2])
        return None

    def closing_seconds(self, study: Study, capacity: Capacity) -> float:
        plan, leaders = stored_plan(study), study.leaders()
        cost = relative_cost(self._shape(leaders[0]), self._reference_shape) if leaders else 1
        return plan.closing_seconds(capacity, cost) if plan else 0

    def _allowances(self, study: Study, situation: Situation) -> list[float]:
        """For each rung, in seconds or in frames. They are settled once."""
        if not study.get("plan"):
            plan, capacity, seconds = self._full_plan, situation.capacity, situation.seconds_left
            long, least = float(plan.epochs * plan.epoch_frames), 0.0
            if seconds < math.inf:
                plan = plan.scored_within(seconds, capacity, _VALIDATION_SHARE)
                long = max(0.1, min(_LONG_SHARE * seconds, plan.trial_seconds(capacity, 1)))
                least = (
                    capacity.start_seconds
                    + 2 * _FEWEST_STEPS * self.reference.config["batch_size"] / capacity.train_speed
                )
            allowances = [min(long, max(least, long / _FACTOR**n)) for n in (2, 1, 0)]
            study.set("ladder", {"timed": seconds < math.inf, "allowances": allowances})
            study.set("plan", asdict(plan))
            unit = "seconds" if seconds < math.inf else "frames"
            note(f"Trials train for {', '.join(f'{a:,.0f}' for a in allowances)} {unit}: the better, the longer.")
        ladder = study.get("ladder")
        if not ladder["timed"] and situation.seconds < math.inf:
            raise UserError("This search began without --time, and so counts trials. Extend it with --trials.")
        return list(ladder["allowances"])

    def _promotable(self, study: Study, rung: int, *, everyone: bool = False) -> TrialRecord | None:
        """The best in the top quarter of a rung, or of `everyone` on it, that has not gone higher."""
        ranked = [record for record in study.leaders() if record.role == RUNGS[rung]]
        higher = {(r.model, config_key(r.config)) for r in study.records if r.role in RUNGS[rung + 1 :]}
        top = ranked if everyone else ranked[: len(ranked) // _FACTOR]
        top = [record for record in top if record.val_accuracy > ranked[0].val_accuracy - _HOPELESS]
        return next((record for record in top if (record.model, config_key(record.config)) not in higher), None)

    def _finalist(self, study: Study) -> TrialRecord | None:
        """The next for a long trial, when no place in the top quarter is asked of it."""
        return self._promotable(study, 1, everyone=True) or self._promotable(study, 0, everyone=True)

    def _explore(self, study: Study, situation: Situation, rung: int, allowance: float) -> int | None:
        """A new configuration: each model's best known one, and then mostly those of the models that lead."""
        while space := self._next_space(study, finishing=rung > 0):

            def shortfall(config: Config, space: Space = space) -> float:
                plan = self._plan(study, situation, space.shape(config), rung, allowance)
                return _FEWEST_STEPS * config["batch_size"] / (plan.epochs * plan.epoch_frames)

            options = candidates(study, space, self._seed, f"{space.model}/")
            if not study.get("ladder")["timed"] or not situation.winner_in_sight:
                config = next(options, None)
            elif any(record.model == space.model and record.role in RUNGS for record in study.records):
                config = choose(options, shortfall, preferred=1, limit=math.inf)
            elif (config := next(options, None)) and shortfall(config) > max(1, 3 * self._least_shortfall(study)):
                note(f"{space.model} is left out: it would take too few steps in the time.")
                config = None
            if config:
                return self._add(study, situation, space, config, rung, allowance)
            self._spent.add(space.model)
        return None

    def _least_shortfall(self, study: Study) -> float:
        """Where `--epochs` or the time leaves every model few steps, that counts against none of them."""
        short = [r for r in study.records if r.role == RUNGS[0]]
        return min(
            (_FEWEST_STEPS * r.config["batch_size"] / (r.planned_epochs * r.epoch_frames) for r in short),
            default=math.inf,
        )

    def _next_space(self, study: Study, *, finishing: bool) -> Space | None:
        models = [model for model in self._spaces if model not in self._spent]
        tried = {record.model for record in study.records if record.role in RUNGS}
        if not models:
            return None
        if not finishing and (untried := [model for model in models if model not in tried]):
            return self._spaces[untried[0]]
        best: dict[str, float] = {}
        for record in study.leaders():
            if record.role == RUNGS[0] and record.model in models:
                best.setdefault(record.model, record.val_accuracy)
        if not best:
            return self._spaces[models[0]]
        weights = [math.exp((score - max(best.values())) / _TEMPERATURE) for score in best.values()]
        return self._spaces[random.Random(f"{self._seed} {len(study.records)}").choices(list(best), weights)[0]]

    def _add(
        self,
        study: Study,
        situation: Situation,
        space: Space,
        config: Config,
        rung: int,
        allowance: float,
        role: str | None = None,
    ) -> int:
        plan = self._plan(study, situation, space.shape(config), rung, allowance)
        params, distributions = (
            {f"{space.model}/{name}": value for name, value in named.items()}
            for named in (space.params(config), space.distributions)
        )
        return study.add(planned(space, config, plan, self._seed, role or RUNGS[rung]), params, distributions)

    def _plan(self, study: Study, situation: Situation, shape: Shape, rung: int, allowance: float) -> Plan:
        full, capacity, evaluations = stored_plan(study), situation.capacity, _MOST_EVALUATIONS[rung]
        assert full
        frames = allowance
        if study.get("ladder")["timed"]:
            validation = self._validation_frames(full.val_frames, capacity)
            affordable = max(0, allowance - capacity.start_seconds) / self._frame_seconds(study, capacity, shape)
            evaluations = max(1, min(evaluations, int(affordable / (10 * validation))))
            frames = min(max(affordable - evaluations * validation, affordable / 2), full.epochs * full.epoch_frames)
        epochs = max(1, min(evaluations, int(frames / full.epoch_frames)))
        return replace(full, epochs=epochs, epoch_frames=max(64, int(frames / epochs)))

    def _frame_seconds(self, study: Study, capacity: Capacity, shape: Shape) -> float:
        """From the latest trials of the same network, or else of the same model, or else from the reference."""
        done = [r for r in study.records if r.model == shape.model and r.status == "complete" and r.frames]
        done = [r for r in done if self._shape(r) == shape] or done
        if not done:
            return relative_cost(shape, self._reference_shape) / capacity.train_speed
        return statistics.median(
            relative_cost(shape, self._shape(r))
            * r.seconds
            / (r.frames + len(r.history) * self._validation_frames(r.val_frames or 0, capacity))
            for r in done[-5:]
        )

    def _validation_frames(self, val_frames: int, capacity: Capacity) -> float:
        """The training frames that take as long as a validation."""
        return val_frames * capacity.lanes * capacity.train_speed / capacity.val_speed

    def _shape(self, record: TrialRecord) -> Shape:
        return self._spaces[record.model].shape(record.config)
