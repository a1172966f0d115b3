"""What `amc info` shows."""

from pathlib import Path

import numpy as np
import pandas as pd

from amc.data.catalog import errata
from amc.data.dataset import NOT_RADIOML, Dataset
from amc.data.splits import PARTS
from amc.errors import UserError

_MOST_DRAWN = 64


def counts(dataset: Dataset) -> pd.DataFrame:
    """Frames by class (rows) and SNR (columns)."""
    levels = max(1, len(dataset.snr_levels))
    level = np.searchsorted(dataset.snr_levels, dataset.snr_bins[dataset.ids])
    cells = np.bincount(dataset.labels[dataset.ids] * levels + level, minlength=len(dataset.classes) * levels)
    columns = [f"{snr:g}" for snr in dataset.snr_levels] or ["frames"]
    return pd.DataFrame(cells.reshape(-1, levels), dataset.classes, columns)


def known_errata(dataset: Dataset) -> list[str]:
    manifest = dataset.manifest
    return [] if dataset.synthetic else errata(manifest["classes"], manifest["snrs"], dataset.length, len(dataset))


def describe(dataset: Dataset) -> str:
    info, levels = dataset.info(), dataset.snr_levels
    lines = [
        f"{dataset.name} ({NOT_RADIOML})" if dataset.synthetic else dataset.name,
        f"frames       {info['frames']:,} of {dataset.length:,} samples",
        f"SNRs         {len(levels)}, from {levels[0]:g} to {levels[-1]:g} dB" if levels else "SNRs         none",
        f"duplicates   {info['duplicates']:,}, each kept on its original's side of a split",
    ]
    if info["sample_rate"]:
        lines.append(f"sample rate  {info['sample_rate']:,.0f} Hz")
    if info["frequency"]:
        lines.append(f"frequency    {info['frequency']:,.0f} Hz")
    if info["grouped_by"]:
        groups = np.count_nonzero(np.unique(dataset.groups[dataset.ids]) >= 0)
        lines.append(f"groups       {groups:,}, each kept on one side of a split: {', '.join(info['grouped_by'])}")
    if dataset.sides is not None:
        sizes = zip(PARTS, np.bincount(dataset.sides[dataset.chosen], minlength=len(PARTS)), strict=True)
        lines.append(f"own split    {', '.join(f'{name} {count:,}' for name, count in sizes if count)}")
    if info["set_aside"]:
        lines.append(f"set aside    {info['set_aside']:,}, so that two sides of a split share nothing")
    lines += [f"fingerprint  {dataset.fingerprint}", "", counts(dataset).to_string(max_cols=40)]
    return "\n".join(lines + [f"\n{erratum}" for erratum in known_errata(dataset)])


def draw(dataset: Dataset, out: str | Path) -> None:
    """Each class's waveform, constellation and spectrum, at its highest SNR."""
    from matplotlib.figure import Figure

    if len(dataset.classes) > _MOST_DRAWN:
        raise UserError(f"At most {_MOST_DRAWN} classes can be drawn. Choose some with --classes.")
    figure = Figure(figsize=(10, 1.5 * len(dataset.classes) + 0.5), layout="constrained")
    if Path(out).suffix[1:].lower() not in ("png", "pdf", "svg"):
        raise UserError(f"--plot takes a .png, .pdf or .svg file, not {out}.")
    rows = figure.subplots(len(dataset.classes), 3, sharex="col", width_ratios=(3, 1, 2))
    for label, (wave, scatter, spectrum) in enumerate(rows):
        ids = dataset.ids[dataset.labels[dataset.ids] == label]
        snrs = np.nan_to_num(dataset.snr_bins[ids])
        iq = dataset.frames(ids[snrs == snrs.max()][:64])
        x = iq[:, 0] + 1j * iq[:, 1]
        x /= np.maximum(abs(x).max(1, keepdims=True), 1e-30)
        wave.plot(np.stack([x[0, :256].real, x[0, :256].imag], 1), linewidth=0.8)
        wave.set_ylabel(dataset.classes[label], parse_math=False)
        scatter.plot(x[0].real, x[0].imag, ".", markersize=2)
        scatter.set(xlim=(-1.1, 1.1), ylim=(-1.1, 1.1), aspect="equal")
        power = np.fft.fftshift(np.mean(abs(np.fft.fft(x * np.hanning(dataset.length))) ** 2, 0)) + 1e-12
        spectrum.plot(
            np.fft.fftshift(np.fft.fftfreq(dataset.length)), 10 * np.log10(power / power.max()), linewidth=0.8
        )
    for axes, title in zip(rows[0], ("I and Q by sample", "constellation", "dB by cycles per sample"), strict=True):
        axes.set_title(title)
    figure.savefig(out)
