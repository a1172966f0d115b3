"""Choosing the next trial. A draw that is impossible, tried already or too slow costs no trial."""

import itertools
import json
import random
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.samplers import RandomSampler, TPESampler
from optuna.trial import TrialState

from amc.errors import UserError
from tune.space import Space
from tune.study import Study

Config = dict[str, Any]

_RANDOM_TRIALS = 6
_CHANGED = 4
"""Hyperparameters in which a proposal departs from the leader, on average. In a dozen dimensions, a draw that
changes them all nearly always spoils one."""
_UNGUIDED_EVERY = 3
"""Trials. TPE learns from trials near the leader, and alone would seldom try a choice that they lack."""
_GUIDED_DRAWS, _NEAR_DRAWS, _RANDOM_DRAWS, _COSTED_DRAWS = 8, 24, 500, 32


def candidates(study: Study | None, space: Space, seed: int, prefix: str = "") -> Iterator[Config]:
    """Possible configurations that the study lacks: the best known one, the sampler's favourites, random ones.

    They depend on the seed and the study alone, so a resumed search draws as an uninterrupted one would.
    `prefix` starts the names of this space's hyperparameters in a study of several models.
    """
    records = study.records if study else []
    seen = {config_key(record.config) for record in records if record.model == space.model}
    draws = _draws(study, space, zlib.crc32(f"{seed} {len(records)}".encode()), prefix)
    for params in itertools.chain([space.start] if space.start or not space.distributions else [], draws):
        try:
            config = space.config(params)
        except UserError:
            continue
        if config_key(config) not in seen:
            seen.add(config_key(config))
            if space.allows(config):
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


def config_key(config: Config) -> str:
    return json.dumps(config, sort_keys=True)


def _draws(study: Study | None, space: Space, seed: int, prefix: str) -> Iterator[dict[str, Any]]:
    history = study.snapshot() if study else optuna.create_study()
    trial = optuna.trial.create_trial(state=TrialState.RUNNING)
    varied: dict[str, BaseDistribution] = {prefix + n: d for n, d in space.distributions.items() if not d.single()}
    uniform, coin = RandomSampler(seed), random.Random(seed)
    ended = [
        r for r in (study.records if study else []) if r.model == space.model and r.status in ("complete", "pruned")
    ]
    leaders = [r for r in (study.leaders() if study else []) if r.model == space.model]
    informed = len(ended) >= _RANDOM_TRIALS
    centre = space.params(leaders[0].config) if informed and leaders else _known_best(space)

    def draw() -> dict[str, Any]:
        return {name: uniform.sample_independent(history, trial, name, d) for name, d in space.distributions.items()}

    def near(params: dict[str, Any]) -> dict[str, Any]:
        return params | {name: value for name, value in centre.items() if coin.random() * len(varied) > _CHANGED}

    # The constant liar counts running trials as poor ones, which keeps simultaneous proposals apart.
    guided = TPESampler(seed=seed, n_startup_trials=0, multivariate=True, constant_liar=True)
    for _ in range(_GUIDED_DRAWS if informed and len(ended) % _UNGUIDED_EVERY else 0):
        # The public `sample_relative` would also record the draw in a trial, and this one has none yet.
        favourite = guided._sample_relative(history, trial, varied)
        yield near(draw() | {name.removeprefix(prefix): value for name, value in favourite.items()})
    for _ in range(_NEAR_DRAWS):
        yield near(draw())
    for _ in range(_RANDOM_DRAWS):
        yield draw()


def _known_best(space: Space) -> dict[str, Any]:
    try:
        return space.params(space.config(space.start)) if space.start else {}
    except UserError:
        return {}
