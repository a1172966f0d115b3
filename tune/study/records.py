"""A trial of a study, and the form in which the journal keeps what it is to train."""

import json
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from amc.models import MODELS
from amc.runs.tables import TrialRecord
from amc.training.spec import Allowance, TrainingSpec

RUNGS = ("short", "medium", "long")
DEFAULT = "default"
REFERENCES = (DEFAULT, "paper")
"""The role of the trial with a model's default configuration, and its name in runs of format version 1."""
BEST_KNOWN = "best known"
_TASK = ("model", "config", "seed", "role", "planned_epochs", "epoch_frames", "val_frames")


def config_key(config: dict[str, Any]) -> str:
    return json.dumps(config, sort_keys=True)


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

    @property
    def configuration(self) -> tuple[str, str | None, str]:
        """It is the same for trials that differ only in their seed and their length."""
        return self.spec.model, self.spec.init, config_key(self.spec.config)

    def row(self) -> dict[str, Any]:
        return super().row() | {"role": self.role}

    def task(self) -> dict[str, Any]:
        row, spec = self.row() | {"epoch_frames": self.spec.epoch_frames}, self.spec
        further = {
            "init": spec.init,
            "parent": spec.parent and [self.parent, spec.parent],
            "allowance": spec.allowance and [spec.allowance.seconds, spec.allowance.expendable],
        }
        task = {name: row[name] for name in (*_TASK, "latency_ms", "eligible")}
        return task | {name: value for name, value in further.items() if value}

    @classmethod
    def of_task(cls, trial: int, task: dict[str, Any]) -> Record:
        model, config, seed, role, epochs, frames, val_frames = described = [task[name] for name in _TASK]
        # Its checkpoint is named for the task too: a crash may forget a trial's start, and give its number to another.
        described += [task[name] for name in ("init", "parent", "allowance") if name in task]
        digest = zlib.crc32(json.dumps(described, sort_keys=True).encode())
        parent, weights = task.get("parent", (None, None))
        if model in MODELS:  # The model may have gained hyperparameters since.
            config = MODELS[model].Config(**config).model_dump()
        spec = TrainingSpec(
            model=model,
            config=config,
            seed=seed,
            epochs=epochs,
            epoch_frames=frames,
            val_frames=val_frames,
            init=task.get("init"),
            parent=weights,
            allowance=Allowance(*task["allowance"]) if "allowance" in task else None,
        )
        rung, name = RUNGS.index(role) if role in RUNGS else None, f"trial-{trial}-{digest:08x}.safetensors"
        purpose = {"baseline": role} if role in (*REFERENCES, BEST_KNOWN) else {"arm": role} if rung is None else {}
        cost = {key: task[key] for key in ("latency_ms", "eligible")}
        return cls(trial=trial, spec=spec, rung=rung, checkpoint=name, parent=parent, **purpose, **cost)
