"""Signals that are laid out in time: pulsed OOK, chirps, and the ends of bursts."""

from typing import Literal

import numpy as np

from amc.data.synth.constellations import Complex
from amc.data.synth.general.request import Request
from amc.data.synth.modulators import Real, frequency_modulate, gaussian_filter

_LONGEST_PULSE = 240
_PULLED = 0.4
"""The share of OOK transmitters whose frequency moves during a pulse."""


def pulsed_ook(request: Request) -> Complex:
    """Square pulses as sensors and remote controls send them, of which at least one starts in the frame."""
    shortest = 1 / request.bandwidth
    unit = request.log_uniform(shortest, min(_LONGEST_PULSE, request.length / 4))
    pairs = int(request.samples / unit.min() / 2) + 2
    on, off = _line_code(request, 2 * pairs)
    durations = unit[:, :, None] * np.stack([on, off], 2)
    edges = np.cumsum(durations.reshape(len(request), -1), 1)  # falling, rising, falling, ...
    edges += request.moment() - edges[:, 2 * pairs - 1, None]
    # The time spent on so far is piecewise linear, and its differences are the mean of each sample.
    on_so_far = np.cumsum((durations * (1, 0)).reshape(len(request), -1), 1)
    borders = np.arange(request.samples + 1)
    envelope: Real = np.diff([np.interp(borders, *row) for row in zip(edges, on_so_far, strict=True)]).astype(
        np.float32
    )
    envelope = gaussian_filter(envelope, request.log_uniform(1, 30) / unit)
    leak = request.chance(0.2) * request.uniform(0, 0.1)  # Some transmitters are never quite off.
    return (envelope + leak) * _pulled(request, edges[:, 1::2], unit)


def _pulled(request: Request, starts: Real, unit: Real) -> Complex:
    """The carrier of an oscillator that is switched on at each of `starts`, and takes a while to settle."""
    time = request.time
    since = np.stack([time - row[np.searchsorted(row, time).clip(1) - 1] for row in starts]).clip(0).astype(np.float32)
    pull = request.chance(_PULLED) * request.sign() * request.bandwidth * request.log_uniform(0.1, 3)
    settling = unit * request.log_uniform(0.02, 2)
    return frequency_modulate(2 * np.pi * pull.clip(-0.3, 0.3) * (np.exp(-(since / settling).clip(max=20)) - 0.25))


def _line_code(request: Request, pulses: int) -> tuple[Real, Real]:
    """How long each pulse and the gap after it last, in units of the shortest pulse."""
    first, second = request.rng.integers(2, size=(2, len(request), pulses))
    longer, gap = request.uniform(0.7, 2.5), request.log_uniform(1, 4)
    codes = [
        (1 + longer * first, 1 + longer * (1 - first)),  # pulse width, at a fixed period
        (1 + longer * first, gap),  # pulse width, with a fixed gap
        (1, gap * (1 + first)),  # pulse position
        (1 + first, 1 + second),  # the run lengths of Manchester code
        tuple(request.rng.geometric(0.5, (2, len(request), pulses))),  # plain bits
    ]
    code = request.uniform(0, len(codes)).astype(int) % len(codes)
    on, off = (np.choose(code, choices) for choices in zip(*codes, strict=True))
    return on, off


def chirp(request: Request, kind: Literal["sawtooth", "triangle", "pulsed", "spread"]) -> Complex:
    """Linear sweeps over the bandwidth, up or down, of which at least one starts in the frame.

    With "spread" each sweep starts at a random frequency and wraps around, as in LoRa.
    """
    duty = request.uniform(0.15, 0.7) if kind == "pulsed" else 1
    period = request.log_uniform(8 / request.bandwidth / duty, request.length / (3 if kind == "spread" else 2))
    position = (request.time - request.moment()) / period
    sweep = np.floor(position)
    through = (position - sweep) / duty
    if kind == "triangle":
        through = abs(2 * through - 1)
    elif kind == "spread":
        number = (sweep - sweep[:, :1]).astype(np.intp)
        through += np.take_along_axis(request.rng.random((len(request), number.max() + 1), np.float32), number, 1)
        through -= through > 1
    on = through <= 1
    return on * frequency_modulate(2 * np.pi * request.bandwidth * request.sign() * (through - 0.5) * on)


def burst_edge(request: Request) -> Real:
    """An envelope that rises or falls once, and is on for at least half of the frame."""
    middle = request.kept.start + request.length / 2
    inside = request.sign() * (request.time - middle) + request.uniform(0, request.length / 2)
    return np.clip(1 + inside * request.bandwidth * request.log_uniform(0.2, 2), 0, 1)
