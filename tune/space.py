"""Search spaces: a TOML file with a list of choices, or a range, for each hyperparameter."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from amc.data.dataset import Dataset
from amc.data.prepare import Location
from amc.data.source import Ids
from amc.errors import UserError, unknown
from amc.models import MODELS, configure, parse_settings
from amc.models.base import Config
from tune.cost import Constraints, Shape

Entries = dict[str, dict[str, Any]]

AUTO = "auto"
_BUILT_IN = Path(__file__).with_name("spaces")
_SNR_SETTINGS = ("min_train_snr", "gate_snr")


def read_spaces(model: str, file: Location | None, settings: Mapping[str, Any]) -> dict[str, Entries]:
    """By model, the checked entries of `file` or of the built-in spaces. For `auto`, a file has a table for each."""
    if not file:
        return {name: _built_in(name, settings) for name in (MODELS if model == AUTO else [model])}
    try:
        written = _read(Path(file).expanduser())
        tables = written if model == AUTO else {model: written}
        if model == AUTO and not (tables and all(t in MODELS and isinstance(v, dict) for t, v in tables.items())):
            raise UserError(f"for auto, give a table for each model, such as [lagnet]. They are: {', '.join(MODELS)}.")
        return {name: _entries(name, table) for name, table in tables.items()}
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError, UserError) as error:
        raise UserError(f"Cannot use the space {file}: {error}") from None


def _built_in(model: str, settings: Mapping[str, Any]) -> Entries:
    """The model's own space, and what it leaves open of the recipe's. A user's own model has only the latter."""
    own = _read(_BUILT_IN / f"{model}.toml") if model in MODELS else {}
    entries = _entries(model, own | _read(_BUILT_IN / "recipe.toml") | own)
    idle = set() if settings.get("augment", True) else {"rotate", "flip", "shift"}
    if settings.get("recipe") == "paper":
        idle = Config.model_fields.keys() - {"lr", "min_train_snr"}
    return {name: entry for name, entry in entries.items() if name not in idle}


def _read(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text(encoding="utf-8-sig"))


def _entries(model: str, table: dict[str, Any]) -> Entries:
    return {name: _entry(model, name, value) for name, value in table.items()}


def _entry(model: str, name: str, value: Any) -> dict[str, Any]:
    """An entry in its long form, its values of the hyperparameter's own type."""
    entry = value if isinstance(value, dict) else {"choices": value if isinstance(value, list) else [value]}
    keys = ("start", "at_length", *(["choices"] if "choices" in entry else ["low", "high", "step", "log"]))
    for key in entry.keys() - keys:
        raise unknown(f"key for {name}", key, keys)

    def typed(value: Any) -> Any:
        return parse_settings(model, {name: value})[name]

    try:
        if "choices" in entry:
            if not isinstance(entry["choices"], list):
                raise ValueError("choices must be a list")
            entry = entry | {"choices": [typed(choice) for choice in entry["choices"]]}
        elif entry.keys() >= {"low", "high"}:
            entry = entry | {"low": typed(entry["low"]), "high": typed(entry["high"])}
        else:
            raise ValueError("give choices, or low and high")
        _distribution(entry, length=1024)
        if "start" in entry:
            entry = entry | {"start": typed(entry["start"])}
    except (ValueError, TypeError, ZeroDivisionError) as error:
        raise UserError(f"{name} is not valid: {error}") from None
    return entry


def _scaled(entry: dict[str, Any], length: int, value: Any) -> Any:
    return max(1, round(value * length / entry["at_length"])) if "at_length" in entry else value


def _distribution(entry: dict[str, Any], length: int) -> BaseDistribution:
    scaled = partial(_scaled, entry, length)
    if "choices" in entry:
        return CategoricalDistribution(list(dict.fromkeys(map(scaled, entry["choices"]))))
    low, high, log = scaled(entry["low"]), scaled(entry["high"]), entry.get("log", False)
    if type(low) is int:
        if not isinstance(entry.get("step", 1), int):
            raise ValueError("step must be a whole number")
        return IntDistribution(low, high, log, entry.get("step", 1))
    if type(low) is not float:
        raise ValueError("a range needs numbers; give choices")
    return FloatDistribution(low, high, log, entry.get("step"))


@dataclass(frozen=True, kw_only=True)
class Space:
    """A space, fitted to a dataset."""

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

    @classmethod
    def fit(cls, model: str, entries: Entries, fixed: dict[str, Any], dataset: Dataset, train: Ids) -> "Space":
        distributions = {
            name: _distribution(entry, dataset.length)
            for name, entry in entries.items()
            if name not in fixed and (dataset.snr_levels or name not in _SNR_SETTINGS)
        }
        highest_snr = float(np.max(dataset.snrs[train]))
        lowest_cut = getattr(distributions.get("min_train_snr"), "low", -np.inf)
        if lowest_cut > highest_snr:
            del distributions["min_train_snr"]
        return cls(
            model=model,
            length=dataset.length,
            classes=len(dataset.classes),
            distributions=distributions,
            start={
                name: _scaled(entries[name], dataset.length, entries[name]["start"])
                for name in distributions
                if "start" in entries[name]
            },
            fixed=fixed,
            highest_snr=highest_snr,
        )

    def shape(self, config: dict[str, Any]) -> Shape:
        return Shape.of(self.model, config, self.length, self.classes)

    def allows(self, config: dict[str, Any]) -> bool:
        return self.constraints.allow(self.shape(config))

    def config(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Every hyperparameter of the trial with these `params`. Raises UserError if it is impossible."""
        config = configure(self.model, {**params, **self.fixed}, self.length)
        if config.min_train_snr is not None and not config.min_train_snr <= self.highest_snr:
            raise UserError(f"min_train_snr={config.min_train_snr:g} leaves no training frames.")
        return config.model_dump()

    def params(self, config: Mapping[str, Any]) -> dict[str, Any]:
        """Those values of `config` that lie in the space."""
        return {name: config[name] for name, d in self.distributions.items() if _holds(d, config[name])}


def _holds(distribution: BaseDistribution, value: Any) -> bool:
    try:
        return distribution._contains(distribution.to_internal_repr(value))
    except ValueError:
        return False
