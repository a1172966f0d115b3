"""A user's module, as a `Network`."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property, lru_cache
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from amc.errors import UserError, unknown
from amc.models import probing
from amc.models.base import Config, Network
from amc.models.own import importing
from amc.models.own.arguments import Constructor
from amc.models.own.code import NAME, source_of
from amc.models.own.interface import LAYOUTS, Interface, failure, find_interface
from amc.system.hangs import beat


@contextmanager
def blaming(model: str, fed: Tensor | None = None) -> Iterator[None]:
    """An error in the user's code is a mistake, reported with its line."""
    try:
        yield
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        fails = f"fails{importing.failing_line(error)}" if fed is None else failure(error, fed)
        raise UserError(f"{model.rpartition('@')[0]} {fails}: {type(error).__name__}: {error}") from None


class OwnNetwork(Network):
    MODEL: ClassVar[str]
    CONSTRUCTOR: ClassVar[Constructor]

    def __init__(self, config: Any, length: int, classes: int) -> None:
        super().__init__(config, length, classes)
        self._shape, self._classes = (2, 2, length), classes
        network_only = type(config)(**config.model_dump(exclude=set(Config.model_fields)))
        self.interface = _interface(self.MODEL, network_only, length, classes)
        self.module = self.build(config, length, classes)
        with blaming(self.MODEL, fed := self.fed(torch.zeros(self._shape))), torch.no_grad():
            self.module.eval()(fed)  # This gives lazy layers their weights.
        self.module.train()
        beat()

    @classmethod
    def build(cls, config: Config, length: int, classes: int) -> nn.Module:
        with blaming(cls.MODEL):
            module = cls.CONSTRUCTOR(config, length, classes)
        if not isinstance(module, nn.Module):
            raise UserError(f"{cls.MODEL.rpartition('@')[0]} must give an nn.Module, not a {type(module).__name__}.")
        return module

    def fed(self, iq: Tensor) -> Tensor:
        return LAYOUTS[self.interface.layout](iq)

    def forward(self, iq: Tensor) -> Tensor:
        return self._call(iq)[0]

    def loss(self, iq: Tensor, label: Tensor, snr: Tensor) -> Tensor:
        logits, auxiliary = self._call(iq)
        return sum(auxiliary, self.cross_entropy(logits, label))

    def _call(self, iq: Tensor) -> tuple[Tensor, list[Tensor]]:
        fed, output = self.fed(iq), self.interface.training if self.training else self.interface.evaluation
        try:
            return output.read(self.module(fed), self._classes)
        except Exception as error:  # It keeps its type, by which a lack of memory or a broken capture is known.
            error.add_note(f"{self.MODEL.rpartition('@')[0]} {failure(error, fed)}.")
            raise

    @cached_property
    def capture_obstacle(self) -> str | None:  # type: ignore[override]
        return probing.capture_obstacle(self, self._shape)

    @cached_property
    def takes_bfloat16(self) -> bool:  # type: ignore[override]
        return probing.runs_in_bfloat16(self, self._shape)


@lru_cache(maxsize=4096)
def _interface(model: str, config: Any, length: int, classes: int) -> Interface:
    name, network = model.rpartition("@")[0], own_network(model)
    return find_interface(name, lambda: network.build(config, length, classes), config, length, classes)


@cache
def own_network(model: str) -> type[OwnNetwork]:
    match, files = NAME.fullmatch(model), source_of(model)
    assert match and files
    with blaming(model):
        names = vars(importing.run(match["digest"], files))
        makers = {name: each for name, each in names.items() if _makes_modules(each)}
        if match["name"] not in makers:
            raise unknown(f"nn.Module or function in {match['file']}", match["name"], makers)
        constructor = Constructor(makers[match["name"]])
    return type("Own", (OwnNetwork,), {"MODEL": model, "CONSTRUCTOR": constructor, "Config": constructor.Config})


def _makes_modules(value: Any) -> bool:
    if isinstance(value, type):
        return issubclass(value, nn.Module)
    return inspect.isfunction(value) and importing.is_users(value)
