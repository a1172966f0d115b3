"""Captures as spectrograms, with their signals boxed and named."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import EngFormatter

from amc.data.formats.captures.recording import Recording
from amc.dsp.front_end.spectra import BINS, spectra
from amc.reports.text import for_matplotlib
from amc.system.console import note

_COLUMNS, _AVERAGED = 1000, 16
_MOST_DRAWN, _MOST_BOXED, _MOST_NAMED = 12, 2000, 40
_DEPTH = 60
"""In dB."""


def draw(recordings: Sequence[Recording], tables: Sequence[pa.Table]) -> Figure:
    drawn = [(each, table) for each, table in zip(recordings, tables, strict=True) if each.edges[-1] >= BINS]
    if len(drawn) > _MOST_DRAWN:
        note(f"The picture shows the first {_MOST_DRAWN} recordings.")
    drawn = drawn[:_MOST_DRAWN]
    figure = Figure(figsize=(9, 1 + 3.2 * len(drawn)), layout="constrained")
    for axes, (recording, table) in zip(figure.subplots(len(drawn), squeeze=False)[:, 0], drawn, strict=True):
        _draw(axes, recording, table)
    return figure


def _draw(axes: Axes, recording: Recording, table: pa.Table) -> None:
    total, rate = recording.edges[-1], recording.sample_rate or 1
    size = BINS * int(np.clip(total // BINS // _COLUMNS, 1, _AVERAGED))
    starts = np.linspace(0, total - size, min(_COLUMNS, 4 * total // size)).astype(int).tolist()
    power = [spectra(recording.read(at, size).astype(complex).reshape(-1, BINS)).mean(0) for at in starts]
    level = 10 * np.log10(np.fft.fftshift(power, 1).T + 1e-300)
    limits = {"vmin": max(np.quantile(level, 0.2), level.max() - _DEPTH), "vmax": level.max()}
    axes.imshow(level, "magma", origin="lower", aspect="auto", extent=(0, total / rate, -rate / 2, rate / 2), **limits)
    for number, row in enumerate(table.sort_by([("snr", "descending")])[:_MOST_BOXED].to_pylist()):
        height = max(1.3 * row["bandwidth"], 0.025) * rate
        left, bottom = row["start"] / rate, row["centre"] * rate - height / 2
        for turn in (-rate, 0, rate):  # A signal may wrap around the band's edge.
            axes.add_patch(Rectangle((left, bottom + turn), row["samples"] / rate, height, fill=False, color="cyan"))
        if number < _MOST_NAMED:
            above = bottom + height < 0.42 * rate
            place = {
                "xytext": (2, 2 if above else -3),
                "textcoords": "offset points",
                "va": "bottom" if above else "top",
            }
            axes.annotate(for_matplotlib(row["predicted"]), (left, bottom + height * above), color="white", **place)  # type: ignore[arg-type]
    axes.set(xlim=(0, total / rate), ylim=(-rate / 2, rate / 2))
    axes.set_title(for_matplotlib(recording.name), fontsize=10)
    if recording.sample_rate:
        axes.set(xlabel="seconds", ylabel="from the centre")
        axes.yaxis.set_major_formatter(EngFormatter("Hz"))
    else:
        axes.set(xlabel="samples", ylabel="cycles per sample")
