"""A run's results, as a notebook or the screen needs them."""

import io
import os
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from amc.data.dataset import NOT_RADIOML
from amc.data.options import Data, Reading, Selection
from amc.data.splits import ALL_SNRS, Band, sides
from amc.data.splits.balance import unbalanced
from amc.errors import UserError
from amc.runs import screen
from amc.storage import Folder

if TYPE_CHECKING:
    from amc.models.classifier import Classifier

SUMMARY, ABOUT = "summary.json", "about.json"
INIT = "init"
"""The folder of a search with a copy of the weights that it began from. Its workers can reach that."""
LEADERS = "leaders"
TABLES = "trials", "history", "by_snr", "confusion", "predictions", "robustness"
HIGH_SNR = 10
_MOST_RECALLS = 24


def leader_name(trial: int) -> str:
    return f"trial-{trial}"


def _table(name: str) -> cached_property[pd.DataFrame]:
    return cached_property(lambda run: pd.read_parquet(io.BytesIO(run.folder.read(f"{name}.parquet"))))


@dataclass(frozen=True)
class Run:
    folder: Folder
    summary: dict[str, Any]
    last_word: str = ""
    """For the end of `describe`, about the command that returned it."""

    @classmethod
    def open(cls, location: str | os.PathLike[str], *, unfinished: bool = False) -> Self:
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
    def data(self) -> Data:
        """Where its dataset was, with the options that read it and chose its frames."""
        source = self.summary["data"]
        reading: Any = {name: tuple(v) if isinstance(v, list) else v for name, v in source["reading"].items()}
        return Data(source["location"], Reading(**reading), Selection(**source["selection"]))

    @property
    def contenders(self) -> pd.DataFrame:
        """The trials that may win."""
        return self.trials[(self.trials.status == "complete") & self.trials.eligible]

    @property
    def leader(self) -> int | None:
        if self.finished:
            return int(self.summary["best_trial"])
        return int(self.contenders.val_accuracy.idxmax()) if len(self.contenders) else None

    trials, history, by_snr, confusion, predictions, robustness = map(_table, TABLES)

    @cached_property
    def by_class(self) -> pd.DataFrame:
        """The winner's `recall` on the test `frames` of each `class`."""
        counts = self.confusion.assign(hits=lambda rows: rows.frames * (rows.true == rows.predicted))
        sums = counts.groupby("true", sort=False)[["hits", "frames"]].sum()
        sums = sums.loc[[name for name in self.summary["dataset"]["classes"] if name in sums.index]]
        return sums.assign(recall=sums.hits / sums.frames)[["recall", "frames"]].rename_axis("class").reset_index()

    @cached_property
    def best(self) -> Classifier:
        from amc.models.classifier import Classifier

        return Classifier.load(self.folder.location)

    def model(self, trial: int) -> Classifier:
        """That of one of the leaders."""
        from amc.models.classifier import Classifier

        if self.finished and trial == self.leader:
            return self.best
        if leader_name(trial) not in (kept := (self.folder / LEADERS).names()):
            raise UserError(
                f"The weights of trial {trial} are not kept, only those of {', '.join(['the winner', *kept])}. "
                f"`amc train {self.folder} --trial {trial}` trains it again."
            )
        return Classifier.load((self.folder / LEADERS / leader_name(trial)).location)

    def lineage(self, trial: int) -> pd.DataFrame:
        """The rows of a trial and of those whose weights it went on from, the earliest first."""
        numbers, trials = [trial], self.trials
        while "parent" in trials and trials.total_frames[numbers[0]] > trials.frames[numbers[0]]:
            numbers.insert(0, int(trials.parent[numbers[0]]))
        return trials.loc[numbers]

    def featured(self) -> dict[str, int]:
        """By title, the trials to show."""
        return {} if self.leader is None else {"winner" if self.finished else "leader": self.leader}

    def comparison(self) -> pd.DataFrame:
        """The featured trials as text, side by side."""
        from amc.models import short_name

        columns, searched = {}, self.summary.get("searched", {})
        for title, number in self.featured().items():
            trial, line = self.trials.loc[number], self.lineage(number)
            names = searched.get(self.trials.model[self.leader or 0], ())
            columns[title] = {
                "trial": str(number),
                **({"model": short_name(trial.model)} if len(searched) > 1 else {}),
                "validation accuracy": f"{trial.val_accuracy:.2%}" if trial.status == "complete" else trial.status,
                "parameters": "" if pd.isna(trial.parameters) else f"{trial.parameters:,.0f}",
                **({} if pd.isna(trial.latency_ms) else {"latency": f"{trial.latency_ms:.2f} ms"}),
                "training": f"{line.frames.sum():,} frames, {line.seconds.sum():,.0f} s",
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
            return ["It is unfinished, so nothing has been scored on test.", *sides.describe(summary), *synthetic]
        lines = [*self._test_scores(), *sides.describe(summary), *summary.get("notes", ())]
        if (objective := Band(*summary.get("objective_snr", ()))) != ALL_SNRS:
            lines.append(f"Validation accuracy is that at {objective}.")
        if summary["test_frames"] < summary["split_frames"]["test"]:
            lines.append(
                f"To fit --time, the test was of a stratified sample of the {summary['split_frames']['test']:,} "
                "test frames. `python -m amc evaluate` scores them all."
            )
        return lines + synthetic + summary["warnings"]

    def _test_scores(self) -> list[str]:
        summary, by_class = self.summary, self.by_class
        test = f"Test accuracy of the winner: {summary['test_accuracy']:.2%} on {summary['test_frames']:,} frames"
        objective = Band(*summary.get("objective_snr", ()))
        band = Band(HIGH_SNR) if objective == ALL_SNRS else objective
        if len(within := self.by_snr[band.holds(self.by_snr.snr.to_numpy())]):
            test += f", {(within.accuracy * within.frames).sum() / within.frames.sum():.2%} at {band}"
        if not unbalanced(by_class.frames.to_numpy()):
            return [f"{test}."]
        lowest = by_class.nsmallest(_MOST_RECALLS, "recall")
        recalls = ", ".join(f"{name} {recall:.1%}" for name, recall in zip(lowest["class"], lowest.recall, strict=True))
        return [
            f"Balanced test accuracy of the winner, with each class weighed equally: {summary['test_recall']:.2%}.",
            f"{test}. Always answering {by_class['class'][by_class.frames.idxmax()]} would score "
            f"{by_class.frames.max() / by_class.frames.sum():.2%}.",
            f"{'Recall' if len(lowest) == len(by_class) else 'The lowest recalls'}: {recalls}.",
        ]

    def describe(self) -> str:
        findings, folder = dict.fromkeys(self.findings(), screen.Weight.USUAL), screen.nearby(self.folder)
        findings |= dict.fromkeys(Run.findings(self), screen.Weight.VITAL)  # What a reader of the score must know.
        after_init = self.summary.get("notes", ())[bool(self.summary.get("init")) :]
        findings |= dict.fromkeys(after_init if self.finished else (), screen.Weight.USUAL)
        findings |= dict.fromkeys(sides.describe(self.summary)[:1], screen.Weight.KNOWN)
        ending = [f"Report: {folder}/report.html", f"Tables: pandas.read_parquet({f'{folder}/trials.parquet'!r})"]
        title = f"{self.title()}. {self.tally()}"
        return screen.summary(title, self.comparison(), findings, ending + screen.wrapped(self.last_word))


def show(value: object, digits: int = 4) -> str:
    """A hyperparameter, briefly."""
    if pd.isna(value):
        return "none"
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) < 1e9 else f"{value:.{digits}g}"
    return str(value)
