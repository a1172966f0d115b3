"""The report on a search, and the one that compares several runs."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from amc.data.dataset import NOT_RADIOML
from amc.data.splits import Band
from amc.models import short_name
from amc.reports import scores
from amc.reports.document import Document, Table
from amc.reports.runs import method, run_report, tested_on
from amc.runs.run import Run
from tune.analysis import figures
from tune.study.records import REFERENCES, RUNGS

_FORMATS = {
    **dict.fromkeys(("val_accuracy", "test_accuracy", "test_f1", "test_recall"), ".2%"),
    **dict.fromkeys(("parameters", "frames", "seconds"), ",.0f"),
    "latency_ms": ".2f",
}
_LEADERS = 10
_COLUMNS = ["trial", "model", "role", "val_accuracy", "parameters", "latency_ms", "frames", "seconds", "on_front"]


class SearchRun(Run):
    """Beside its winner it shows trial 0, for what the search gained."""

    def featured(self) -> dict[str, int]:
        shown = super().featured()
        if "searched" in self.summary and len(self.trials) and (role := self.trials.role[0]) in REFERENCES:
            shown[f"{role}, with --set" if self.summary["fixed"] else role] = 0
        return shown

    def findings(self) -> list[str]:
        lines = super().findings()
        if self.finished and not self.trials.eligible.all():
            lines.append("Trial 0 is outside the constraints. It ran for comparison, and could not win.")
        if self.finished and len(self.summary.get("searched", ())) > 1:
            lines.append("Trials differ in length. `python -m tune.confirm` gives trial 0 as much time as the winner.")
        return lines


def search_report(run: Run) -> Document:
    run = SearchRun(run.folder, run.summary)
    table = run.trials
    if len(table) < 2 or run.leader is None:
        return run_report(run)
    model, alike, scope = table.model[run.leader], table, ""
    if len(run.summary["searched"]) > 1:
        alike, scope = table[(table.model == model) & (table.role == RUNGS[0])], f", in {model}'s {RUNGS[0]} trials"
    leaders = run.contenders.nlargest(_LEADERS, "val_accuracy")[_COLUMNS]
    return run_report(
        run,
        *figures.best_over_time({"": run}),
        *figures.effects(alike, run.summary["searched"][model], f"Each hyperparameter's effect{scope}"),
        *figures.window_by_stride(alike),
        *figures.accuracy_against_cost({short_name(str(name)): rows for name, rows in table.groupby("model")}),
        Table("leaders", "Best trials", leaders.assign(model=leaders.model.map(short_name)), _FORMATS),
    )


def comparison_report(runs: Mapping[str, Run]) -> Document:
    finished = {name: run for name, run in runs.items() if run.finished}
    findings = [f"{name} is unfinished: it has no test score yet." for name in runs if name not in finished]
    summaries = [run.summary for run in finished.values()]
    if len({tested_on(run.summary) for run in runs.values()}) > 1:
        findings.append("These runs differ in their dataset or split, so their scores are not comparable.")
    elif len({(tuple(s.get("objective_snr", Band())), s["val_frames"], s["test_frames"]) for s in summaries}) > 1:
        findings.append("These runs were validated or tested on different samples of the frames.")
    if any(run.summary["dataset"]["synthetic"] for run in runs.values()):
        findings.append(f"This includes {NOT_RADIOML}.")
    findings.append(
        "Each score is from one seed. `python -m tune.confirm` tells whether a difference is more than noise."
    )
    return Document(
        title=" against ".join(runs),
        findings=findings,
        parts=[
            Table("comparison", "Winners", pd.DataFrame([_row(name, run) for name, run in runs.items()]), _FORMATS),
            *scores.accuracy_by_snr(finished),
            *figures.best_over_time(runs),
            *figures.accuracy_against_cost({name: run.trials for name, run in runs.items()}),
            *([scores.confusion_by_run(finished)] if finished else []),
        ],
        method=[f"{name}: {' '.join(method(run.summary))}" for name, run in runs.items()],
        commands=[run.summary["command"] for run in runs.values()],
    )


def _row(name: str, run: Run) -> dict[str, Any]:
    leader = {} if run.leader is None else run.trials.loc[run.leader]
    return {
        "run": name,
        "model": short_name(leader.get("model", run.summary["model"])),
        "dataset": run.summary["dataset"]["name"],
        "trials": len(run.trials),
        "val_accuracy": leader.get("val_accuracy"),
        **{score: run.summary.get(score) for score in ("test_accuracy", "test_f1", "test_recall")},
        **{cost: leader.get(cost) for cost in ("parameters", "latency_ms")},
    }
