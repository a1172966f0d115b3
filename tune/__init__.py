"""The search for the best hyperparameters."""

from typing import Any

__all__ = ["search"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `--help` and Tune's trials do not load torch.
    if name != "search":
        raise AttributeError(f"module 'tune' has no attribute {name!r}")
    from tune.driver import search

    return search
