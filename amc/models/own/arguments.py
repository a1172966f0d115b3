"""The arguments of a user's constructor, as hyperparameters."""

import ast
import inspect
import json
import types
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, ClassVar, Literal, Union, get_args, get_origin

from pydantic import BeforeValidator, create_model

from amc.models.base import Config

_SUPPLIED = {"length": "length", **dict.fromkeys(("classes", "num_classes", "n_classes"), "classes")}
_SUPPLIED_IF_REQUIRED = {
    **dict.fromkeys(("seq_len", "seq_length", "signal_length", "frame_length", "input_length"), "length"),
    **dict.fromkeys(("num_class", "n_class", "nb_classes", "class_num", "num_labels"), "classes"),
}
_COLUMNS = {"seed", "epochs", "frames", "init", "model", "node", "parent"}
"""Likely arguments, for which the table of trials has a column already."""
_PLAIN = (bool, int, float, str)
_LISTS = (list, tuple, Sequence)


class OwnConfig(Config):
    RENAMED: ClassVar[dict[str, str]] = {}
    """By argument, the hyperparameter of each whose name training uses itself."""

    input_layout: Literal["auto", "2xL", "1x2xL", "Lx2", "2x1xL", "1xLx2", "complex"] = "auto"
    """The shape of a frame of L samples, as `forward` takes it."""
    output_kind: Literal["auto", "logits", "probabilities"] = "auto"
    """What `forward` gives for each class."""

    @classmethod
    def as_stored(cls, config: Mapping[str, Any]) -> dict[str, Any]:
        """The first release had one layout, took any output for logits, and left more names to the model."""
        if "output_kind" in config:
            return dict(config)
        renamed = {cls.RENAMED.get(name, name): value for name, value in config.items()}
        return {"input_layout": "2xL", "output_kind": "logits"} | renamed


def _literal(value: Any) -> Any:
    """What a word on the command line means in Python. Any other word is a string."""
    if isinstance(value, str):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError):
                return parse(value)
    return value


def _is_list(value: Any) -> bool:
    return type(value) in (list, tuple) and all(v is None or type(v) in _PLAIN or _is_list(v) for v in value)


def _listed(value: Any) -> str:
    """A list is held as JSON text, which tables, samplers and caches take as they take any other choice."""
    items = _literal(value)
    if isinstance(items, str) and "," in items:
        items = [_literal(word.strip()) for word in items.strip("[]()").split(",") if word.strip()]
    if not _is_list(items):
        raise ValueError("it takes a list, such as [16,32]. In a space, give a list of lists")
    return json.dumps(items, separators=(",", ":"))


def _untyped(value: Any) -> Any:
    literal = _literal(value)
    if type(literal) in (list, tuple):
        return _listed(literal)
    return literal if type(literal) in _PLAIN else value


_List = Annotated[str, BeforeValidator(_listed)]
_Untyped = Annotated[bool | int | float | str, BeforeValidator(_untyped)]


def _kind(argument: inspect.Parameter) -> Any:
    """The type of its hyperparameter. None if it keeps its default, such as a class or a function."""
    annotation, default = argument.annotation, argument.default
    members = get_args(annotation) if get_origin(annotation) in (Union, types.UnionType) else (annotation,)
    members = tuple(member for member in members if member is not type(None))
    open_ended = default is None or default is argument.empty
    if not (open_ended or type(default) in _PLAIN or _is_list(default)):
        return None
    if members[1:]:
        return _Untyped
    if _is_list(default) or (get_origin(members[0]) or members[0]) in _LISTS:
        return _List
    if members[0] in _PLAIN or get_origin(members[0]) is Literal:
        return members[0]
    if not open_ended:
        return int | float if type(default) is int else type(default)  # as in dropout=0
    return _Untyped


class Constructor:
    """A user's class, or a function that returns a module."""

    def __init__(self, make: Callable[..., Any]) -> None:
        self._make = make
        try:
            signature = inspect.signature(make, eval_str=True)
        except NameError:  # of a type that is imported for checkers alone
            signature = inspect.signature(make)
        self._sizes: dict[str, str] = {}
        self._arguments: dict[str, inspect.Parameter] = {}
        fields: dict[str, Any] = {}
        for name, argument in signature.parameters.items():
            required = argument.default is argument.empty
            if size := _SUPPLIED.get(name) or (required and _SUPPLIED_IF_REQUIRED.get(name)):
                self._sizes[name] = size
            elif argument.kind not in (argument.VAR_KEYWORD, argument.VAR_POSITIONAL) and (kind := _kind(argument)):
                if hasattr(OwnConfig, name) or name in {*OwnConfig.model_fields, *_COLUMNS} or name.startswith("_"):
                    name = f"net_{name}"
                default = (
                    None if required else _listed(argument.default) if _is_list(argument.default) else argument.default
                )
                fields[name], self._arguments[name] = (kind | None if default is None else kind, default), argument
        self.Config: type[OwnConfig] = create_model("OwnConfig", __base__=OwnConfig, **fields)
        self.Config.REQUIRED = tuple(name for name, each in self._arguments.items() if each.default is each.empty)
        self.Config.RENAMED = {each.name: name for name, each in self._arguments.items() if name != each.name}

    def __call__(self, config: Config, length: int, classes: int) -> Any:
        sizes = {"length": length, "classes": classes}
        values = {name: sizes[size] for name, size in self._sizes.items()}
        for name, argument in self._arguments.items():
            value = getattr(config, name)
            if _kind(argument) in (_List, _Untyped) and isinstance(value, str) and _is_list(_literal(value)):
                value = _like(json.loads(value), argument.default)
                if tuple in (argument.annotation, get_origin(argument.annotation)):
                    value = tuple(value)
            values[argument.name] = value
        return self._make(**values)


def _like(value: Any, default: Any) -> Any:
    """With tuples wherever the default has them."""
    if not (isinstance(value, list) and _is_list(default)):
        return value
    return type(default)(_like(item, next(filter(_is_list, default), None)) for item in value)
