"""The search for the best hyperparameters."""

import importlib
import sys
from types import ModuleType
from typing import Any

# Imported on first use, so that `--help` and Tune's trials do not load torch.
_HOMES = {
    "search": "tune.commands.search",
    "report": "tune.commands.report",
    "confirm": "tune.commands.confirm",
    "compare": "tune.commands.compare",
    "reproduce": "tune.papers.reproduction",
}
__all__ = list(_HOMES)


class _Package(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'tune' has no attribute {name!r}")
        return getattr(importlib.import_module(_HOMES[name]), name)

    def __setattr__(self, name: str, value: Any) -> None:
        if not (name in _HOMES and isinstance(value, ModuleType)):  # A command's module must not hide its function.
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
