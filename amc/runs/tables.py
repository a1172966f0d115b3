"""The Parquet tables of a run: flat, typed, and readable with pandas alone."""

from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from amc.evaluation.scoring import Predictions
from amc.runs.live_parquet import successor
from amc.storage import Folder
from amc.training.job import Evaluation, best_of

Status = Literal["complete", "pruned", "failed", "running", "interrupted"]

_TRIAL_COLUMNS = {
    "trial": pa.int64(),
    "status": pa.string(),
    "val_accuracy": pa.float64(),
    "val_f1": pa.float64(),
    "epochs": pa.int64(),
    "best_epoch": pa.int64(),
    "frames": pa.int64(),
    "seconds": pa.float64(),
    "waiting_seconds": pa.float64(),
    "ended": pa.float64(),
    "parameters": pa.int64(),
    "node": pa.string(),
    "error": pa.string(),
}


@dataclass(frozen=True, kw_only=True)
class TrialRecord:
    trial: int
    status: Status
    config: dict[str, Any]
    history: list[Evaluation]
    frames: int = 0
    """Training frames seen."""
    seconds: float = 0.0
    waiting_seconds: float = 0.0
    ended: float | None = None
    """Seconds into the search."""
    parameters: int | None = None
    node: str | None = None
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


def write_trials(folder: Folder, records: list[TrialRecord]) -> None:
    """history.parquet and trials.parquet."""
    history = {"trial": pa.array([r.trial for r in records for _ in r.history], pa.int64())}
    for field in fields(Evaluation):
        values = [getattr(evaluation, field.name) for r in records for evaluation in r.history]
        history[field.name] = pa.array(values, pa.int64() if field.type is int else pa.float64())
    _write(folder, "history", history, live=True)

    rows = [record.row() for record in records]
    trials = {name: pa.array([row.get(name) for row in rows], kind) for name, kind in _TRIAL_COLUMNS.items()}
    for name in dict.fromkeys(name for record in records for name in record.config):
        column = pa.array([record.config.get(name) for record in records])
        trials[name] = column.cast(pa.float64()) if pa.types.is_null(column.type) else column
    _write(folder, "trials", trials, live=True)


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


def _write(folder: Folder, name: str, columns: dict[str, Any], *, live: bool = False) -> None:
    file = f"{name}.parquet"
    folder.write(file, successor(folder.read(file) if live and folder.has(file) else b"", pa.table(columns)))
