"""Synthetic datasets: three in the shape of RadioML's, and a general one. Their scores are not RadioML results."""

import zlib
from collections.abc import Callable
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


def synthetic_source(shape: str, per_cell: int | None = None, seed: int = 0, frame_length: int | None = None) -> Source:
    """Every class and SNR of `shape`, a RadioML dataset or "general", with `per_cell` frames for each pair."""
    if shape == "general":
        from amc.data.synth import general  # which imports torch

        layout = general.layout(frame_length)
    elif shape in RADIOML:
        layout = RADIOML[shape]
    else:
        raise unknown("synthetic dataset", shape, [*RADIOML, "general"])
    if frame_length not in (None, layout.length):
        raise UserError(f"The frames of {shape} have {layout.length} samples. --frame-length is for the general set.")
    if seed < 0:
        raise UserError("--seed must be 0 or more.")
    per_cell = layout.per_cell if per_cell is None else per_cell
    cells = len(layout.classes) * len(layout.snrs)
    if not 1 <= per_cell <= MAX_FRAMES // cells:
        raise UserError(f"--per-cell must be between 1 and {MAX_FRAMES // cells:,}.")
    labels = np.repeat(np.arange(len(layout.classes)), len(layout.snrs) * per_cell)
    snrs = np.tile(np.array(layout.snrs, np.float32).repeat(per_cell), len(layout.classes))
    parts = _parts(shape, per_cell, seed) if shape in RADIOML else general.parts(labels, snrs, layout.length, seed)
    return Source(classes=layout.classes, length=layout.length, labels=labels, snrs=snrs, parts=parts)


def _parts(shape: str, per_cell: int, seed: int) -> list[tuple[int, Callable[[], Frames]]]:
    layout = RADIOML[shape]
    batches = [
        (name, snr, span.stop - span.start, number)
        for name in layout.classes
        for snr in layout.snrs
        for number, span in enumerate(spans(per_cell, _BATCH_SAMPLES // layout.length))
    ]
    per_part = max(1, min(256, len(batches) // 8))
    parts = [batches[span] for span in spans(len(batches), per_part)]
    return [(sum(batch[2] for batch in part), partial(_make_part, shape, part, seed)) for part in parts]


def _make_part(shape: str, batches: list[tuple[str, int, int, int]], seed: int) -> Frames:
    length = RADIOML[shape].length
    iq = np.concatenate([make_frames(name, snr, n, length, seed, number) for name, snr, n, number in batches])
    if shape.startswith("2016"):  # whose frames have magnitudes that sum to one
        iq /= np.hypot(iq[:, 0], iq[:, 1]).sum(1)[:, None, None]
    return iq
