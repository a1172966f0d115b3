"""Choosing the next trial. A draw that is impossible, tried already or too slow costs no trial."""

import json
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import optuna
from optuna.samplers import RandomSampler, TPESampler
from optuna.trial import TrialState

from amc.errors import UserError
from tune.space import Space
from tune.study import Study

Config = dict[str, Any]

_RANDOM_TRIALS = 6
_GUIDED_DRAWS, _RANDOM_DRAWS, _COSTED_DRAWS = 8, 500, 32


def candidates(study: Study | None, space: Space, seed: int) -> Iterator[Config]:
    """Possible configurations that the study lacks: the sampler's favourites first, then random ones.

    They depend on the seed and the study alone, so a resumed search draws as an uninterrupted one would.
    """
    records = study.records if study else []
    seen = {_key(record.config) for record in records}
    for params in _draws(study, space, zlib.crc32(f"{seed} {len(records)}".encode())):
        try:
            config = space.config(params)
        except UserError:
            continue
        if _key(config) not in seen:
            seen.add(_key(config))
            yield config


def choose(
    options: Iterator[Config], seconds: Callable[[Config], float], preferred: float, limit: float
) -> Config | None:
    """The first option that takes at most `preferred` seconds, or else the quickest within `limit`."""
    within = []
    for _, config in zip(range(_COSTED_DRAWS), options, strict=False):
        needed = seconds(config)
        if needed <= min(preferred, limit):
            return config
        if needed <= limit:
            within.append(config)
    return min(within, key=seconds, default=None)


def _draws(study: Study | None, space: Space, seed: int) -> Iterator[dict[str, Any]]:
    history = study.snapshot() if study else optuna.create_study()
    trial = optuna.trial.create_trial(state=TrialState.RUNNING)
    varied = {name: d for name, d in space.distributions.items() if not d.single()}
    random = RandomSampler(seed)

    def draw() -> dict[str, Any]:
        return {name: random.sample_independent(history, trial, name, d) for name, d in space.distributions.items()}

    guided = TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS, multivariate=True, constant_liar=True)
    for _ in range(_GUIDED_DRAWS):
        # The public `sample_relative` would also record the draw in a trial, and this one has none yet.
        yield draw() | guided._sample_relative(history, trial, varied)
    for _ in range(_RANDOM_DRAWS):
        yield draw()


def _key(config: Config) -> str:
    return json.dumps(config, sort_keys=True)
