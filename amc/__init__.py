"""Radio signals and the models that classify them."""

import importlib
from typing import Any

__version__ = "0.2.0.dev0"

# Imported on first use, since torch and Ray take seconds to load.
_HOMES = {
    **dict.fromkeys(("Data", "Reading", "Selection"), "amc.data.options"),
    **dict.fromkeys(("open_dataset", "prepare", "synthesize"), "amc.data.prepare"),
    "Classifier": "amc.models.classifier",
    "Run": "amc.runs.run",
    "UserError": "amc.errors",
    "evaluate": "amc.evaluation.evaluate",
    "export": "amc.deploy.export",
    "identify": "amc.deploy.identify",
    "predict": "amc.deploy.predict",
    "train": "amc.commands.train",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'amc' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
