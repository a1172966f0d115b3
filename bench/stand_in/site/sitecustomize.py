"""Installs the stand-in in each process that imports `amc.system.device`. The others never load torch."""

import importlib
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from typing import Any

_DEVICE, _LOOP = "amc.system.device", "amc.training.loop"


class _Loader(SourceFileLoader):
    def exec_module(self, module: Any) -> None:
        super().exec_module(module)
        if self.name == _DEVICE:
            importlib.import_module("bench.stand_in.cuda").install(setattr)
        else:
            for name in os.environ.get("AMC_STAND_IN_FAULTS", "").split():
                importlib.import_module(name)


class _Finder:
    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in (_DEVICE, _LOOP) else None
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin)
        return spec


sys.meta_path.insert(0, _Finder())
