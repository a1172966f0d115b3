"""Search spaces: a TOML file with a list of choices, or a range, for each hyperparameter."""

import tomllib
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from amc.data.prepare import Location
from amc.errors import UserError, unknown
from amc.models import MODELS, parse_settings, short_name
from amc.models.base import AUGMENTATIONS, Config

Entries = dict[str, dict[str, Any]]

AUTO = "auto"
STARTS = "[[start]]"
"""The entry that holds the configurations which a file lists under that heading."""
SEARCH_RECIPE = "search_recipe"
"""The key by which a file declines the recipe's search."""
BINDING = "binding"
"""The mark of an entry within which the starts stay."""
_BUILT_IN = Path(__file__).parent


def read_spaces(
    model: str, file: Location | None, settings: Mapping[str, Any], included: Sequence[str] = ()
) -> dict[str, Entries]:
    """By model, the entries of its built-in space, or those of `file` and the recipe's that it leaves open."""
    written = {} if file is None else _with_recipes(written_spaces(model, file, included), settings)
    if written.keys() - set(included):  # Tables for a user's own models alone leave the others as they are.
        return written
    return {name: _built_in(name, settings) for name in models_of(model, included)} | written


def models_of(model: str, included: Sequence[str] = ()) -> list[str]:
    """In the order in which they are first tried: the likely winner, the user's own, and the rest."""
    first, *rest = MODELS
    return [first, *included, *rest] if model == AUTO else [model]


def written_spaces(model: str, file: Location, included: Sequence[str] = ()) -> dict[str, Entries]:
    """By model, the checked entries of `file` alone. For `auto`, it has a table for each."""
    if not file:
        raise UserError("--space is empty. Give a TOML file, or leave the option out for the built-in space.")
    try:
        written = _read(Path(file).expanduser())
        tables = _by_model(written, included) if model == AUTO else {model: written}
        if not written.keys() - {SEARCH_RECIPE}:
            raise UserError("it is empty. Give a range or choices, such as lr = [0.001, 0.003].")
        return {name: _entries(name, table) for name, table in tables.items()}
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError, UserError) as error:
        raise UserError(f"Cannot use the space {file}: {error}") from None


def _by_model(written: dict[str, Any], included: Sequence[str]) -> dict[str, dict[str, Any]]:
    """A user's own model has the table of its class's name, and needs none."""
    names = {name: name for name in MODELS} | {short_name(model).rpartition(":")[2]: model for model in included}
    shared = {key: value for key, value in written.items() if key == SEARCH_RECIPE}
    tables = {key: value for key, value in written.items() if key not in shared}
    if not (tables and all(name in names and isinstance(table, dict) for name, table in tables.items())):
        raise UserError(f"for auto, give a table for each model, such as [lagnet]. They are: {', '.join(names)}.")
    found = {names[name]: shared | table for name, table in tables.items()}
    return dict(list(found.items())[:1]) | dict.fromkeys(included, shared) | found


def _with_recipes(written: dict[str, Entries], settings: Mapping[str, Any]) -> dict[str, Entries]:
    """So that a file which varies only the network does not leave its training untuned."""
    spaces = {}
    for model, entries in written.items():
        single = {name: entry["choices"][0] for name, entry in entries.items() if len(entry.get("choices", ())) == 1}
        built_in = {} if SEARCH_RECIPE in entries else _built_in(model, single | dict(settings))
        kept = {name: entry for name, entry in built_in.items() if name in Config.model_fields and name not in entries}
        # The recipe brings a start, which must not take a default that the file rules out.
        bound = {BINDING: True} if any("start" in entry for entry in kept.values()) else {}
        spaces[model] = {name: entry | bound for name, entry in entries.items() if name != SEARCH_RECIPE} | kept
    return spaces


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
    if not isinstance(searches_recipe := table.get(SEARCH_RECIPE, True), bool):
        raise UserError(f"{SEARCH_RECIPE} must be true or false.")
    names = [name for name in table if name != SEARCH_RECIPE and (name != "start" or not listed)]
    declined = {} if searches_recipe else {SEARCH_RECIPE: {"choices": [False]}}
    return {name: _entry(model, name, table[name]) for name in names} | listed | declined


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
    if type(low) is type(high) is int:
        if not isinstance(entry.get("step", 1), int):
            raise ValueError("step must be a whole number")
        return IntDistribution(low, high, log, entry.get("step", 1))
    if {type(low), type(high)} - {int, float}:
        raise ValueError("a range needs numbers; give choices")
    return FloatDistribution(float(low), float(high), log, entry.get("step"))
