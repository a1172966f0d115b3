"""The look that all figures share. Margins are fixed: a computed layout would draw each figure twice."""

import math
from collections.abc import Mapping

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

from amc.reports.text import for_matplotlib

WINNER, PAPER, OTHER, INK = "#0b6e99", "#d9730d", "#c4c4c4", "#444444"
COLUMN = 4.9, 3.4
"""Inches. Its type is still easy to read at the width of one of a page's two columns."""
_MARKERS, _STEPS = "osD^vP", (1, 2, 5, 10)
_LOG_SPAN = 8


def panels(
    count: int, columns: int, size: tuple[float, float], left: float = 0.9, below: float = 0.55
) -> tuple[Figure, list[Axes]]:
    """Each of `size` inches, of which `left` and `below` are for its labels."""
    columns, rows, (width, height) = min(count, columns), math.ceil(count / columns), size
    figure = Figure(figsize=(columns * width, rows * height))
    total_width, total_height = figure.get_size_inches()
    inner = (width - left - 0.15) / total_width, (height - below - 0.3) / total_height
    places = (divmod(number, columns) for number in range(count))
    corners = (((c * width + left) / total_width, ((rows - 1 - r) * height + below) / total_height) for r, c in places)
    return figure, [figure.add_axes((*corner, *inner)) for corner in corners]


def label(axes: Axes, x: str, y: str, *, percent: bool = True) -> None:
    axes.set(xlabel=for_matplotlib(x), ylabel=y)
    if percent:
        axes.yaxis.set_major_locator(MaxNLocator(6, steps=_STEPS))
        axes.yaxis.set_major_formatter(lambda share, _: f"{100 * round(share, 4):g}%")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)


def chart(x: str, y: str, *, percent: bool = True) -> tuple[Figure, Axes]:
    figure, (axes,) = panels(1, 1, COLUMN)
    label(axes, x, y, percent=percent)
    return figure, axes


def log_if_wide(axes: Axes, values: pd.Series) -> None:
    """The x axis, with ticks so few and short that they stay apart in a small panel."""
    if len(values) and values.min() > 0 and values.max() > _LOG_SPAN * values.min():
        axes.set_xscale("log")
        dense = values.max() < 40 * values.min()
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)) if dense else LogLocator(numticks=5))
        axes.xaxis.set_minor_locator(NullLocator())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=_STEPS))
    large = len(values) and values.max() >= 1e4
    axes.xaxis.set_major_formatter(EngFormatter(sep="") if large else StrMethodFormatter("{x:g}"))


def colour(number: int) -> tuple[float, ...]:
    return tuple(matplotlib.colormaps["tab10"](number % 10))


def lines(curves: Mapping[str, pd.Series], x: str, y: str, *, steps: bool = False, percent: bool = True) -> Figure:
    """Each series over its index."""
    figure, axes = chart(x, y, percent=percent)
    drawn = [
        axes.plot(
            curve.index,
            curve,
            color=colour(number),
            marker=_MARKERS[number % len(_MARKERS)],
            markersize=3.5,
            drawstyle="steps-post" if steps else "default",
        )[0]
        for number, curve in enumerate(curves.values())
    ]
    axes.xaxis.set_major_locator(MaxNLocator(9, steps=_STEPS))
    if len(curves) > 1:
        axes.legend(drawn, [for_matplotlib(name) for name in curves], frameon=False, fontsize=9)
    return figure
