"""A user's own `nn.Module`, from one file.

Such a model is named `file.py:Class@digest`. The digest is that of the file's text, which is kept in this
machine's cache and travels with each training. A stored model holds only the name, so it can make this machine run no
code but what its user has given before.
"""

import hashlib
import inspect
import linecache
import os
import re
import sys
import tokenize
import traceback
import types
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import pydantic
import torch
from torch import Tensor, nn

from amc.errors import UserError, unknown
from amc.models import probing
from amc.models.base import Config, Network
from amc.storage import Folder
from amc.system.cache import cache_folder, unfit
from amc.system.console import note
from amc.system.hangs import beat

_NAME = re.compile(r"(?P<file>[^/]+\.py):(?P<name>\w+)@(?P<digest>[0-9a-f]{16})")
_SUPPLIED = {"length": "length", "classes": "classes", "num_classes": "classes", "n_classes": "classes"}
_PLAIN_TYPES = (bool, int, float, str)

_sources: dict[str, str] = {}


def is_own(model: str) -> bool:
    return bool(_NAME.fullmatch(model))


def adopt(given: str) -> str:
    """The full name of `path/file.py:Class`, once the file has run. Any other name is returned as it is."""
    if given.endswith(".py"):
        raise UserError(f"Name the class too, as in {given}:MyNet.")
    path, _, name = given.rpartition(":")
    if not path.endswith(".py") or is_own(given):
        return given
    try:
        with tokenize.open(Path(path).expanduser()) as file:
            source = file.read()
    except (OSError, SyntaxError, UnicodeDecodeError) as error:
        raise UserError(f"Cannot read the model's file {path}: {error}") from None
    if not name.isidentifier():
        raise UserError(f"{name!r} is not the name of a class. Give the model as {path}:MyNet.")
    digest = remember(source)
    model = f"{Path(path).name}:{name}@{digest}"
    own_network(model)
    if not unfit(Path(_store().location)):  # Or else later commands ask for it with --code.
        _store().write(f"{digest}.py", source.encode())
    return model


def with_code(model: str, file: str | os.PathLike[str] | None) -> str:
    """The stored name `model`, with its code taken from the `file` that the user gave, if any."""
    match = _NAME.fullmatch(model)
    if not (match and file):
        return model
    adopted = adopt(f"{os.fspath(file)}:{match['name']}")
    if not adopted.endswith(match["digest"]):
        note(f"{file} differs from the {match['file']} that the model was trained with.")
    return adopted


def remember(source: str) -> str:
    digest = hashlib.sha256(source.encode()).hexdigest()[:16]
    _sources[digest] = source
    return digest


def source_of(model: str) -> str | None:
    """None for a built-in model."""
    if not (match := _NAME.fullmatch(model)):
        return None
    digest = match["digest"]
    if digest not in _sources and _store().has(f"{digest}.py"):
        remember(_store().read(f"{digest}.py").decode())
    if digest not in _sources:
        raise UserError(
            f"This model is the class {match['name']} of {match['file']}, which has not been run on this machine. "
            "If you trust that file, give it with --code."
        )
    return _sources[digest]


def _store() -> Folder:
    return Folder.at(cache_folder() / "models")


@contextmanager
def blaming(model: str) -> Iterator[None]:
    """An error in the user's code is a mistake, reported with its line."""
    try:
        yield
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        file = model.rpartition(":")[0]
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
        place = f" at line {frames[-1].lineno}, `{frames[-1].line}`" if frames else ""
        raise UserError(f"{model.rpartition('@')[0]} fails{place}: {type(error).__name__}: {error}") from None


def _user_class(model: str) -> type[nn.Module]:
    match, source = _NAME.fullmatch(model), source_of(model)
    assert match and source is not None
    module = sys.modules[f"amc_own_{match['digest']}"] = types.ModuleType(f"amc_own_{match['digest']}")
    module.__file__ = match["file"]
    linecache.cache[match["file"]] = (len(source), None, source.splitlines(keepends=True), match["file"])
    with blaming(model):
        exec(compile(source, match["file"], "exec"), vars(module))
    classes = {n: c for n, c in vars(module).items() if isinstance(c, type) and issubclass(c, nn.Module)}
    if match["name"] not in classes:
        raise unknown(f"nn.Module in {match['file']}", match["name"], classes)
    return classes[match["name"]]


def _fields(user_class: type[nn.Module], arguments: list[inspect.Parameter]) -> dict[str, Any]:
    """The constructor's arguments that are plain values are the hyperparameters."""
    fields = {}
    for argument in arguments:
        name, default = argument.name, argument.default
        if name in _SUPPLIED or argument.kind in (argument.VAR_KEYWORD, argument.VAR_POSITIONAL):
            continue
        if default is argument.empty:
            raise UserError(
                f"Give the argument {name} of {user_class.__name__} a default. Only length and classes need none."
            )
        if hasattr(Config, name) or name in Config.model_fields or name.startswith("_"):
            raise UserError(f"Rename the argument {name} of {user_class.__name__}: training uses that name itself.")
        if argument.annotation in (*_PLAIN_TYPES, *(kind | None for kind in _PLAIN_TYPES)):
            fields[name] = (argument.annotation | None if default is None else argument.annotation, default)
        elif type(default) in _PLAIN_TYPES:
            fields[name] = (type(default), default)
    return fields


@cache
def own_network(model: str) -> type[Network]:
    user_class = _user_class(model)
    with blaming(model):
        arguments = list(inspect.signature(user_class, eval_str=True).parameters.values())
    fields = _fields(user_class, arguments)
    schema = pydantic.create_model("OwnConfig", __base__=Config, **fields)

    class Own(Network):
        Config = schema

        def __init__(self, config: Any, length: int, classes: int) -> None:
            super().__init__(config, length, classes)
            sizes = {"length": length, "classes": classes}
            supplied = {a.name: sizes[_SUPPLIED[a.name]] for a in arguments if a.name in _SUPPLIED}
            self._shape = (2, 2, length)
            with blaming(model):
                self.module = user_class(**supplied, **{name: getattr(config, name) for name in fields})
                with torch.no_grad():  # This also gives lazy layers their weights.
                    logits = self.module.eval()(torch.zeros(self._shape))
                self.module.train()
            beat()
            if not isinstance(logits, Tensor) or logits.shape != (2, classes):
                gives = tuple(logits.shape) if isinstance(logits, Tensor) else f"a {type(logits).__name__}"
                raise UserError(
                    f"For frames of shape {self._shape}, {user_class.__name__} must return logits of shape "
                    f"{(2, classes)}, not {gives}. An argument named classes receives their number."
                )

        def forward(self, iq: Tensor) -> Tensor:
            return self.module(iq)

        @cached_property
        def capture_obstacle(self) -> str | None:  # type: ignore[override]
            return probing.capture_obstacle(self.module, self._shape)

        @cached_property
        def takes_bfloat16(self) -> bool:  # type: ignore[override]
            return probing.runs_in_bfloat16(self.module, self._shape)

    return Own


def rehearse(model: str, settings: Mapping[str, Any], length: int, classes: int) -> None:
    """Take one training step, so that a mistake is reported before any worker starts."""
    with torch.random.fork_rng(devices=[]):
        network = own_network(model)(own_network(model).Config(**settings), length, classes)
        with blaming(model):
            network.loss(torch.randn(3, 2, length), torch.zeros(3, dtype=torch.long), torch.zeros(3)).sum().backward()
