"""The general set: many modulations at any bandwidth, through the impairments of real radios."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import fft
from torch import Tensor

from amc.data.catalog import Edition
from amc.data.source import MAX_LENGTH, MIN_LENGTH, Frames, spans
from amc.data.synth.general.classes import CLASSES as CLASSES
from amc.data.synth.general.classes import FAMILIES as FAMILIES
from amc.data.synth.general.classes import MODULATIONS, Modulation
from amc.data.synth.general.pulses import burst_edge
from amc.data.synth.general.request import Request
from amc.dsp.chain import Impairments
from amc.dsp.draws import Draws, Range
from amc.dsp.signals import as_iq, phasor, power
from amc.errors import UserError, unknown

LENGTH, PER_CELL = 1024, 100
SNRS = range(-12, 36, 4)
"""In dB: the frame's mean signal power over that of white noise in the whole band, before the receiver's filter."""

BANDWIDTHS = (Range(0.1, 0.42, log=True),) * 3 + (Range(0.02, 0.55, log=True),)
"""In cycles per sample. Each frame takes one of these ranges."""

IMPAIRMENTS = Impairments(
    clock_offset=Range(0, 1e-3),
    echo=Range(0.03, 0.9, log=True, share=0.6),
    echo_delay=Range(0.5, 4),
    fading=Range(0.05, 1, share=0.2),
    phase_noise=Range(0.001, 0.02, log=True, share=0.6),
    carrier_offset=Range(0.001, 0.12, log=True, share=0.8),
    filter_width=Range(1, 6, log=True, share=0.5),
    iq_imbalance=Range(0.05, 1.5, log=True, share=0.4),
    dc_offset=Range(0.01, 0.15, log=True, share=0.25),
    clipping=Range(0, 6, share=0.15),
)

_BURSTS = 0.1
"""The share of frames that hold a signal's start or end."""
_GUARD = 32
"""The fewest samples dropped at each end, where filters wrap around."""
_CHUNK_SAMPLES = 2**16
"""Samples made at once: few enough to stay in the processor's cache."""
_PART_SAMPLES = 2**23
"""Each part of a dataset has its own seed, so this is as much a part of the frames as the seed is."""


class Labelled(NamedTuple):
    iq: Frames
    """At unit power."""
    labels: NDArray[np.int64]
    """Into `CLASSES`."""
    snrs: NDArray[np.float32]


def make_batch(
    frames: int,
    seed: int | Sequence[int],
    *,
    length: int = LENGTH,
    classes: Sequence[str] = CLASSES,
    snrs: Sequence[float] = SNRS,
    bandwidths: Sequence[Range] = BANDWIDTHS,
    impairments: Impairments = IMPAIRMENTS,
) -> Labelled:
    """Frames in random order, as equal in number for each of `classes` as can be, each at one of `snrs`.

    They depend on nothing but the arguments. For a stream of batches, give a seed such as `(seed, step)`.
    """
    _check_length(length)
    for name in classes:
        if name not in MODULATIONS:
            raise unknown("class of the general set", name, CLASSES)
    if frames < 1 or not (len(classes) and len(snrs) and len(bandwidths)):
        raise UserError("A batch needs at least one frame, one class, one SNR and one range of bandwidths.")
    if not all(snr > -np.inf for snr in snrs):
        raise UserError("An SNR must be a number of dB, or infinite for no noise.")
    if not all(band.low >= 0.005 and band.high <= 0.8 and band.share == 1 for band in bandwidths):
        raise UserError("Bandwidths must be between 0.005 and 0.8 cycles per sample, and take no share.")
    words = np.atleast_1d(seed).tolist()
    if not words or not all(isinstance(word, int) and word >= 0 for word in words):
        raise UserError(f"A seed must be one or more whole numbers of 0 or more, not {seed}.")
    # NumPy pads a seed with zeros. The key keeps (1,) from (1, 0), and both from the parts of a dataset.
    rng = np.random.default_rng(np.random.SeedSequence(words, spawn_key=(len(words), length)))
    labels = rng.permutation(np.resize(rng.permutation([CLASSES.index(name) for name in classes]), frames))
    levels = rng.choice(np.array(snrs, np.float32), frames)
    return Labelled(_make(labels, levels, length, rng, bandwidths, impairments), labels, levels)


def layout(length: int | None) -> Edition:
    length = LENGTH if length is None else length
    _check_length(length)
    return Edition("general", CLASSES, SNRS, length, PER_CELL)


def parts(labels: NDArray, snrs: NDArray, length: int, seed: int) -> list[tuple[int, Callable[[], Frames]]]:
    """For a `Source`."""
    seeds = partial(np.random.SeedSequence, seed)
    return [
        (len(labels[span]), partial(_make, labels[span], snrs[span], length, seeds(spawn_key=(0, length, number))))
        for number, span in enumerate(spans(len(labels), _PART_SAMPLES // length))
    ]


def _check_length(length: int) -> None:
    if not MIN_LENGTH <= length <= MAX_LENGTH:
        raise UserError(f"The frame length must be between {MIN_LENGTH} and {MAX_LENGTH:,}, not {length:,}.")


def _make(
    labels: NDArray,
    snrs: NDArray,
    length: int,
    seed: np.random.SeedSequence | Generator,
    bandwidths: Sequence[Range] = BANDWIDTHS,
    impairments: Impairments = IMPAIRMENTS,
) -> Frames:
    rng = np.random.default_rng(seed)
    samples = 2 * _GUARD * int(fft.next_fast_len(-(-length // (2 * _GUARD)) + 1, real=True))
    kept, at_once = slice((samples - length) // 2, (samples + length) // 2), max(1, _CHUNK_SAMPLES // samples)
    with _one_thread():
        draws = Draws(len(labels), rng)
        choices = torch.cat([draws.within(band) for band in bandwidths], 1).numpy()
        bandwidth = np.take_along_axis(choices, rng.integers(len(bandwidths), size=(len(labels), 1)), 1)
        clean = torch.empty(len(labels), samples, dtype=torch.complex64)
        for label in np.unique(labels):
            rows = np.flatnonzero(labels == label)
            rows = rows[np.argsort(bandwidth[rows, 0], kind="stable")]  # The widest signal sets a chunk's cost.
            for span in spans(len(rows), at_once):
                request = Request(rng, bandwidth[rows[span]], samples, kept)
                clean.numpy()[rows[span]] = _transmit(MODULATIONS[CLASSES[label]], request).numpy()
        iq = np.empty((len(labels), 2, length), np.float32)
        for span in spans(len(labels), at_once):
            draws = Draws(len(labels[span]), rng)
            width, snr = torch.from_numpy(bandwidth[span]), torch.tensor(snrs[span, None])
            x = impairments.apply(clean[span] * phasor(draws.angle()), draws, bandwidth=width, snr=snr, kept=kept)
            torch.mul(as_iq(x), power(x).rsqrt()[:, None], out=torch.from_numpy(iq[span]))
    return iq


def _transmit(modulation: Modulation, request: Request) -> Tensor:
    signal = modulation.modulate(request)
    if modulation.bursts and (rows := request.chance(_BURSTS)[:, 0]).any():
        signal[rows] *= burst_edge(request.rows(rows))
    x = torch.from_numpy(signal)
    return modulation.transmitter.apply(x, Draws(len(x), request.rng)) if modulation.transmitter else x


@contextmanager
def _one_thread() -> Iterator[None]:
    """Torch rounds differently when it splits work among threads."""
    threads = torch.get_num_threads()
    if threads > 1:
        torch.set_num_threads(1)
    try:
        yield
    finally:
        if threads > 1:
            torch.set_num_threads(threads)
