"""A fixed list of trainings, so that they too run in parallel and can be resumed."""

import math

from tune.strategies.base import Situation, Strategy
from tune.study.records import Record
from tune.study.study import Study


class Fixed(Strategy):
    def __init__(self, arms: list[Record]) -> None:
        # The longest first, so that the last to end is a short one.
        self._arms = sorted(
            arms, key=lambda r: -(r.latency_ms or math.inf) * r.spec.epochs * (r.spec.epoch_frames or 1)
        )
        specs = [arm.spec for arm in self._arms]
        self.examples = [next(s for s in specs if s.model == model) for model in dict.fromkeys(s.model for s in specs)]
        self.spaces, self.shown = {}, ["role"]

    def missing(self, study: Study) -> list[Record]:
        started = {record.arm for record in study.records}
        return [each for each in self._arms if each.arm not in started]

    def propose(self, study: Study, situation: Situation) -> Record | None:
        return next(iter(self.missing(study)), None)

    def worth_keeping(self, study: Study) -> list[Record]:
        return study.leaders
