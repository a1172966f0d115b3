"""The figures of a report."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from amc.runs.run import Run

_WINNER, _PAPER, _OTHER = "#0b6e99", "#d9730d", "#c4c4c4"


def _axes(x: str, y: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5.6, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x, ylabel=y)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return figure, axes


def accuracy_by_snr(run: Run) -> Figure:
    figure, axes = _axes("SNR (dB)", "test accuracy")
    axes.plot(run.by_snr.snr, run.by_snr.accuracy, "o-", color=_WINNER, markersize=4)
    axes.set_ylim(0, 1)
    return figure


def learning_curves(run: Run) -> Figure:
    figure, axes = _axes("epoch", "validation accuracy")
    curves = {trial: rows[["epoch", "val_accuracy"]].to_numpy() for trial, rows in run.history.groupby("trial")}
    axes.add_collection(LineCollection(list(curves.values()), colors=_OTHER, linewidths=0.8))
    marked = {0: ("paper", _PAPER)} | {run.summary["best_trial"]: ("winner", _WINNER)}
    for trial, (label, colour) in marked.items():
        if trial in curves:
            axes.plot(*curves[trial].T, "o-", color=colour, label=label, markersize=3)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False)
    return figure


def confusion(run: Run) -> Figure:
    classes = run.summary["dataset"]["classes"]
    counts = run.confusion.pivot_table("frames", "true", "predicted", "sum")
    matrix = counts.reindex(index=classes, columns=classes).fillna(0).to_numpy()
    figure = Figure(figsize=(5.6, 5), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(matrix / np.maximum(matrix.sum(1, keepdims=True), 1), cmap="Blues", vmin=0, vmax=1)
    if len(classes) <= 40:
        axes.set_xticks(range(len(classes)), classes, rotation=90, fontsize=7, parse_math=False)
        axes.set_yticks(range(len(classes)), classes, fontsize=7, parse_math=False)
    axes.set(xlabel="predicted", ylabel="true")
    figure.colorbar(image, format=PercentFormatter(1), shrink=0.8)
    return figure
