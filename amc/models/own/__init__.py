"""A user's own `nn.Module`, as it is written."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from amc.errors import UserError
from amc.models.own import code, importing
from amc.models.own.code import NAME, is_own, remember, source_of
from amc.models.own.network import blaming, own_network
from amc.storage import Folder
from amc.system.console import note, notices

__all__ = ["adopt", "is_own", "own_network", "rehearse", "remember", "source_of", "with_code"]

_notice = notices()


def adopt(given: str) -> str:
    """The full name of `path/file.py:Class`, once the file has run. Any other name is returned as it is."""
    if given.endswith(".py"):
        raise UserError(f"Name the class too, as in {given}:MyNet.")
    path, _, name = given.rpartition(":")
    if not path.endswith(".py") or is_own(given):
        return given
    files = importing.gather(Path(os.path.normpath(Path(path).expanduser().absolute())))
    if not name.isidentifier():
        raise UserError(f"{name!r} is not the name of a class. Give the model as {path}:MyNet.")
    return _adopted(files, name)


def _adopted(files: importing.Files, name: str) -> str:
    model = f"{Path(next(iter(files))).name}:{name}@{remember(files)}"
    own_network(model)
    code.keep(files)
    return model


def with_code(model: str, given: str | os.PathLike[str] | None) -> str:
    """The stored name `model`, with its code taken from the file, or a stored model's code/, that the user gave."""
    match = NAME.fullmatch(model)
    if not (match and given):
        return model
    if (folder := Folder.at(given)).location.endswith(".py"):
        adopted = adopt(f"{os.fspath(given)}:{match['name']}")
    elif folder.has(code.LISTING):
        adopted = _adopted(code.read(folder), match["name"])
    else:
        raise UserError(f"--code {given} is neither a .py file nor the code/ folder of a stored model.")
    if not adopted.endswith(match["digest"]):
        note(f"The code of {given} differs from that with which the model was trained.")
    return adopted


def rehearse(model: str, settings: Mapping[str, Any], length: int, classes: int) -> None:
    """Take one training step, so that a mistake is reported before any worker starts."""
    kind = own_network(model)
    kind.Config.check_given(settings)
    with torch.random.fork_rng(devices=[]):
        network, iq = kind(kind.Config(**settings), length, classes), torch.randn(3, 2, length)
        with blaming(model, network.fed(iq)):
            network.loss(iq, torch.zeros(3, dtype=torch.long), torch.zeros(3)).sum().backward()
    for line in network.interface.notes(length):
        _notice(f"{model.rpartition('@')[0]} {line}")
