"""The report on one run, and the one that compares several. A run need not be finished."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from amc.data.dataset import NOT_RADIOML
from amc.models import short_name
from amc.reports import scores, trials
from amc.reports.document import Document, Picture, Table
from amc.runs.run import Run
from amc.training.job import Band

FORMATS = {
    **dict.fromkeys(("val_accuracy", "test_accuracy", "test_f1", "test_recall"), ".2%"),
    **dict.fromkeys(("parameters", "frames", "seconds"), ",.0f"),
    "latency_ms": ".2f",
}
_LEADERS = 10


def run_report(run: Run) -> Document:
    table = run.trials
    title = "Winner" if run.finished else "Leader so far"
    parts: list[Table | Picture] = [Table("winner", title, run.comparison().rename_axis(" ").reset_index())]
    if run.finished:
        parts += [*scores.accuracy_by_snr({"accuracy": run}), scores.confusion_by_band(run)]
    if len(run.history):
        parts.append(trials.learning_curves(run))
    if len(table) > 1 and run.leader is not None:
        model = table.model[run.leader]
        alike, scope = table, ""
        if len(run.summary["searched"]) > 1:
            alike, scope = table[(table.model == model) & (table.role == "short")], f", in {model}'s short trials"
        names = run.summary["searched"][model]
        columns = [
            "trial",
            "model",
            "role",
            "val_accuracy",
            "parameters",
            "latency_ms",
            "frames",
            "seconds",
            "on_front",
        ]
        leaders = run.contenders.nlargest(_LEADERS, "val_accuracy")[columns]
        parts += [
            *trials.best_over_time({"": run}),
            *trials.effects(alike, names, f"Each hyperparameter's effect{scope}"),
            *trials.window_by_stride(alike),
            *trials.accuracy_against_cost({short_name(str(name)): rows for name, rows in table.groupby("model")}),
            Table("leaders", "Best trials", leaders.assign(model=leaders.model.map(short_name)), FORMATS),
        ]
    if len(failed := table[table.status == "failed"]):
        parts.append(Table("failures", "Failed trials", failed[["trial", "error"]]))
    return Document(
        title=run.title(),
        findings=[run.tally(), *run.findings()],
        parts=parts,
        method=method(run.summary),
        commands=[run.summary["command"]],
    )


def comparison_report(runs: Mapping[str, Run]) -> Document:
    finished = {name: run for name, run in runs.items() if run.finished}
    findings = [f"{name} is unfinished: it has no test score yet." for name in runs if name not in finished]
    if len({tested_on(run.summary) for run in runs.values()}) > 1:
        findings.append("These runs differ in their dataset or split, so their scores are not comparable.")
    elif (
        len(
            {
                (tuple(r.summary.get("objective_snr", Band())), r.summary["val_frames"], r.summary["test_frames"])
                for r in finished.values()
            }
        )
        > 1
    ):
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
            Table("comparison", "Winners", pd.DataFrame([_row(name, run) for name, run in runs.items()]), FORMATS),
            *scores.accuracy_by_snr(finished),
            *trials.best_over_time(runs),
            *trials.accuracy_against_cost({name: run.trials for name, run in runs.items()}),
            *([scores.confusion_by_run(finished)] if finished else []),
        ],
        method=[f"{name}: {' '.join(method(run.summary))}" for name, run in runs.items()],
        commands=[run.summary["command"] for run in runs.values()],
    )


def tested_on(summary: Mapping[str, Any]) -> tuple[str, str, int]:
    return summary["dataset"]["fingerprint"], summary["split"], summary["split_seed"]


def method(summary: Mapping[str, Any]) -> list[str]:
    fingerprint, split, seed = tested_on(summary)
    lines = [f"Split {split} with seed {seed} of {summary['dataset']['name']}, whose fingerprint is {fingerprint}."]
    if "best_trial" in summary:
        versions = ", ".join(f"{name} {version}" for name, version in summary["versions"].items())
        lines += [
            f"Up to {summary['epochs']} epochs of {summary['epoch_frames']:,} frames, with seed {summary['seed']}. "
            f"Chosen on {summary['val_frames']:,} validation frames, at {Band(*summary.get('objective_snr', ()))}.",
            f"Hardware: {', '.join(summary['hardware'])}. Versions: {versions}.",
        ]
    return lines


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
