"""Figures of what chosen models do on test."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from amc.reports.document import Picture
from amc.reports.plotting import colour, label, lines, panels
from amc.reports.tables import Column, Table
from amc.reports.text import for_matplotlib, shortened
from amc.runs.run import HIGH_SNR, Run

_BANDS = {
    "below 0 dB": (-math.inf, 0),
    f"0 to under {HIGH_SNR} dB": (0, HIGH_SNR),
    f"{HIGH_SNR} dB and above": (HIGH_SNR, math.inf),
}
_FAULTS = {"carrier_offset": "carrier offset (cycles per sample)", "rate_error": "error of the rate"}
_MOST_LABELS, _MOST_NUMBERED, _LONGEST_LABEL = 40, 26, 14
_SIDE = 2.8
"""Of a confusion matrix, in inches."""


def accuracy_by_snr(tables: Mapping[str, pd.DataFrame]) -> list[Table | Picture]:
    """Each has `snr` and `accuracy`, of one seed or of several. Nothing for datasets without SNRs."""
    if not (groups := {name: rows.groupby("snr").accuracy for name, rows in tables.items() if len(rows)}):
        return []
    means, title = {name: group.mean() for name, group in groups.items()}, "Accuracy by SNR"
    figure = lines(means, "SNR (dB)", "test accuracy")
    axes, seeds = figure.axes[0], max(group.size().max() for group in groups.values())
    for number, (name, group) in enumerate(groups.items() if seeds > 1 else ()):
        mean, spread = means[name], group.std()
        axes.fill_between(mean.index, mean - spread, mean + spread, color=colour(number), alpha=0.2, linewidth=0)
    axes.set_ylim(0, 1.02)
    caption = f"The mean of {seeds} seeds. The band is one standard deviation to each side." * int(seeds > 1)
    return [Picture("accuracy_by_snr", title, figure, caption), _by_row("accuracy_by_snr", title, "SNR (dB)", means)]


def _by_row(name: str, title: str, index: str, series: Mapping[str, pd.Series], *, on_page: bool = False) -> Table:
    """Shares, side by side."""
    index = _apart(index, series)
    columns = [Column(index, index), *(Column.percent(each, each) for each in series)]
    frame = pd.DataFrame(series).rename_axis(index).reset_index()
    return Table(name, title, frame, on_page=on_page, columns=columns, best_in_row=True)


def _apart(key: str, names: Collection[str]) -> str:
    """A run may have any name, that of a column too."""
    return _apart(f"{key} ", names) if key in names else key


def robustness(runs: Mapping[str, Run]) -> list[Table | Picture]:
    """Nothing for runs of format version 1."""
    if not (tables := {name: run.robustness for name, run in runs.items() if run.folder.has("robustness.parquet")}):
        return []
    figure, grid = panels(2, 2, (4.6, 3.2))
    for axes, (fault, title) in zip(grid, _FAULTS.items(), strict=True):
        label(axes, title, "test accuracy")
        curves = [table[table.fault == fault] for table in tables.values()]
        drawn = [
            axes.plot(c.amount, c.accuracy, "o-", color=colour(n), markersize=3.5)[0] for n, c in enumerate(curves)
        ]
        axes.set_ylim(0, 1.02)
    grid[1].xaxis.set_major_formatter(PercentFormatter(1, 0))
    if len(tables) > 1:
        grid[1].legend(drawn, [for_matplotlib(name) for name in tables], frameon=False, fontsize=8)
    keys = [_apart(key, tables) for key in ("fault", "amount")]
    frame = pd.DataFrame({name: table.set_index(["fault", "amount"]).accuracy for name, table in tables.items()})
    frame = frame.rename_axis(keys).reset_index()
    columns = [*(Column(key, key) for key in keys), *(Column.percent(name, name) for name in tables)]
    count, title = min(table.frames[0] for table in tables.values()), "Accuracy against carrier offset and rate error"
    return [
        Picture(
            "robustness", title, figure, f"On {count} test frames, from the upper half of the SNRs if there are any."
        ),
        Table("robustness", title, frame, on_page=False, columns=columns, best_in_row=True, keys=2),
    ]


def recall_by_class(confusions: Mapping[str, pd.DataFrame], classes: Sequence[str]) -> list[Table]:
    """Each has the rows of a confusion.parquet."""
    if not confusions:
        return []
    counts = {name: _counts(rows, classes).loc[lambda m: m.sum(axis=1) > 0] for name, rows in confusions.items()}
    recalls = {name: pd.Series({c: m.loc[c, c] for c in m.index}) / m.sum(axis=1) for name, m in counts.items()}
    table = _by_row("recall_by_class", "Recall by class, on test", "class", recalls, on_page=True)
    if list(counts) != ["recall"]:
        return [table]
    frame = table.frame.assign(frames=counts["recall"].sum(axis=1).to_numpy(int))
    return [replace(table, frame=frame, columns=[*table.columns, Column("frames", "frames")])]


def confusion_by_band(run: Run) -> Picture:
    counts = run.confusion
    bands = {title: counts[counts.snr.between(*ends, inclusive="left")] for title, ends in _BANDS.items()}
    shown = {title: rows for title, rows in bands.items() if len(rows)} or {"all frames": counts}
    return _confusion({title: _counts(rows, run.summary["dataset"]["classes"]) for title, rows in shown.items()})


def confusions(tables: Mapping[str, pd.DataFrame], classes: Sequence[str]) -> list[Picture]:
    """Side by side for the page, and each by itself for a paper's column."""
    counts = {name: _counts(rows, classes) for name, rows in tables.items()}
    alone = [
        replace(_confusion({name: matrix}), name=f"confusion_{number}", on_page=False)
        for number, (name, matrix) in enumerate(counts.items(), 1)
    ]
    return [_confusion(counts), *alone] if alone[1:] else [_confusion(counts)] if alone else []


def _counts(rows: pd.DataFrame, classes: Sequence[str]) -> pd.DataFrame:
    """True classes by predicted ones."""
    return rows.pivot_table("frames", "true", "predicted", "sum").reindex(index=classes, columns=classes).fillna(0)


def _confusion(shown: Mapping[str, pd.DataFrame]) -> Picture:
    names = max(min(_LONGEST_LABEL, len(name)) for counts in shown.values() for name in counts.index)
    margin = 0.4 + 0.085 * names
    size = _SIDE + margin + 0.15, _SIDE + margin + 0.3
    figure, grid = panels(len(shown), 2 if len(shown) == 4 else 3, size, left=margin, below=margin)
    for axes, (title, counts) in zip(grid, shown.items(), strict=True):
        classes, matrix = list(counts.index), counts.to_numpy()
        shares = matrix / np.maximum(matrix.sum(1, keepdims=True), 1)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
        axes.set(xticks=[], yticks=[])
        axes.set_title(for_matplotlib(title), fontsize=10)
        axes.set_xlabel("predicted", labelpad=(pad := 72 * (margin - 0.28)), fontsize=9)
        axes.set_ylabel("true", labelpad=pad, fontsize=9)
        cell_points = 72 * _SIDE / len(classes)
        for place, name in enumerate(classes if len(classes) <= _MOST_LABELS else ()):  # Ticks take far longer to draw.
            write = partial(
                axes.text, s=for_matplotlib(shortened(name, _LONGEST_LABEL)) + "\N{NBSP}", ha="right", va="center"
            )
            write(-0.5, place, fontsize=(points := min(8, 0.85 * cell_points)))
            write(place, len(classes) - 0.5, rotation=90, rotation_mode="anchor", fontsize=points)
        for row, column in np.argwhere(shares > 0.005).tolist() if len(classes) <= _MOST_NUMBERED else ():
            share, points = shares[row, column], min(10, 0.5 * cell_points)
            shade = "white" if share > 0.55 else "black"
            axes.text(column, row, f"{100 * share:.0f}", ha="center", va="center", color=shade, fontsize=points)
    caption = "Shades and numbers are percentages of the true class."
    return Picture("confusion", "Confusion on test", figure, caption)
