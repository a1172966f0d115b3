"""The one description of a training. It travels between processes, some of which import no torch."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

from amc.data.dataset import Dataset
from amc.data.source import Ids
from amc.data.splits import ALL_SNRS, Band, Split
from amc.data.splits.balance import thin_evenly
from amc.errors import UserError

Mode = Literal["eager", "captured", "compiled"]
"""How a step runs, slowest first: operation by operation, as a CUDA graph, or as a graph with fused layers."""


def _setting(name: str, choices: dict[str, Any]) -> Any:
    """A field whose default an environment variable chooses. It is read where the spec is made, and travels with it."""

    def read() -> Any:
        if (value := os.environ.get(name, "")) not in choices:
            raise UserError(f"{name} must be {' or '.join(filter(None, choices))}, not {value!r}.")
        return choices[value]

    return field(default_factory=read)


@dataclass(frozen=True)
class Allowance:
    """The time in which a training runs through its whole schedule, validation included."""

    seconds: float
    expendable: bool = False
    """Whether it ends without a score if it is far too slow for that."""
    within: float = math.inf
    """Seconds from now by which it must end all the same."""


@dataclass(frozen=True, kw_only=True)
class TrainingSpec:
    model: str
    config: dict[str, Any]
    """Every hyperparameter."""
    seed: int = 0
    split: Split = Split()  # noqa: RUF009
    epochs: int
    epoch_frames: int | None = None
    """Training frames in an epoch; by default, as many as the training split holds."""
    allowance: Allowance | None = None
    """With it, an epoch also ends once it has had its share of the time."""
    val_frames: int | None = None
    """Score on this many validation frames, the same ones in every training; by default, on all."""
    band: Band = ALL_SNRS
    """Of the validation frames that are scored."""
    code: dict[str, str] | None = field(default=None, repr=False)
    """The text of each file of a user's own model."""
    init: str | None = None
    """A stored model whose weights it starts from, wherever their names and shapes fit."""
    init_copy: str | None = None
    """Where to read that model instead."""
    parent: str | None = None
    """A finished training's checkpoint, beside its own. It goes on from those weights, with a new schedule."""
    extra_loss: Callable[..., Any] | None = None
    """From the classifier and a batch as it is trained on, a loss to add for each frame."""
    mode: Mode = _setting("AMC_EAGER", {"": "compiled", "0": "compiled", "1": "eager"})  # noqa: RUF009
    """The fastest that a GPU may try."""
    fallback: str | None = None
    """Why that is lower than it was."""
    bfloat16: bool | None = _setting("AMC_PRECISION", {"": None, "float32": False, "bfloat16": True})
    """By default, where the hardware gains from it."""

    def limited(self, mode: Mode, cause: str | None) -> TrainingSpec:
        order = get_args(Mode)
        return replace(self, mode=mode, fallback=cause) if order.index(mode) < order.index(self.mode) else self

    def scored(self, val: Ids, dataset: Dataset) -> Ids:
        """Those of the validation frames that judge it."""
        val = val[self.band.holds(dataset.snrs[val])]
        return thin_evenly(val, self.val_frames or len(val), dataset.labels)
