"""The report on one run, which need not be finished."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from amc.data.splits import Band
from amc.reports import scores
from amc.reports.document import Document, Picture
from amc.reports.plotting import OTHER, PAPER, WINNER, chart, log_if_wide
from amc.reports.tables import Table
from amc.runs.run import Run


def run_report(run: Run, *more: Table | Picture) -> Document:
    title = "Winner" if run.finished else "Leader so far"
    parts: list[Table | Picture] = [Table("winner", title, run.comparison().rename_axis(" ").reset_index())]
    if run.finished:
        parts += [*scores.accuracy_by_snr({"accuracy": run.by_snr}), scores.confusion_by_band(run)]
        parts += scores.recall_by_class({"recall": run.confusion}, run.summary["dataset"]["classes"])
        parts += scores.robustness({"accuracy": run})
    parts += [*([learning_curves(run)] if len(run.history) else []), *more]
    if len(failed := run.trials[run.trials.status == "failed"]):
        parts.append(Table("failures", "Failed trials", failed[["trial", "error"]]))
    findings, commands = [run.tally(), *run.findings()], [run.summary["command"]]
    return Document(title=run.title(), findings=findings, parts=parts, method=method(run.summary), commands=commands)


def learning_curves(run: Run) -> Picture:
    trials, numbers = run.trials.set_index("trial"), run.history.trial
    frames = run.history.epoch * numbers.map(trials.epoch_frames)
    if "parent" in trials:
        frames += numbers.map(trials.total_frames - trials.frames)
    alike = trials.epoch_frames.nunique() == 1
    figure, axes = chart("epoch" if alike else "training frames", "validation accuracy")
    points = run.history.assign(x=run.history.epoch if alike else frames)
    curves = {trial: rows[["x", "val_accuracy"]].to_numpy() for trial, rows in points.groupby("trial")}
    axes.add_collection(LineCollection(list(curves.values()), colors=OTHER, linewidths=0.8))
    axes.plot(*np.array([curve[-1] for curve in curves.values()]).T, ".", color=OTHER)
    for (title, trial), shade in zip(run.featured().items(), (WINNER, PAPER), strict=False):
        if trial in curves:
            line = np.concatenate([curves[each] for each in run.lineage(trial).trial])
            axes.plot(*line.T, "o-", color=shade, label=title, markersize=3)
    if alike:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    else:
        log_if_wide(axes, points.x)
    if axes.get_legend_handles_labels()[0]:
        axes.legend(frameon=False, loc="lower right")
    return Picture("learning_curves", "Learning curves", figure)


def tested_on(summary: Mapping[str, Any]) -> tuple[str, str, int]:
    return summary["dataset"]["fingerprint"], summary["split"], summary["split_seed"]


def method(summary: Mapping[str, Any]) -> list[str]:
    fingerprint, split, seed = tested_on(summary)
    lines = [f"Split {split} with seed {seed} of {summary['dataset']['name']}, whose fingerprint is {fingerprint}."]
    if "best_trial" in summary:
        versions = ", ".join(f"{name} {version}" for name, version in summary["versions"].items())
        lines += [
            f"The winner trained on up to {summary['epochs'] * summary['epoch_frames']:,} frames, which is "
            f"{summary['epochs'] * summary['epoch_frames'] / summary['split_frames']['train']:.3g} passes over the "
            f"training frames, with seed {summary['seed']}. It was chosen on {summary['val_frames']:,} validation "
            f"frames, at {Band(*summary.get('objective_snr', ()))}.",
            f"Hardware: {', '.join(summary['hardware'])}. Versions: {versions}.",
        ]
    return lines
