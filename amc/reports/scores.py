"""Figures of what chosen models do on test."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from amc.reports.document import Picture, Table
from amc.reports.plotting import colour, label, lines, panels
from amc.reports.text import for_matplotlib
from amc.runs.run import HIGH_SNR, Run

_BANDS = {
    "below 0 dB": (-math.inf, 0),
    f"0 to under {HIGH_SNR} dB": (0, HIGH_SNR),
    f"{HIGH_SNR} dB and above": (HIGH_SNR, math.inf),
}
_FAULTS = {"carrier_offset": "carrier offset (cycles per sample)", "rate_error": "error of the rate"}
_MOST_LABELS, _LONGEST_LABEL = 40, 14


def accuracy_by_snr(runs: Mapping[str, Run]) -> list[Table | Picture]:
    """Nothing for datasets without SNRs."""
    curves = {name: run.by_snr.set_index("snr").accuracy for name, run in runs.items() if len(run.by_snr)}
    if not curves:
        return []
    figure = lines(curves, "SNR (dB)", "test accuracy")
    figure.axes[0].set_ylim(0, 1.02)
    picture = Picture("accuracy_by_snr", "Accuracy by SNR", figure)
    frame = pd.DataFrame(curves).rename_axis("SNR (dB)").reset_index(allow_duplicates=True)
    return [picture, Table("accuracy_by_snr", "Accuracy by SNR", frame, dict.fromkeys(curves, ".1%"), on_page=False)]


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
    frame = pd.DataFrame({name: table.set_index(["fault", "amount"]).accuracy for name, table in tables.items()})
    count, title = min(table.frames[0] for table in tables.values()), "Accuracy against carrier offset and rate error"
    return [
        Picture(
            "robustness", title, figure, f"On {count} test frames, from the upper half of the SNRs if there are any."
        ),
        Table(
            "robustness", title, frame.reset_index(allow_duplicates=True), dict.fromkeys(tables, ".1%"), on_page=False
        ),
    ]


def recall_by_class(runs: Mapping[str, Run]) -> list[Table]:
    if not (recalls := {name: run.by_class.set_index("class").recall for name, run in runs.items()}):
        return []
    frame = pd.DataFrame(recalls).rename_axis("class").reset_index(allow_duplicates=True)
    if len(runs) == 1:
        frame.insert(2, "frames", next(iter(runs.values())).by_class.frames, allow_duplicates=True)
    return [Table("recall_by_class", "Recall by class, on test", frame, dict.fromkeys(recalls, ".1%"))]


def confusion_by_band(run: Run) -> Picture:
    counts = run.confusion
    bands = {title: counts[counts.snr.between(*ends, inclusive="left")] for title, ends in _BANDS.items()}
    shown = {title: (run, rows) for title, rows in bands.items() if len(rows)} or {"all frames": (run, counts)}
    return _confusion(shown)


def confusion_by_run(runs: Mapping[str, Run]) -> Picture:
    return _confusion({name: (run, run.confusion) for name, run in runs.items()})


def _confusion(shown: Mapping[str, tuple[Run, pd.DataFrame]]) -> Picture:
    figure, grid = panels(len(shown), 3, (4.1, 4.25), left=0.95, below=0.95)
    for axes, (title, (run, rows)) in zip(grid, shown.items(), strict=True):
        classes = run.summary["dataset"]["classes"]
        counts = rows.pivot_table("frames", "true", "predicted", "sum").reindex(index=classes, columns=classes)
        matrix = counts.fillna(0).to_numpy()
        shares = matrix / np.maximum(matrix.sum(1, keepdims=True), 1)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
        axes.set(xticks=[], yticks=[])
        axes.set_title(for_matplotlib(title), fontsize=10)
        for place, name in enumerate(classes if len(classes) <= _MOST_LABELS else ()):  # Ticks take far longer to draw.
            short = name if len(name) <= _LONGEST_LABEL else f"{name[: _LONGEST_LABEL - 1]}…"
            write = partial(axes.text, s=for_matplotlib(short) + "\N{NBSP}", ha="right", va="center", fontsize=7)
            write(-0.5, place)
            write(place, len(classes) - 0.5, rotation=90, rotation_mode="anchor")
    caption = "Rows are true classes and columns predicted ones. The shade is the share of the row, from 0 to 100%."
    return Picture("confusion", "Confusion on test", figure, caption)
