"""Search spaces: a TOML file with a list of choices, or a range, for each hyperparameter."""

import tomllib
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from amc.data.prepare import Location
from amc.errors import UserError, unknown
from amc.models import MODELS, parse_settings
from amc.models.base import AUGMENTATIONS, Config

Entries = dict[str, dict[str, Any]]

AUTO = "auto"
STARTS = "[[start]]"
"""The entry that holds the configurations which a file lists under that heading."""
_BUILT_IN = Path(__file__).parent


def read_spaces(model: str, file: Location | None, settings: Mapping[str, Any]) -> dict[str, Entries]:
    """By model, the checked entries of `file` or of the built-in spaces. For `auto`, a file has a table for each."""
    if file is None:
        return {name: _built_in(name, settings) for name in (MODELS if model == AUTO else [model])}
    if not file:
        raise UserError("--space is empty. Give a TOML file, or leave the option out for the built-in space.")
    try:
        written = _read(Path(file).expanduser())
        tables = written if model == AUTO else {model: written}
        if model == AUTO and not (tables and all(t in MODELS and isinstance(v, dict) for t, v in tables.items())):
            raise UserError(f"for auto, give a table for each model, such as [lagnet]. They are: {', '.join(MODELS)}.")
        if not written:
            raise UserError("it is empty. Give a range or choices, such as lr = [0.001, 0.003].")
        return {name: _entries(name, table) for name, table in tables.items()}
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError, UserError) as error:
        raise UserError(f"Cannot use the space {file}: {error}") from None


def _built_in(model: str, settings: Mapping[str, Any]) -> Entries:
    """The model's own space, and what it leaves open of the recipe's. A user's own model has only the latter."""
    own = _read(_BUILT_IN / f"{model}.toml") if model in MODELS else {}
    entries = _entries(model, own | _read(_BUILT_IN / "recipe.toml") | own)
    idle = set() if settings.get("augment", True) else set(AUGMENTATIONS)
    if settings.get("recipe") == "paper":
        idle = Config.model_fields.keys() - {"lr", "min_train_snr"}
    return {name: entry for name, entry in entries.items() if name not in idle}


def _read(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text(encoding="utf-8-sig"))


def _entries(model: str, table: dict[str, Any]) -> Entries:
    starts, listed = table.get("start"), {}
    if isinstance(starts, list) and starts and all(isinstance(each, dict) for each in starts):
        listed = {STARTS: {STARTS: [parse_settings(model, each) for each in starts]}}
    return {name: _entry(model, name, value) for name, value in table.items() if name != "start" or not listed} | listed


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
        distribution(entry, length=1024)
        if "start" in entry:
            entry = entry | {"start": typed(entry["start"])}
    except (ValueError, TypeError, ZeroDivisionError) as error:
        raise UserError(f"{name} is not valid: {error}") from None
    return entry


def scaled(entry: dict[str, Any], length: int, value: Any) -> Any:
    return max(1, round(value * length / entry["at_length"])) if "at_length" in entry else value


def distribution(entry: dict[str, Any], length: int) -> BaseDistribution:
    fit = partial(scaled, entry, length)
    if "choices" in entry:
        return CategoricalDistribution(list(dict.fromkeys(map(fit, entry["choices"]))))
    low, high, log = fit(entry["low"]), fit(entry["high"]), entry.get("log", False)
    if type(low) is int:
        if not isinstance(entry.get("step", 1), int):
            raise ValueError("step must be a whole number")
        return IntDistribution(low, high, log, entry.get("step", 1))
    if type(low) is not float:
        raise ValueError("a range needs numbers; give choices")
    return FloatDistribution(low, high, log, entry.get("step"))
