"""`amc models`: the models, or one model's hyperparameters with their defaults and its space."""

import inspect
import json
import textwrap
from typing import Any, Literal, get_args, get_origin

from amc.data.catalog import RADIOML
from amc.models import MODELS, configure, network_class, own, short_name
from amc.models.base import Config
from amc.runs.run import show
from amc.runs.screen import WIDTH, wrapped
from tune.spaces.cost import Shape, parameters
from tune.spaces.parser import STARTS, read_spaces, scaled

_CLASSES = len(RADIOML["2016a"].classes)


def listing(length: int) -> str:
    lines = [f"{'model':13}{'parameters':>10}"]
    for model in MODELS:
        lines.append(
            f"{model:13}{_size(model, length):>10}  {textwrap.shorten(_about(model), WIDTH - 25, placeholder='…')}"
        )
    sizes = f"Sizes are for {length} samples and {_CLASSES} classes."
    return "\n".join([*lines, "", f"{sizes} `amc models MODEL` has more."])


def details(given: str, length: int) -> str:
    schema = network_class(model := own.adopt(given)).Config
    defaults = configure(model, dict.fromkeys(schema.REQUIRED), length).model_dump()
    entries = read_spaces(model, None, {})[model]

    def row(name: str) -> tuple[str, str, str]:
        default = "required" if name in schema.REQUIRED else _word(defaults[name])
        if name in entries:
            return name, default, _searched(entries[name], length)
        kind = schema.model_fields[name].annotation
        others = [value for value in get_args(kind) if value != defaults[name]] if get_origin(kind) is Literal else []
        return name, default, f"(can be {', '.join(map(_word, others))})" * bool(others)

    network = [name for name in schema.model_fields if name not in Config.model_fields]
    rows = [("network", "default", "searched"), *map(row, network), ("", "", "")]
    rows += [("training", "default", "searched"), *map(row, Config.model_fields)]
    widths = [max(len(each[column]) for each in rows) + 2 for column in (0, 1)]
    size = "" if schema.REQUIRED else f"It has {_size(model, length)} parameters for {_CLASSES} classes."
    starts = [_settings(start) for start in entries.get(STARTS, {}).get(STARTS, ())]
    return "\n".join(
        [
            *wrapped(f"{short_name(model)}: {_about(model)}", f"Values are for frames of {length} samples. {size}"),
            "",
            *(f"{name:{widths[0]}}{default:{widths[1]}}{space}".rstrip() for name, default, space in rows),
            "",
            *wrapped(*(f"A search starts from {start}." for start in starts)),
            "--set NAME=VALUE fixes one, and --space FILE.toml changes what is searched.",
        ]
    )


def _about(model: str) -> str:
    if model not in MODELS:
        return "a model of your own."
    return " ".join(str(inspect.getdoc(inspect.getmodule(MODELS[model]))).partition("\n\n")[0].split())


def _size(model: str, length: int) -> str:
    count = parameters(Shape(model, (), length, _CLASSES))
    return f"{count:,}" if isinstance(count, int) else "?"


def _word(value: Any) -> str:
    """As `--set` takes it."""
    return json.dumps(value) if isinstance(value, bool) else show(value)


def _settings(start: dict[str, Any]) -> str:
    return " ".join(f"{name}={_word(value)}" for name, value in start.items()) or "the defaults"


def _searched(entry: dict[str, Any], length: int) -> str:
    def word(value: Any) -> str:
        return _word(scaled(entry, length, value))

    if "choices" in entry:
        text = ", ".join(dict.fromkeys(map(word, entry["choices"])))
    else:
        step = f" by {entry['step']}" if "step" in entry else ", log" * entry.get("log", False)
        text = f"{word(entry['low'])} to {word(entry['high'])}{step}"
    return f"{text}; first {word(entry['start'])}" if "start" in entry else text
