"""The Parquet tables of a run: flat, typed, and readable with pandas alone."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from amc.errors import UserError
from amc.evaluation.scoring import Predictions
from amc.runs.live_parquet import successor
from amc.storage import Folder
from amc.training.job import Evaluation, best_of

Status = Literal["complete", "pruned", "failed", "running", "interrupted"]

TRIAL_COLUMNS = {
    "trial": pa.int64(),
    "status": pa.string(),
    "model": pa.string(),
    "role": pa.string(),
    "seed": pa.int64(),
    "val_accuracy": pa.float64(),
    "val_f1": pa.float64(),
    "epochs": pa.int64(),
    "best_epoch": pa.int64(),
    "frames": pa.int64(),
    "seconds": pa.float64(),
    "waiting_seconds": pa.float64(),
    "ended": pa.float64(),
    "parameters": pa.int64(),
    "latency_ms": pa.float64(),
    "eligible": pa.bool_(),
    "on_front": pa.bool_(),
    "planned_epochs": pa.int64(),
    "epoch_frames": pa.int64(),
    "node": pa.string(),
    "step_mode": pa.string(),
    "step_dtype": pa.string(),
    "step_fallback": pa.string(),
    "packed_trials": pa.int64(),
    "error": pa.string(),
}


@dataclass(frozen=True, kw_only=True)
class Task:
    """What a trial is to train."""

    model: str
    config: dict[str, Any]
    seed: int
    planned_epochs: int
    epoch_frames: int
    val_frames: int | None = None
    role: str | None = None
    """Why it runs."""
    latency_ms: float | None = None
    eligible: bool = True
    """Whether it is within the search's constraints, and so may win."""


@dataclass(frozen=True, kw_only=True)
class TrialRecord(Task):
    trial: int
    status: Status
    history: list[Evaluation]
    frames: int = 0
    """Training frames seen."""
    seconds: float = 0.0
    waiting_seconds: float = 0.0
    ended: float | None = None
    """Seconds into the search."""
    parameters: int | None = None
    node: str | None = None
    step_mode: str | None = None
    step_dtype: str | None = None
    step_fallback: str | None = None
    packed_trials: int | None = None
    error: str | None = None

    @property
    def best(self) -> Evaluation | None:
        return best_of(self.history) if self.history else None

    @property
    def val_accuracy(self) -> float:
        return best_of(self.history).val_accuracy

    def row(self) -> dict[str, Any]:
        row = vars(self) | {"best_epoch": 0}
        if best := self.best:
            row |= {"val_accuracy": best.val_accuracy, "val_f1": best.val_f1, "best_epoch": best.epoch}
        return row | {"epochs": len(self.history)}


def check_names(hyperparameters: Iterable[str]) -> None:
    if taken := TRIAL_COLUMNS.keys() & hyperparameters:
        raise UserError(f"Rename the model's argument {min(taken)}: the table of trials has a column of that name.")


def write_trials(folder: Folder, records: list[TrialRecord]) -> None:
    """history.parquet and trials.parquet."""
    history = {"trial": pa.array([r.trial for r in records for _ in r.history], pa.int64())}
    for field in fields(Evaluation):
        values = [getattr(evaluation, field.name) for r in records for evaluation in r.history]
        history[field.name] = pa.array(values, pa.int64() if field.type is int else pa.float64())
    _write(folder, "history", history, live=True)

    front = _front(records)
    rows = [record.row() | {"on_front": record.trial in front} for record in records]
    trials = {name: pa.array([row.get(name) for row in rows], kind) for name, kind in TRIAL_COLUMNS.items()}
    for name in dict.fromkeys(name for record in records for name in record.config):
        column = pa.array([record.config.get(name) for record in records])
        trials[name] = column.cast(pa.float64()) if pa.types.is_null(column.type) else column
    _write(folder, "trials", trials, live=True)


def unbeaten(costs: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The places, cheapest first, of those that score higher than every cheaper one."""
    order = np.lexsort((-scores, costs))
    best_before = np.maximum.accumulate(np.concatenate([[-np.inf], scores[order]]))[:-1]
    return order[scores[order] > best_before]


def _front(records: list[TrialRecord]) -> set[int]:
    """The complete trials that are unbeaten for their size, or for their latency."""
    front: set[int] = set()
    for cost in ("parameters", "latency_ms"):
        known = [r for r in records if r.status == "complete" and getattr(r, cost) is not None]
        places = unbeaten(np.array([getattr(r, cost) for r in known]), np.array([r.val_accuracy for r in known]))
        front.update(known[place].trial for place in places)
    return front


def write_predictions(folder: Folder, test: Predictions) -> None:
    """predictions.parquet, by_snr.parquet and confusion.parquet."""
    names, count = pa.array(test.classes), len(test.classes)
    frames = {
        "id": test.id,
        "snr": test.snr,
        "true": names.take(test.true),
        "predicted": names.take(test.predicted),
    }
    _write(folder, "predictions", frames | {"confidence": test.confidence})
    _write(folder, "by_snr", test.by_snr())

    snrs, level = np.unique(test.snr, return_inverse=True)
    cells, counts = np.unique((level * count + test.true) * count + test.predicted, return_counts=True)
    level, true, predicted = np.unravel_index(cells, (len(snrs), count, count))
    confusion = {
        "snr": snrs[level],
        "true": names.take(true),
        "predicted": names.take(predicted),
        "frames": counts,
    }
    _write(folder, "confusion", confusion)


def write_table(folder: Folder, name: str, frame: pd.DataFrame) -> None:
    _write(folder, name, dict(frame.items()))


def _write(folder: Folder, name: str, columns: dict[str, Any], *, live: bool = False) -> None:
    file = f"{name}.parquet"
    folder.write(file, successor(folder.read(file) if live and folder.has(file) else b"", pa.table(columns)))
