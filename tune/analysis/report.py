"""The report on a search, and the one that compares several runs."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from amc.data.dataset import NOT_RADIOML
from amc.data.splits import Band, sides
from amc.models import short_name
from amc.reports import scores
from amc.reports.document import Document
from amc.reports.runs import method, run_report, tested_on
from amc.reports.tables import Column, Table
from amc.runs.run import Run
from amc.runs.winner import began_from
from tune.analysis import figures
from tune.study.records import DEFAULT, REFERENCES, RUNGS, start_of

_VALIDATION = Column.percent("val_accuracy", "Validation", best="max")
_COSTS = Column("parameters", "Params", ".3", "k", 1e-3, "min"), Column("latency_ms", "Latency", ".3", "ms", best="min")
_WINNERS = (
    Column("run", "Run"),
    Column("model", "Model"),
    Column("trials", "Trials"),
    _VALIDATION,
    Column.percent("test_accuracy", "Test", best="max"),
    Column.percent("test_f1", "F1", best="max"),
    Column.percent("test_recall", "Recall", best="max"),
    *_COSTS,
)
_BEST_TRIALS = (
    *(Column(name, name.title()) for name in ("trial", "model", "role")),
    _VALIDATION,
    *_COSTS,
    Column("frames", "Frames", ".3", "k", 1e-3),
    Column("seconds", "Time", ".3", "s"),
)
_LEADERS = 10
_COLUMNS = ["trial", "model", "role", "val_accuracy", "parameters", "latency_ms", "frames", "seconds", "on_front"]


class SearchRun(Run):
    """Beside its winner it shows only what was trained as long."""

    def featured(self) -> dict[str, int]:
        shown = super().featured()
        if self.leader is not None and "searched" in self.summary:
            starts = [trial for trial in self._repeats(start_of(self.trials.role)) if self._alike(trial, self.leader)]
            if starts and self.leader not in starts:
                shown["start"] = starts[-1]
            if self.trials.role[0] in REFERENCES and 0 not in shown.values() and self._alike(0, self.leader):
                shown[f"{DEFAULT}, with --set" if self.summary["fixed"] else DEFAULT] = 0
        return shown

    def findings(self) -> list[str]:
        lines = super().findings()
        if self.finished and len(self.trials) > 1:
            lines.append(self._gain(self.summary["best_trial"]))
        if self.finished and len(earlier := self.lineage(self.summary["best_trial"]).trial[:-1]):
            lines.append(f"The winner went on from the weights of trial {', then '.join(map(str, earlier))}.")
        if self.finished and (
            untried := [m for m in self.summary.get("searched", ()) if m not in {*self.trials.model}]
        ):
            lines.append(f"These models had no trial within the limits: {', '.join(map(short_name, untried))}.")
        if self.finished and not self.trials.eligible.all():
            lines.append("Trial 0 is outside the constraints. It ran for comparison, and could not win.")
        return lines

    def _gain(self, winner: int) -> str:
        trials, starts = self.trials, self._repeats(start := start_of(self.trials.role))
        if winner in starts:
            return (
                "The search found nothing better than its start: the winner has the configuration that it set out from."
            )
        pairs = [(a, b) for a in self._repeats(winner) for b in starts if self._alike(a, b)]
        if not pairs:
            return (
                f"The search's start, trial {start}, was not trained as long as the winner, so its gain is unknown. "
                "`python -m tune.confirm` measures it."
            )
        ours, theirs = max(pairs, key=lambda pair: self.lineage(pair[0]).frames.sum())
        gain, level = trials.val_accuracy[ours] - trials.val_accuracy[theirs], trials.val_accuracy[theirs]
        independent = min(self.summary["val_frames"], self.summary.get("split_groups", {}).get("val", math.inf))
        noise = 2 * math.sqrt(level * (1 - level) / independent)
        measured = f"Trained as long, the winner's configuration is {100 * gain:+.2f} points from the search's start"
        return f"{measured} on validation (trials {ours} and {theirs}). " + (
            "`python -m tune.confirm` tests that on fresh seeds."
            if gain > noise
            else "The search found nothing clearly better than its start."
        )

    def _repeats(self, trial: int) -> list[int]:
        """The complete trials with the configuration of `trial`."""
        names = ["model", *{"init"} & set(self.trials), *self.summary["searched"][self.trials.model[trial]]]
        values = self.trials[names].astype(object).fillna("")
        return list(self.trials.index[(values == values.loc[trial]).all(axis=1) & (self.trials.status == "complete")])

    def _alike(self, first: int, second: int) -> bool:
        """Whether both trained on as many frames or, in a search that allots time, for about as long."""
        both = self.trials.loc[[first, second]]
        if both.role.isin(RUNGS).all():
            totals = pd.DataFrame([self.lineage(trial)[["frames", "seconds"]].sum() for trial in (first, second)])
            return bool((totals.max() <= [1.1, 1.3] * totals.min()).any())
        planned = both.planned_epochs * both.epoch_frames
        return bool(planned.max() <= 1.1 * planned.min())


def search_report(run: Run) -> Document:
    run = SearchRun(run.folder, run.summary)
    table = run.trials
    if len(table) < 2 or run.leader is None:
        return run_report(run)
    model, alike, scope = table.model[run.leader], table, ""
    if table.role.isin(RUNGS).any():
        alike, scope = table[(table.model == model) & (table.role == RUNGS[0])], f", in {model}'s {RUNGS[0]} trials"
    leaders = run.contenders.nlargest(_LEADERS, "val_accuracy")[_COLUMNS]
    return run_report(
        run,
        *figures.best_over_time({"": run}),
        *figures.effects(alike, run.summary["searched"][model], f"Each hyperparameter's effect{scope}"),
        *figures.window_by_stride(alike),
        *figures.accuracy_against_cost({short_name(str(name)): rows for name, rows in table.groupby("model")}),
        Table("leaders", "Best trials", leaders.assign(model=leaders.model.map(short_name)), columns=_BEST_TRIALS),
    )


def comparison_report(runs: Mapping[str, Run]) -> Document:
    finished = {name: run for name, run in runs.items() if run.finished}
    findings = [f"{name} is unfinished: it has no test score yet." for name in runs if name not in finished]
    summaries = [run.summary for run in finished.values()]
    if len({tested_on(run.summary) for run in runs.values()}) > 1:
        findings.append("These runs differ in their dataset or split, so their scores are not comparable.")
    elif len({(tuple(s.get("objective_snr", Band())), s["val_frames"], s["test_frames"]) for s in summaries}) > 1:
        findings.append("These runs were validated or tested on different samples of the frames.")
    findings += inequalities(finished)
    for lines in dict.fromkeys(tuple(sides.describe(run.summary)) for run in runs.values()):
        findings += lines
    if any(run.summary["dataset"]["synthetic"] for run in runs.values()):
        findings.append(f"This includes {NOT_RADIOML}.")
    findings.append(
        "Each score is from one seed. `python -m tune.confirm` tells whether a difference is more than noise."
    )
    winners = pd.DataFrame([_row(name, run) for name, run in runs.items()])
    datasets = [Column("dataset", "Dataset")] * (winners.dataset.nunique() > 1)
    confusions = {name: run.confusion for name, run in finished.items()}
    classes = list(dict.fromkeys(name for summary in summaries for name in summary["dataset"]["classes"]))
    return Document(
        title=" against ".join(runs),
        findings=findings,
        parts=[
            Table("comparison", "Winners", winners, columns=[*_WINNERS, *datasets]),
            *scores.accuracy_by_snr({name: run.by_snr for name, run in finished.items()}),
            *scores.recall_by_class(confusions, classes),
            *scores.robustness(finished),
            *figures.best_over_time(runs),
            *figures.accuracy_against_cost({name: run.trials for name, run in runs.items()}),
            *scores.confusions(confusions, classes),
        ],
        method=[f"{name}: {' '.join(method(run.summary))}" for name, run in runs.items()],
        commands=[run.summary["command"] for run in runs.values()],
    )


def inequalities(runs: Mapping[str, Run]) -> list[str]:
    """How finished runs differ in their start, their training and their tuning, if they do."""
    started = [f"{name}: {began_from(run.summary['init'])}" for name, run in runs.items() if run.summary.get("init")]
    efforts = {
        name: (run.summary["epochs"] * run.summary["epoch_frames"], len(run.trials)) for name, run in runs.items()
    }
    if all(max(column) <= 1.1 * min(column) for column in zip(*efforts.values(), strict=True)):
        return started
    each = (
        f"{name} trains on {frames:,} frames, after {trials:,} trial{'s' * (trials > 1)}"
        for name, (frames, trials) in efforts.items()
    )
    return [*started, f"These runs are not equals in training or tuning: {'; '.join(each)}."]


def _row(name: str, run: Run) -> dict[str, Any]:
    leader = {} if run.leader is None else run.trials.loc[run.leader]
    return {
        "run": name,
        "model": short_name(leader.get("model", run.summary["model"])),
        "dataset": run.summary["dataset"]["name"],
        "trials": len(run.trials),
        "val_accuracy": leader.get("val_accuracy"),
        **{score: run.summary.get(score) for score in ("test_accuracy", "test_f1", "test_recall", "test_majority")},
        **{cost: leader.get(cost) for cost in ("parameters", "latency_ms")},
    }
