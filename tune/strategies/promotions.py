"""Many short trainings, of which the best go on from their weights for longer.

This is asynchronous successive halving (Li et al., 2020), with a warm restart (Loshchilov and Hutter, 2017) at each
promotion. Pruning at a common epoch would suit neither networks whose epochs differ fiftyfold in cost, nor schedules
that have not cooled by then. Here each trial runs a whole schedule within its rung's allowance.
"""

import math
from dataclasses import replace
from itertools import chain

from amc.errors import UserError
from amc.models.base import IMPAIRMENTS
from tune.options import SearchOptions
from tune.strategies.base import Situation, Strategy, proposal
from tune.strategies.budget import Plan
from tune.strategies.exploration import Exploration
from tune.strategies.rungs import FACTOR, LONG, Rungs
from tune.study.proposer import Proposer
from tune.study.records import Record
from tune.study.study import Study

_EPOCHS = {True: 200, False: 30}
"""The most for a configuration over all its trials, with `--time` and without."""
_HOPELESS = 0.06
"""A trial that trails the best of its rung by this much accuracy is not promoted."""
_ENDGAME = 1.3
"""Long allowances. With less time left, every free device goes to a leader."""


class Promotions(Strategy):
    def __init__(self, proposers: list[Proposer], full_plan: Plan, options: SearchOptions) -> None:
        """The likely winner comes first, and must allow some configuration."""
        if not options.prune:
            raise UserError("auto prunes nothing, so --no-prune has no meaning for it.")
        self._full_plan = replace(full_plan, epochs=options.epochs or _EPOCHS[options.time is not None])
        spaces = [each.space for each in proposers]
        several = len({space.model for space in spaces}) > 1
        # Trained weights fix the network, so a model's widest space is the one without them.
        widest = {space.model: space for space in sorted(spaces, key=lambda space: space.init is None)}
        self.spaces = {s.model: replace(widest[s.model], prefix=f"{s.model}/" * several) for s in spaces}
        config = next(chain(proposers[0].starts([], default=not several), proposers[0].candidates()))
        first = self._full_plan.spec(spaces[0].model, config, options.seed)
        others = (self._full_plan.spec(model, space.config({}), options.seed) for model, space in self.spaces.items())
        self.examples = [first, *(spec for spec in others if spec.model != first.model)]
        self.shown = ["model", "role", "init", "parameters", "lr"] if several else ["role", *spaces[0].distributions]
        self._exploration = Exploration(proposers, first, self.cost)

    def propose(self, study: Study, situation: Situation) -> Record | None:
        unsettled = not Rungs.stored(study)
        rungs = Rungs.settled(study, situation, self._full_plan, self.examples[0].config["batch_size"])
        if unsettled:  # Only now is it known how long the winner's test will take.
            left = situation.seconds_left - self.closing_seconds(study, situation.capacity)
            situation = replace(situation, seconds_left=left)

        def trial(rung: int, parent: Record | None = None) -> Record | None:
            rung, allowance = rungs.granted(rung, situation)
            if not (spec := parent.spec if parent else self._exploration.draw(study, situation, rungs, allowance)):
                return None
            spec = rungs.planned(spec, rung, allowance, situation, parent)
            return proposal(study, self.spaces[spec.model], spec, rung=rung, parent=parent and parent.trial)

        if rungs.spent(situation):
            return None
        finalist = next(iter(_continuable(study, rungs)), None)
        last_trials = math.ceil(min(situation.slots, (len(study.records) + situation.trials_left) / 8))
        if situation.seconds_left < _ENDGAME * rungs.allowances[LONG] or situation.trials_left <= last_trials:
            return trial(LONG, finalist)
        if self._exploration.opening(study):
            return trial(0)
        # The likely winner need not wait for rivals, as long as half of the devices go on looking for one.
        long_ones = sum(study.records[number].rung == LONG for number in study.unfinished())
        if long_ones < max(1, situation.slots // 2):
            if finalist and finalist.rung == LONG and rungs.granted(LONG, situation)[1] > rungs.allowances[LONG]:
                return trial(LONG, finalist)
            contested = any(study.records[number].rung == 1 for number in study.unfinished())
            if parent := _promotable(study, rungs, 1, int(rungs.timed and situation.slots > 1 and not contested)):
                return trial(LONG, parent)
        if parent := _promotable(study, rungs, 0, at_least=int(rungs.timed)) or _late_bloomer(study, rungs):
            return trial(1, parent)
        return trial(0) or (finalist and trial(LONG, finalist))

    def worth_keeping(self, study: Study) -> list[Record]:
        rungs = Rungs.stored(study)
        waiting = _continuable(study, rungs) if rungs else []
        parents = (study.records[number].parent for number in study.unfinished())
        return super().worth_keeping(study) + waiting + [study.records[n] for n in parents if n is not None]


def _continuable(study: Study, rungs: Rungs) -> list[Record]:
    """Best first, the trials that are worth going on from, and that nothing has gone on from yet."""
    parents = {record.parent for record in study.records}
    best = {record.rung: record.val_accuracy for record in reversed(study.leaders)}
    near = (r for r in study.leaders if r.rung is not None and r.val_accuracy > best[r.rung] - _HOPELESS)
    return [record for record in near if record.trial not in parents and rungs.has_room(record)]


def _late_bloomer(study: Study, rungs: Rungs) -> Record | None:
    """The best short trial with impairments, until one has gone on. They pay only in longer trainings."""

    def impaired(record: Record) -> bool:
        return record.spec.config["augment"] and any(record.spec.config[name] for name in IMPAIRMENTS)

    if not rungs.timed or any(record.rung and impaired(record) for record in study.records):
        return None
    return next((record for record in _continuable(study, rungs) if record.rung == 0 and impaired(record)), None)


def _promotable(study: Study, rungs: Rungs, rung: int, at_least: int) -> Record | None:
    """The best of those among the top quarter of a rung."""
    ranked = [record.trial for record in study.leaders if record.rung == rung]
    top = set(ranked[: max(at_least, len(ranked) // FACTOR)])
    return next((record for record in _continuable(study, rungs) if record.trial in top), None)
