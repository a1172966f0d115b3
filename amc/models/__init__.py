"""The models, by name."""

from collections.abc import Mapping, Sequence
from typing import Any, get_args

from pydantic import ValidationError

from amc.errors import UserError, unknown
from amc.models.base import FIELD_CONDITIONS, Config, Network
from amc.models.networks import MODELS as MODELS
from amc.models.own import is_own, own_network

_PLAIN_RECIPE: dict[str, Any] = {"schedule": "constant", "weight_decay": 0.0, "normalize": False, "augment": False}
_ALWAYS_STORED = {
    *("recipe", "lr", "batch_size", "schedule", "weight_decay", "label_smoothing", "normalize"),
    *("augment", "rotate", "flip", "shift", "averaging", "min_train_snr", "patience"),
}
"""The hyperparameters that the stored configurations of every release name."""


def network_class(model: str) -> type[Network]:
    if is_own(model):
        return own_network(model)
    if model not in MODELS:
        raise unknown("model", model, MODELS)
    return MODELS[model]


def parse_settings(model: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Check each hyperparameter by itself, and give it its proper type."""
    schema = network_class(model).Config
    for name in settings:
        if name not in schema.model_fields:
            raise unknown(f"hyperparameter of {short_name(model)}", name, schema.model_fields)
    optional = [name for name in settings if type(None) in get_args(schema.model_fields[name].annotation)]
    settings = {**settings, **{name: None for name in optional if str(settings[name]).lower() == "none"}}
    try:
        return schema(**settings).model_dump(exclude_unset=True)
    except ValidationError as error:
        last = {each["loc"][0]: each["msg"].removeprefix("Value error, ") for each in error.errors()}  # of a union's
        problems = [
            f"{name}={settings[str(name)]} is not valid: {why[0].lower()}{why[1:]}." for name, why in last.items()
        ]
        raise UserError(" ".join(problems)) from None


def typed_settings(models: Sequence[str], settings: Mapping[str, Any]) -> dict[str, Any]:
    """`parse_settings` for several models, of which at least one must have each hyperparameter."""
    owners = {name: model for model in models for name in network_class(model).Config.model_fields}
    return {name: parse_settings(owners.get(name, models[0]), {name: value})[name] for name, value in settings.items()}


def impaired(settings: Mapping[str, Any] | None, wanted: bool) -> dict[str, Any]:
    """For `--impair`, which `settings` override."""
    return (FIELD_CONDITIONS | {"impair_validation": True} if wanted else {}) | dict(settings or {})


def settings_for(model: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name in network_class(model).Config.model_fields}


def configure(model: str, settings: Mapping[str, Any], length: int) -> Config:
    """The model's defaults, overridden by `settings` and checked against the frame length.

    A stored configuration means what it meant when it was stored, whatever the model has gained since.
    """
    schema = network_class(model).Config
    recipe = _PLAIN_RECIPE | schema.PAPER_RECIPE if settings.get("recipe") == "paper" else schema.TUNED_RECIPE
    stored = settings.keys() >= _ALWAYS_STORED
    given = parse_settings(model, schema.as_stored(settings) if stored else settings)
    schema.check_given(given)
    defaults = {} if stored else schema.defaults(length) | recipe
    values = schema(**(defaults | given)).model_dump()
    if model in MODELS and "stride" in values:  # Whichever of the two was not given makes way for the other.
        if "stride" not in given:
            values["stride"] = min(values["stride"], values["window"])
        elif "window" not in given:
            values["window"] = max(values["stride"], values["window"])
    config = schema(**values)
    try:
        config.check(length)
    except ValueError as error:
        raise UserError(f"{model} cannot be built: {error}. Change it with --set.") from None
    return config


def short_name(model: str) -> str:
    """Without the digest that ends the name of a user's own model."""
    return model.rpartition("@")[0] if is_own(model) else model
