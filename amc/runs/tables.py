"""The Parquet tables of a run: flat, typed, and readable with pandas alone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args, get_type_hints

import numpy as np
import pyarrow as pa

from amc.errors import UserError
from amc.evaluation.scoring import Predictions
from amc.runs.live_parquet import successor
from amc.storage import Folder
from amc.training.report import Evaluation, Progress, best_of
from amc.training.spec import TrainingSpec

Status = Literal["complete", "pruned", "failed", "running", "interrupted"]

TRIAL_COLUMNS = (
    *("trial", "status", "model", "role", "seed", "val_accuracy", "val_f1", "epochs", "best_epoch", "frames"),
    *("seconds", "waiting_seconds", "ended", "parameters", "latency_ms", "eligible", "on_front", "planned_epochs"),
    *("parent", "total_frames", "init"),
    *("epoch_frames", "node", "step_mode", "step_dtype", "step_fallback", "packed_trials", "error"),
)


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
    parent: int | None = None
    """The trial whose weights it goes on from."""

    @property
    def total_frames(self) -> int:
        return self.inherited_frames + self.frames

    @property
    def whole_spec(self) -> TrainingSpec:
        """One training without a clock, on as many frames as this one and those before it have seen."""
        spec = self.spec
        if not (spec.allowance or spec.parent):
            return spec
        epochs = len(self.history) or spec.epochs
        return replace(spec, allowance=None, parent=None, epochs=epochs, epoch_frames=-(-self.total_frames // epochs))

    @property
    def val_accuracy(self) -> float:
        return best_of(self.history).val_accuracy

    def row(self) -> dict[str, Any]:
        """With more keys than the table has columns."""
        row = vars(self.spec) | vars(self) | {"planned_epochs": self.spec.epochs, "best_epoch": 0}
        row["total_frames"] = self.total_frames
        if self.spec.allowance:  # The spec has only a bound.
            row["epoch_frames"] = self.history[-1].frames // len(self.history) if self.history else None
        if self.history:
            best = best_of(self.history)
            row |= {"val_accuracy": best.val_accuracy, "val_f1": best.val_f1, "best_epoch": best.epoch}
        return row | {"epochs": len(self.history)}


def check_names(hyperparameters: Iterable[str]) -> None:
    if taken := set(TRIAL_COLUMNS).intersection(hyperparameters):
        raise UserError(f"Rename the model's argument {min(taken)}: the table of trials has a column of that name.")


def write_trials(folder: Folder, records: Sequence[TrialRecord]) -> None:
    """history.parquet and trials.parquet."""
    epochs = [vars(evaluation) | {"trial": record.trial} for record in records for evaluation in record.history]
    write_table(folder, "history", _columns(epochs, ["trial", *get_type_hints(Evaluation)]), live=True)

    front = _front(records)
    trials = _columns([record.row() | {"on_front": record.trial in front} for record in records], TRIAL_COLUMNS)
    for name in dict.fromkeys(name for record in records for name in record.spec.config):
        values = [record.spec.config.get(name) for record in records]
        if len({float if type(v) is int else type(v) for v in values if v is not None}) > 1:  # of a user's own model
            values = [None if value is None else str(value) for value in values]
        column = pa.array(values)
        trials[name] = column.cast(pa.float64()) if pa.types.is_null(column.type) else column
    write_table(folder, "trials", trials, live=True)


def _columns(rows: list[dict[str, Any]], names: Iterable[str]) -> dict[str, pa.Array]:
    """Each has the type of the field that it comes from, even while it is empty."""
    hints = get_type_hints(TrainingSpec) | get_type_hints(Evaluation) | get_type_hints(TrialRecord)
    hints |= {"best_epoch": int, "total_frames": int, "planned_epochs": int, "on_front": bool, "role": str}
    kinds = {int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
    types = {name: kinds.get((*get_args(hints[name]), hints[name])[0], pa.string()) for name in names}
    return {name: pa.array([row.get(name) for row in rows], kind) for name, kind in types.items()}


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
    """predictions.parquet, by_snr.parquet, robustness.parquet and confusion.parquet."""
    names, count = pa.array(test.classes), len(test.classes)
    write_table(folder, "predictions", test.table())
    write_table(folder, "by_snr", test.by_snr())
    if test.robustness:
        write_table(folder, "robustness", test.robustness)

    snrs, level = np.unique(test.snr_bin, return_inverse=True)
    cells, counts = np.unique((level * count + test.true) * count + test.predicted, return_counts=True)
    level, true, predicted = np.unravel_index(cells, (len(snrs), count, count))
    confusion = {"snr": snrs[level], "true": names.take(true), "predicted": names.take(predicted), "frames": counts}
    write_table(folder, "confusion", confusion)


def write_table(folder: Folder, name: str, columns: dict[str, Any] | pa.Table, *, live: bool = False) -> None:
    file = f"{name}.parquet"
    folder.write(file, successor(folder.read(file) if live and folder.has(file) else b"", pa.table(columns)))
