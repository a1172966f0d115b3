"""Search spaces: a TOML file with a list of choices, or a range, for each hyperparameter."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from amc.data.dataset import Dataset
from amc.data.prepare import Location
from amc.data.splits import Split
from amc.errors import UserError, unknown
from amc.models import configure, parse_settings

Entries = dict[str, dict[str, Any]]

_SNR_SETTINGS = ("min_train_snr", "gate_snr")


def read_space(model: str, file: Location | None) -> Entries:
    """The checked entries of `file`, or of the model's own space."""
    path = Path(file).expanduser() if file else Path(__file__).with_name("spaces") / f"{model}.toml"
    try:
        written = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return {name: _entry(model, name, value) for name, value in written.items()}
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError, UserError) as error:
        raise UserError(f"Cannot use the space {path}: {error}") from None


def _entry(model: str, name: str, value: Any) -> dict[str, Any]:
    """An entry in its long form, its values of the hyperparameter's own type."""
    entry = value if isinstance(value, dict) else {"choices": value if isinstance(value, list) else [value]}
    keys = ("choices", "at_length") if "choices" in entry else ("low", "high", "step", "log", "at_length")
    for key in entry.keys() - keys:
        raise unknown(f"key for {name}", key, keys)

    def typed(value: Any) -> Any:
        return parse_settings(model, {name: None if value == "none" else value})[name]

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
    except (ValueError, TypeError, ZeroDivisionError) as error:
        raise UserError(f"{name} is not valid: {error}") from None
    return entry


def _distribution(entry: dict[str, Any], length: int) -> BaseDistribution:
    def scaled(value: Any) -> Any:
        return max(1, round(value * length / entry["at_length"])) if "at_length" in entry else value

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
    fixed: dict[str, Any]
    highest_snr: float
    """Among the training frames; NaN if they have none."""

    @classmethod
    def fit(cls, model: str, entries: Entries, fixed: dict[str, Any], dataset: Dataset, split: Split) -> "Space":
        distributions = {
            name: _distribution(entry, dataset.length)
            for name, entry in entries.items()
            if name not in fixed and (dataset.snr_levels or name not in _SNR_SETTINGS)
        }
        highest_snr = float(np.max(dataset.snrs[split.ids(dataset)["train"]]))
        lowest_cut = getattr(distributions.get("min_train_snr"), "low", -np.inf)
        if lowest_cut > highest_snr:
            del distributions["min_train_snr"]
        return cls(
            model=model,
            length=dataset.length,
            classes=len(dataset.classes),
            distributions=distributions,
            fixed=fixed,
            highest_snr=highest_snr,
        )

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
