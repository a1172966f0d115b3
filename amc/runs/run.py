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

if TYPE_CHECKING:
    from amc.evaluation.classifier import Classifier

SUMMARY = "summary.json"
HIGH_SNR = 10


@dataclass(frozen=True)
class Run:
    folder: Folder
    summary: dict[str, Any]

    @classmethod
    def open(cls, location: str | os.PathLike[str]) -> "Run":
        folder = Folder.at(location)
        if not folder.has(SUMMARY):
            raise UserError(f"{location} holds no finished run.")
        return cls(folder, folder.read_json(SUMMARY))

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

    def comparison(self) -> pd.DataFrame:
        """The winner as text and, after a search, the paper's configuration beside it."""
        summary, trials = self.summary, self.trials.set_index("trial")
        shown = {"winner": summary["best_trial"]}
        if "searched" in summary:
            shown["paper, with --set" if summary["fixed"] else "paper"] = 0
        columns = {}
        for title, number in shown.items():
            trial = trials.loc[number]
            complete = trial.status == "complete"
            columns[title] = {
                "trial": str(number),
                "validation accuracy": f"{trial.val_accuracy:.2%}" if complete else trial.status,
                "parameters": "" if pd.isna(trial.parameters) else f"{trial.parameters:,.0f}",
                **{name: show(trial[name]) for name in summary.get("searched", ())},
            }
        return pd.DataFrame(columns)

    def findings(self) -> list[str]:
        summary, high = self.summary, self.by_snr[self.by_snr.snr >= HIGH_SNR]
        test = f"Test accuracy of the winner: {summary['test_accuracy']:.2%} on {summary['test_frames']:,} frames"
        if len(high):
            test += f", {(high.accuracy * high.frames).sum() / high.frames.sum():.2%} at {HIGH_SNR} dB and above"
        lines = [f"{test}."]
        if summary["test_frames"] < summary["split_frames"]["test"]:
            lines.append(
                f"To fit --time, those are a stratified sample of the {summary['split_frames']['test']:,} "
                "test frames. `python -m amc evaluate` scores them all."
            )
        if summary["dataset"]["synthetic"]:
            lines.append(f"This is {NOT_RADIOML}.")
        return lines + summary["warnings"]

    def describe(self) -> str:
        counts = ", ".join(f"{count} {status}" for status, count in self.trials.status.value_counts().items())
        return "\n".join(
            [
                f"{self.summary['model']} on {self.summary['dataset']['name']}. Trials: {counts}.\n",
                f"{self.comparison().to_string()}\n",
                *self.findings(),
                f"\nReport: {self.folder / 'report.html'}",
                f"Tables: import pandas as pd; trials = pd.read_parquet({str(self.folder / 'trials.parquet')!r})",
            ]
        )

    def _table(self, name: str) -> pd.DataFrame:
        return pd.read_parquet(io.BytesIO(self.folder.read(f"{name}.parquet")))


def show(value: object) -> str:
    """A hyperparameter, briefly."""
    if pd.isna(value):
        return "none"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
