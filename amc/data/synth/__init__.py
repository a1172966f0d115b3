"""Synthetic datasets in the shape of RadioML's. Their scores are not RadioML results."""

import zlib
from functools import partial

import numpy as np

from amc.data.catalog import RADIOML
from amc.data.source import MAX_FRAMES, Frames, Source, spans
from amc.data.synth.channel import Channel, add_noise, unit_power
from amc.data.synth.modulators import MODULATORS
from amc.errors import UserError, unknown

VERSION = 1
"""Raised whenever the same seed gives other frames, so that no cache serves the old ones."""

_BATCH_SAMPLES = 2**15
"""Samples made at once: few enough to stay in the processor's cache."""


def make_frames(modulation: str, snr: float, frames: int, length: int, seed: int, batch: int = 0) -> Frames:
    """Unit-power frames (frames, 2, length) that depend on nothing but the arguments."""
    rng = np.random.default_rng([seed, zlib.crc32(f"{modulation} {snr:g}".encode()), batch])
    channel = Channel()
    clean = MODULATORS[modulation](rng, frames, channel.samples_needed(length))
    x = unit_power(add_noise(rng, channel.receive(rng, clean, length), snr))
    return np.stack([x.real, x.imag], axis=1, dtype=np.float32)


def synthetic_source(shape: str, per_cell: int | None = None, seed: int = 0) -> Source:
    """Every class and SNR of the RadioML dataset `shape`, with `per_cell` frames for each pair."""
    if shape not in RADIOML:
        raise unknown("synthetic dataset", shape, RADIOML)
    layout = RADIOML[shape]
    per_cell = layout.per_cell if per_cell is None else per_cell
    cells = [(name, snr) for name in layout.classes for snr in layout.snrs]
    if not 1 <= per_cell <= MAX_FRAMES // len(cells):
        raise UserError(f"--per-cell must be between 1 and {MAX_FRAMES // len(cells):,}.")
    batches = [
        (name, snr, span.stop - span.start, number)
        for name, snr in cells
        for number, span in enumerate(spans(per_cell, _BATCH_SAMPLES // layout.length))
    ]
    per_part = max(1, min(256, len(batches) // 8))
    parts = [batches[span] for span in spans(len(batches), per_part)]
    return Source(
        classes=layout.classes,
        length=layout.length,
        labels=np.repeat(np.arange(len(layout.classes)), len(layout.snrs) * per_cell),
        snrs=np.repeat(np.float32([snr for _, snr in cells]), per_cell),  # type: ignore[arg-type]
        parts=[(sum(batch[2] for batch in part), partial(_make_part, shape, part, seed)) for part in parts],
    )


def _make_part(shape: str, batches: list[tuple[str, int, int, int]], seed: int) -> Frames:
    length = RADIOML[shape].length
    iq = np.concatenate([make_frames(name, snr, n, length, seed, number) for name, snr, n, number in batches])
    if shape.startswith("2016"):  # whose frames have magnitudes that sum to one
        iq /= np.hypot(iq[:, 0], iq[:, 1]).sum(1)[:, None, None]
    return iq
