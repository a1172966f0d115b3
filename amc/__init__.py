"""Radio signals and the models that classify them."""

import importlib
from typing import Any

__version__ = "0.1.0"

# Imported on first use, since torch and Ray take seconds to load.
_HOMES = {
    "Classifier": "amc.models.classifier",
    "Data": "amc.data.options",
    "Reading": "amc.data.options",
    "Selection": "amc.data.options",
    "Run": "amc.runs.run",
    "UserError": "amc.errors",
    "evaluate": "amc.evaluation.evaluate",
    "export": "amc.deploy.export",
    "open_dataset": "amc.data.prepare",
    "predict": "amc.deploy.predict",
    "prepare": "amc.data.prepare",
    "synthesize": "amc.data.prepare",
    "train": "amc.commands.train",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'amc' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
