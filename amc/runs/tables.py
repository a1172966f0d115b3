"""The Parquet tables of a run: flat, typed, and readable with pandas alone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from amc.errors import UserError
from amc.evaluation.scoring import Predictions
from amc.runs.live_parquet import successor
from amc.storage import Folder
from amc.training.report import Evaluation, Progress, best_of
from amc.training.spec import TrainingSpec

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
class TrialRecord(Progress):
    trial: int
    spec: TrainingSpec
    status: Status = "interrupted"
    history: list[Evaluation] = field(default_factory=list)
    latency_ms: float | None = None
    eligible: bool = True
    """Whether it may win."""
    ended: float | None = None
    """Seconds into the run."""
    node: str | None = None
    error: str | None = None

    @property
    def val_accuracy(self) -> float:
        return best_of(self.history).val_accuracy

    def row(self) -> dict[str, Any]:
        """With more keys than the table has columns."""
        row = vars(self.spec) | vars(self) | {"planned_epochs": self.spec.epochs, "best_epoch": 0}
        if self.history:
            best = best_of(self.history)
            row |= {"val_accuracy": best.val_accuracy, "val_f1": best.val_f1, "best_epoch": best.epoch}
        return row | {"epochs": len(self.history)}


def check_names(hyperparameters: Iterable[str]) -> None:
    if taken := TRIAL_COLUMNS.keys() & hyperparameters:
        raise UserError(f"Rename the model's argument {min(taken)}: the table of trials has a column of that name.")


def write_trials(folder: Folder, records: Sequence[TrialRecord]) -> None:
    """history.parquet and trials.parquet."""
    history = {"trial": pa.array([r.trial for r in records for _ in r.history], pa.int64())}
    for each in fields(Evaluation):
        values = [getattr(evaluation, each.name) for r in records for evaluation in r.history]
        history[each.name] = pa.array(values, pa.int64() if each.type is int else pa.float64())
    _write(folder, "history", history, live=True)

    front = _front(records)
    rows = [record.row() | {"on_front": record.trial in front} for record in records]
    trials = {name: pa.array([row.get(name) for row in rows], kind) for name, kind in TRIAL_COLUMNS.items()}
    for name in dict.fromkeys(name for record in records for name in record.spec.config):
        column = pa.array([record.spec.config.get(name) for record in records])
        trials[name] = column.cast(pa.float64()) if pa.types.is_null(column.type) else column
    _write(folder, "trials", trials, live=True)


def unbeaten(costs: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The places, cheapest first, of those that score higher than every cheaper one."""
    order = np.lexsort((-scores, costs))
    best_before = np.maximum.accumulate(np.concatenate([[-np.inf], scores[order]]))[:-1]
    return order[scores[order] > best_before]


def _front(records: Sequence[TrialRecord]) -> set[int]:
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
