"""A run's results, as a notebook or the screen needs them."""

import io
import os
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from amc.data.dataset import NOT_RADIOML
from amc.errors import UserError
from amc.storage import Folder
from amc.training.job import ALL_SNRS, Band

if TYPE_CHECKING:
    from amc.evaluation.classifier import Classifier

SUMMARY, ABOUT = "summary.json", "about.json"
HIGH_SNR = 10


@dataclass(frozen=True)
class Run:
    folder: Folder
    summary: dict[str, Any]

    @classmethod
    def open(cls, location: str | os.PathLike[str], *, unfinished: bool = False) -> "Run":
        """With `unfinished`, a run that has no winner yet opens too. Its summary then has no results."""
        folder = Folder.at(location)
        if folder.has(SUMMARY):
            return cls(folder, folder.read_json(SUMMARY))
        if unfinished and folder.has(ABOUT) and folder.has("trials.parquet"):
            return cls(folder, folder.read_json(ABOUT))
        raise UserError(f"{location} holds no {'run that has started its trials' if unfinished else 'finished run'}.")

    @property
    def finished(self) -> bool:
        return "best_trial" in self.summary

    @property
    def contenders(self) -> pd.DataFrame:
        """The trials that may win."""
        return self.trials[(self.trials.status == "complete") & self.trials.eligible]

    @property
    def leader(self) -> int | None:
        if self.finished:
            return int(self.summary["best_trial"])
        return int(self.contenders.val_accuracy.idxmax()) if len(self.contenders) else None

    @cached_property
    def trials(self) -> pd.DataFrame:
        return self._table("trials")

    @cached_property
    def history(self) -> pd.DataFrame:
        return self._table("history")

    @cached_property
    def by_snr(self) -> pd.DataFrame:
        return self._table("by_snr")

    @cached_property
    def confusion(self) -> pd.DataFrame:
        return self._table("confusion")

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return self._table("predictions")

    @cached_property
    def best(self) -> "Classifier":
        from amc.evaluation.classifier import Classifier

        return Classifier.load(self.folder.location)

    def featured(self) -> dict[str, int]:
        """By title, the winner and, after a search, the trial that shows what it gained."""
        shown = {} if self.leader is None else {"winner" if self.finished else "leader": self.leader}
        if "searched" in self.summary and len(self.trials) and (role := self.trials.role[0]) in ("paper", "default"):
            shown[f"{role}, with --set" if self.summary["fixed"] else role] = 0
        return shown

    def comparison(self) -> pd.DataFrame:
        """The featured trials as text, side by side."""
        columns, searched = {}, self.summary.get("searched", {})
        for title, number in self.featured().items():
            trial = self.trials.loc[number]
            names = searched.get(self.trials.model[self.leader or 0], ())
            columns[title] = {
                "trial": str(number),
                **({"model": trial.model} if len(searched) > 1 else {}),
                "validation accuracy": f"{trial.val_accuracy:.2%}" if trial.status == "complete" else trial.status,
                "parameters": "" if pd.isna(trial.parameters) else f"{trial.parameters:,.0f}",
                **({} if pd.isna(trial.latency_ms) else {"latency": f"{trial.latency_ms:.2f} ms"}),
                "training": f"{trial.frames:,} frames, {trial.seconds:,.0f} s",
                **{name: show(trial[name]) for name in names if name in searched[trial.model]},
            }
        return pd.DataFrame(columns).fillna("")

    def title(self) -> str:
        from amc.models import short_name

        return f"{short_name(self.summary['model'])} on {self.summary['dataset']['name']}"

    def tally(self) -> str:
        return f"Trials: {', '.join(f'{n} {status}' for status, n in self.trials.status.value_counts().items())}."

    def findings(self) -> list[str]:
        summary = self.summary
        synthetic = [f"This is {NOT_RADIOML}."] if summary["dataset"]["synthetic"] else []
        if not self.finished:
            return ["It is unfinished, so nothing has been scored on test.", *synthetic]
        test = f"Test accuracy of the winner: {summary['test_accuracy']:.2%} on {summary['test_frames']:,} frames"
        objective = Band(*summary.get("objective_snr", ()))
        band = Band(HIGH_SNR) if objective == ALL_SNRS else objective
        if len(within := self.by_snr[band.holds(self.by_snr.snr.to_numpy())]):
            test += f", {(within.accuracy * within.frames).sum() / within.frames.sum():.2%} at {band}"
        lines = [f"{test}."]
        if objective != ALL_SNRS:
            lines.append(f"Validation accuracy is that at {objective}.")
        if not self.trials.eligible.all():
            lines.append("Trial 0 is outside the constraints. It ran for comparison, and could not win.")
        if len(summary.get("searched", ())) > 1:
            lines.append("Trials differ in length. `python -m tune.confirm` gives trial 0 as much time as the winner.")
        if summary["test_frames"] < summary["split_frames"]["test"]:
            lines.append(
                f"To fit --time, those are a stratified sample of the {summary['split_frames']['test']:,} "
                "test frames. `python -m amc evaluate` scores them all."
            )
        return lines + synthetic + summary["warnings"]

    def describe(self) -> str:
        return "\n".join(
            [
                f"{self.title()}. {self.tally()}\n",
                f"{self.comparison().to_string()}\n",
                *self.findings(),
                f"\nReport: {self.folder / 'report.html'}",
                f"Tables: import pandas as pd; trials = pd.read_parquet({str(self.folder / 'trials.parquet')!r})",
            ]
        )

    def _table(self, name: str) -> pd.DataFrame:
        return pd.read_parquet(io.BytesIO(self.folder.read(f"{name}.parquet")))


def show(value: object, digits: int = 4) -> str:
    """A hyperparameter, briefly."""
    if pd.isna(value):
        return "none"
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) < 1e9 else f"{value:.{digits}g}"
    return str(value)
