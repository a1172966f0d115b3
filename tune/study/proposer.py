"""Proposing a model's next configuration, by Optuna's ask and tell.

A draw that is impossible, tried already or too slow must cost no trial. The sampler is therefore asked in a study
of its own, in memory, which is told what the search's trials of that model scored.
"""

import itertools
import random
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import optuna
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import TrialState

from amc.errors import UserError
from tune.spaces.space import Params, Space
from tune.study.records import Record, config_key
from tune.study.study import STATES

_RANDOM_TRIALS = 6
_CHANGED = 4
"""Hyperparameters in which a proposal departs from the leader, on average. In a dozen dimensions, a draw that
changes them all nearly always spoils one."""
_UNGUIDED_EVERY = 3
"""Trials. TPE learns from trials near the leader, and alone would seldom try a choice that they lack."""
_GUIDED_DRAWS, _NEAR_DRAWS, _RANDOM_DRAWS, _SAMPLER_DRAWS = 8, 24, 500, 100


class Proposer:
    def __init__(self, space: Space, seed: int, sampler: BaseSampler | None = None) -> None:
        """A user's `sampler` makes every draw. Otherwise they depend on the seed and the records alone."""
        self.space, self._seed, self._sampler = space, seed, sampler
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        self._drawn: list[tuple[optuna.Trial, Params]] = []
        self._trials: dict[int, optuna.Trial | None] = {}
        """By the record's number, its trial here until that has been told."""

    def own(self, records: Sequence[Record]) -> list[Record]:
        return [r for r in records if (r.spec.model, r.spec.init) == (self.space.model, self.space.init)]

    def starts(self, records: Sequence[Record], *, default: bool = False) -> Iterator[Params]:
        """Those that the records lack. The model's `default` configuration may count as the last."""
        return self._new(self.own(records), self.space.starts + [{}] * default)

    def candidates(self, records: Sequence[Record] = ()) -> Iterator[Params]:
        """Possible configurations that the records lack: the starts, the sampler's favourites, random ones."""
        own = self.own(records)
        self._tell([record for record in own if not record.rung])  # Longer trials would score higher for that alone.
        draws = self._draws(own, zlib.crc32(f"{self._seed} {len(records)}".encode()))
        return self._new(own, itertools.chain(self.space.starts, draws))

    def _new(self, own: list[Record], options: Iterable[Params]) -> Iterator[Params]:
        space, seen = self.space, {config_key(record.spec.config) for record in own}
        for params in options:
            try:
                config = space.config(params)
            except UserError:
                continue
            if config_key(config) not in seen:
                seen.add(config_key(config))
                if space.allows(config):
                    yield config

    def _draws(self, own: list[Record], seed: int) -> Iterator[Params]:
        space, uniform, coin = self.space, RandomSampler(seed), random.Random(seed)
        if self._sampler:
            yield from (self._ask({}) for _ in range(_SAMPLER_DRAWS))
            return
        ended = sum(record.status in ("complete", "pruned") and not record.rung for record in own)
        leaders = [r for r in own if r.status == "complete" and r.eligible and ended >= _RANDOM_TRIALS]
        centre = space.params(max(leaders, key=lambda r: r.val_accuracy).spec.config) if leaders else space.best_known()
        varied = sum(not distribution.single() for distribution in space.distributions.values())

        blank = optuna.trial.create_trial(state=TrialState.RUNNING)

        def draw() -> Params:
            return {
                name: uniform.sample_independent(self._study, blank, name, d) for name, d in space.distributions.items()
            }

        def kept() -> Params:
            return {name: value for name, value in centre.items() if coin.random() * varied > _CHANGED}

        # The constant liar counts running trials as poor ones, which keeps simultaneous proposals apart.
        self._study.sampler = TPESampler(seed=seed, n_startup_trials=0, multivariate=True, constant_liar=True)
        for _ in range(_GUIDED_DRAWS if ended >= _RANDOM_TRIALS and ended % _UNGUIDED_EVERY else 0):
            yield self._ask(kept())
        yield from (draw() | kept() for _ in range(_NEAR_DRAWS))
        yield from (draw() for _ in range(_RANDOM_DRAWS))

    def _ask(self, fixed: Params) -> Params:
        if fixed:
            self._study.enqueue_trial(fixed)
        trial = self._study.ask(self.space.distributions)
        self._drawn.append((trial, trial.params))
        return trial.params

    def _tell(self, own: list[Record]) -> None:
        """Each new record takes the draw that it came from, if any. The draws that nobody took have failed."""
        for record in own:
            if record.trial not in self._trials:
                params = self.space.params(record.spec.config)
                if taken := next((each for each in self._drawn if each[1] == params), None):
                    self._drawn.remove(taken)
                else:
                    self._study.enqueue_trial(params)
                trial = (
                    taken[0] if taken else self._study.ask({name: self.space.distributions[name] for name in params})
                )
                self._trials[record.trial] = trial
            if record.status in STATES and (untold := self._trials[record.trial]):
                if record.history:
                    untold.report(record.history[-1].val_accuracy, len(record.history))
                self._end(untold, STATES[record.status], record.val_accuracy if record.status == "complete" else None)
                self._trials[record.trial] = None
        while self._drawn:
            self._end(self._drawn.pop()[0], TrialState.FAIL, None)

    def _end(self, trial: optuna.Trial, state: TrialState, value: float | None) -> None:
        with suppress(RuntimeError):  # A sampler whose grid has run out asks to stop a loop that is not there.
            self._study.tell(trial, value, state)
