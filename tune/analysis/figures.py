"""Figures of a search's trials, all on validation."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from amc.reports.document import Picture
from amc.reports.plotting import COLUMN, INK, OTHER, WINNER, colour, label, lines, log_if_wide, panels
from amc.reports.text import for_matplotlib, shortened
from amc.runs.run import Run, show
from amc.runs.tables import unbeaten

_MOST_CATEGORIES, _LEVEL_CHARACTERS, _LONGEST_LEVEL = 6, 26, 10
_ACCURACY = "validation accuracy"


def best_over_time(runs: Mapping[str, Run]) -> list[Picture]:
    ended = {name: run.contenders.dropna(subset="ended").sort_values("ended") for name, run in runs.items()}
    curves = {name: rows.val_accuracy.cummax().set_axis(rows.ended / 60) for name, rows in ended.items() if len(rows)}
    if not curves:
        return []
    figure = lines(curves, "minutes into the search", f"best {_ACCURACY}", steps=True)
    figure.axes[0].set_xlim(left=0)
    return [Picture("best_over_time", "Best score over time", figure, "Each mark is the end of a complete trial.")]


def accuracy_against_cost(groups: Mapping[str, pd.DataFrame]) -> list[Picture]:
    """`groups` hold rows of trials.parquet."""
    groups = {name: rows[rows.status == "complete"] for name, rows in groups.items()}
    if not (groups := {name: rows for name, rows in groups.items() if len(rows)}):
        return []
    figure, grid = panels(2, 2, COLUMN)
    for axes, (cost, title) in zip(
        grid, {"parameters": "parameters", "latency_ms": "latency (ms)"}.items(), strict=True
    ):
        label(axes, title, _ACCURACY)
        dots = [
            axes.plot(rows[cost], rows.val_accuracy, "os"[number // 10 % 2], color=colour(number), markersize=5)[0]
            for number, rows in enumerate(groups.values())
        ]
        known = pd.concat(groups.values()).dropna(subset=cost)
        front = known.iloc[unbeaten(known[cost].to_numpy(), known.val_accuracy.to_numpy())]
        axes.step(front[cost], front.val_accuracy, where="post", color=INK, linewidth=0.8, zorder=1)
        log_if_wide(axes, known[cost])
    if len(groups) > 1:
        grid[1].legend(dots, [for_matplotlib(name) for name in groups], fontsize=7, ncols=1 + len(groups) // 8)
    caption = "Complete trials, and the front that none of them beats. Latency is that of one frame on one CPU core."
    return [Picture("accuracy_against_cost", "Accuracy against size and latency", figure, caption)]


def effects(trials: pd.DataFrame, names: list[str], title: str) -> list[Picture]:
    trials = trials[trials.status.isin(["complete", "pruned"])]
    if not (names := [name for name in names if trials[name].nunique(dropna=False) > 1]):
        return []
    figure, grid = panels(len(names), 4, (2.5, 2.5) if len(names) > 3 else (3.6, 3), left=0.75, below=0.8)
    for number, (axes, name) in enumerate(zip(grid, names, strict=True)):
        values = trials[name]
        if values.dtype.kind in "iuf" and values.nunique() > _MOST_CATEGORIES:
            places = values
            log_if_wide(axes, values)
        else:
            places, levels = pd.factorize(values, sort=True, use_na_sentinel=False)
            texts = [for_matplotlib(shortened(show(level, 2), _LONGEST_LEVEL)) for level in levels]
            crowded = len(texts) * (1 + max(map(len, texts))) > _LEVEL_CHARACTERS
            axes.set_xticks(range(len(levels)), texts, rotation=45 * crowded, ha="right" if crowded else "center")
            axes.set_xlim(-0.5, len(levels) - 0.5)
        for status, style in {"pruned": {"color": OTHER, "fillstyle": "none"}, "complete": {"color": WINNER}}.items():
            rows = (trials.status == status).to_numpy()
            axes.plot(places[rows], trials.val_accuracy[rows], "o", markersize=4, **style)  # type: ignore[arg-type]
        label(axes, name, "" if number % 4 else _ACCURACY)
        axes.tick_params(labelsize=7)
    caption = "Hollow trials were pruned: they stopped early, so compare them only with each other."
    return [Picture("effects", title, figure, caption)]


def window_by_stride(trials: pd.DataFrame, score: str = "val_accuracy") -> list[Picture]:
    trials = trials[trials.status.isin(["complete", "pruned"])]
    if not {"window", "stride"} <= set(trials) or len(trials[["window", "stride"]].dropna().drop_duplicates()) < 2:
        return []
    best = trials[score].where(trials.status == "complete", -1).groupby([trials.window, trials.stride]).max().unstack()
    figure, (axes,) = panels(1, 1, COLUMN)
    scores = best.where(best >= 0).to_numpy()
    low, high = np.ma.masked_invalid(scores).min(), np.ma.masked_invalid(scores).max()
    axes.imshow(np.ma.masked_invalid(scores), cmap="Blues", aspect="auto", origin="lower", interpolation="none")
    for (row, column), value in np.ndenumerate(best.to_numpy()):
        if not np.isnan(value):
            shade = "white" if value > low + 0.6 * (high - low) else INK
            axes.text(column, row, f"{value:.1%}" if value >= 0 else "pruned", ha="center", va="center", color=shade)
    axes.set_xticks(range(best.shape[1]), [show(value) for value in best.columns])
    axes.set_yticks(range(best.shape[0]), [show(value) for value in best.index])
    axes.set(xlabel="stride", ylabel="window")
    caption = f"The best {'validation' if score == 'val_accuracy' else 'test'} accuracy of a complete trial."
    return [Picture("window_by_stride", "Window by stride", figure, caption)]


def intervals(names: pd.Series, scores: pd.DataFrame) -> Picture:
    """`scores` has `test_accuracy`, `test_low` and `test_high`."""
    left = 0.3 + 0.1 * max(map(len, names))
    figure, (axes,) = panels(1, 1, (3.6 + left, 0.95 + 0.3 * len(scores)), left=left)
    margins = [scores.test_accuracy - scores.test_low, scores.test_high - scores.test_accuracy]
    axes.errorbar(100 * scores.test_accuracy, scores.index, xerr=100 * np.array(margins), fmt="o", color=WINNER)
    axes.set_yticks(scores.index, names.map(for_matplotlib))
    axes.set_ylim(len(scores) - 0.5, -0.5)
    label(axes, "test accuracy (%)", "", percent=False)
    return Picture("intervals", "Test accuracy, with 95% intervals", figure)
