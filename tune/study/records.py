"""A trial of a study, and the form in which the journal keeps what it is to train."""

import json
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from amc.models import MODELS
from amc.runs.tables import TrialRecord
from amc.training.spec import TrainingSpec

RUNGS = ("short", "medium", "long")
DEFAULT = "default"
REFERENCES = (DEFAULT, "paper")
"""The role of the trial with a model's default configuration, and its name in runs of format version 1."""
BEST_KNOWN = "best known"
_TASK = ("model", "config", "seed", "role", "planned_epochs", "epoch_frames", "val_frames")


def start_of(roles: Iterable[str | None]) -> int:
    """The trial with the configuration that a search set out from. Its gain is measured from that."""
    return next((number for number, role in enumerate(roles) if role in (BEST_KNOWN, *RUNGS)), 0)


@dataclass(frozen=True, kw_only=True)
class Record(TrialRecord):
    """At most one of `baseline`, `rung` and `arm` says why it runs. The tables show that one as `role`."""

    baseline: str | None = None
    """One of `REFERENCES`, or `BEST_KNOWN`. It is never pruned."""
    rung: int | None = None
    arm: str | None = None
    """Its name in a fixed list of trainings."""
    checkpoint: str = ""

    @property
    def role(self) -> str | None:
        return self.baseline or self.arm if self.rung is None else RUNGS[self.rung]

    def row(self) -> dict[str, Any]:
        return super().row() | {"role": self.role}

    def task(self) -> dict[str, Any]:
        row = self.row()
        return {name: row[name] for name in (*_TASK, "latency_ms", "eligible")}

    @classmethod
    def of_task(cls, trial: int, task: dict[str, Any]) -> "Record":
        model, config, seed, role, epochs, frames, val_frames = described = [task[name] for name in _TASK]
        # Its checkpoint is named for the task too: a crash may forget a trial's start, and give its number to another.
        digest = zlib.crc32(json.dumps(described, sort_keys=True).encode())
        if model in MODELS:  # The model may have gained hyperparameters since.
            config = MODELS[model].Config(**config).model_dump()
        spec = TrainingSpec(
            model=model, config=config, seed=seed, epochs=epochs, epoch_frames=frames, val_frames=val_frames
        )
        rung, name = RUNGS.index(role) if role in RUNGS else None, f"trial-{trial}-{digest:08x}.safetensors"
        purpose = {"baseline": role} if role in (*REFERENCES, BEST_KNOWN) else {"arm": role} if rung is None else {}
        cost = {key: task[key] for key in ("latency_ms", "eligible")}
        return cls(trial=trial, spec=spec, rung=rung, checkpoint=name, **purpose, **cost)
