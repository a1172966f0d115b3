"""A space, fitted to a dataset."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.trial import create_trial

from amc.data.dataset import Dataset
from amc.data.source import Ids
from amc.errors import UserError
from amc.models import configure, network_class
from tune.spaces.cost import Constraints, Shape
from tune.spaces.parser import BINDING, STARTS, Entries, distribution, scaled

Params = dict[str, Any]

_SNR_SETTINGS = ("min_train_snr", "gate_snr")


@dataclass(frozen=True)
class Space:
    model: str
    length: int
    classes: int
    distributions: dict[str, BaseDistribution]
    start: dict[str, Any]
    """Where the best configuration that is known beforehand departs from the defaults."""
    fixed: dict[str, Any]
    highest_snr: float
    """Among the training frames; NaN if they have none."""
    constraints: Constraints = Constraints()  # noqa: RUF009
    prefix: str = ""
    """Of its hyperparameters' names, in a study of several models."""
    listed: list[Params] = field(default_factory=list)
    """Further starts that its file lists."""
    earlier: list[Params] = field(default_factory=list)
    """What earlier searches found, best first."""
    init: str | None = None
    """The stored model whose weights its trials start from, as the user named it."""
    required: Params = field(default_factory=dict)
    """What stands in for the defaults that a user's own model lacks: the start, or else the first value."""

    @classmethod
    def fit(cls, model: str, entries: Entries, fixed: dict[str, Any], dataset: Dataset, train: Ids) -> Space:
        listed, entries = entries.get(STARTS, {}).get(STARTS, []), {n: e for n, e in entries.items() if n != STARTS}
        distributions = {
            name: distribution(entry, dataset.length)
            for name, entry in entries.items()
            if name not in fixed and (dataset.snr_levels or name not in _SNR_SETTINGS)
        }
        highest_snr = float(np.max(dataset.snrs[train]))
        lowest_cut = getattr(distributions.get("min_train_snr"), "low", -np.inf)
        if lowest_cut > highest_snr:
            del distributions["min_train_snr"]
        known = {name: entries[name] for name in distributions if "start" in entries[name]}
        start = {name: scaled(entry, dataset.length, entry["start"]) for name, entry in known.items()}
        sizes = dataset.length, len(dataset.classes)
        first = {name: _nearest(d, None) for name, d in distributions.items()} | start | next(iter(listed), {})
        required = {name: first[name] for name in network_class(model).Config.REQUIRED if name in first}
        space = cls(model, *sizes, distributions, start, fixed, highest_snr, listed=listed, required=required)
        with suppress(UserError):
            default = space.config({})
            outside = [name for name in distributions if BINDING in entries[name] and name not in space.params(default)]
            space = replace(
                space, start={name: _nearest(distributions[name], default[name]) for name in outside} | start
            )
        return space

    @property
    def starts(self) -> list[Params]:
        """What is tried before anything is drawn. A dataset without SNRs ignores the settings that need them."""
        own = [self.start | each for each in self.listed] or [self.start] * bool(self.start or not self.distributions)
        idle = _SNR_SETTINGS if np.isnan(self.highest_snr) else ()
        return [{name: value for name, value in each.items() if name not in idle} for each in self.earlier + own]

    def shape(self, config: dict[str, Any]) -> Shape:
        return Shape.of(self.model, config, self.length, self.classes)

    def allows(self, config: dict[str, Any]) -> bool:
        return self.constraints.allow(self.shape(config))

    def config(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Every hyperparameter of the trial with these `params`. Raises UserError if it is impossible."""
        config = configure(self.model, {**self.required, **params, **self.fixed}, self.length)
        if config.min_train_snr is not None and not config.min_train_snr <= self.highest_snr:
            raise UserError(f"min_train_snr={config.min_train_snr:g} leaves no training frames.")
        return config.model_dump()

    def best_known(self) -> Params:
        try:
            return self.params(self.config(self.starts[0])) if any(self.starts) else {}
        except UserError:
            return {}

    def params(self, config: Mapping[str, Any]) -> dict[str, Any]:
        """Those values of `config` that lie in the space."""
        return {name: config[name] for name, d in self.distributions.items() if _holds(d, config[name])}


def _nearest(allowed: Any, value: Any) -> Any:
    """Of the choices, or of a range's ends. Where nearness has no meaning, the first."""
    options = allowed.choices if isinstance(allowed, CategoricalDistribution) else (allowed.low, allowed.high)
    numeric = all(isinstance(each, int | float) for each in (value, *options))
    return min(options, key=lambda each: abs(each - value)) if numeric else options[0]


def _holds(allowed: BaseDistribution, value: Any) -> bool:
    try:
        create_trial(value=0, params={"": value}, distributions={"": allowed})
    except ValueError, TypeError:
        return False
    return True
