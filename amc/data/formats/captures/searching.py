"""The front end on labelled captures: which part of each holds its class's signal, and how that is tuned."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from amc.data.formats.account import Account
from amc.data.formats.captures.recording import Recording
from amc.data.formats.captures.segments import Segment
from amc.dsp.front_end.feeding import STEPS, Feeding, frame_starts
from amc.dsp.front_end.finding import find_signals
from amc.dsp.front_end.signal import LINE, Signal
from amc.dsp.front_end.tuning import Tuned
from amc.system.console import progress

_WEAKEST = 0.1
"""Of the power of a recording's strongest signal. A weaker one is taken to be another transmitter's."""
_CONTINUOUS = 0.9
_OFF_CENTRE = 0.1
"""In bandwidths."""
_SPREAD, _NARROW = 2.0, 0.06
_LARGE = 2**27
"""Samples."""


@dataclass(frozen=True)
class Cut:
    segment: int
    tuned: Tuned
    starts: np.ndarray | None = None
    """Of its frames. By default there is one after another."""


def search(
    recordings: Sequence[Recording],
    segments: Sequence[Segment],
    labels: np.ndarray,
    ratios: Sequence[Fraction],
    length: int,
    steps: tuple[str, ...] | None,
    allowed: Collection[str] | None,
    account: Account,
) -> tuple[list[Cut], tuple[str, ...]]:
    """The cuts by segment, and the steps that were taken. By default, the `allowed` that are needed."""
    found = _find(recordings, segments) if steps != () else [[] for _ in segments]
    wanted = [[s for s in each if s.power >= _WEAKEST * max(o.power for o in each)] for each in found]
    shares = np.array(
        [sum(s.busy for s in each) / max(1, len(at.stretch)) for each, at in zip(wanted, segments, strict=True)]
    )
    # A class that never pauses may well be there where it is too faint to find.
    bursty = {label for label in set(labels) if _pauses(shares[labels == label])}
    if steps is None:
        signals = [signal for each in wanted for signal in each]
        steps = _needed(signals, pauses=bool(bursty)) if 4 * np.count_nonzero(shares) > len(shares) else ()
        steps = tuple(step for step in steps if step in (allowed or STEPS))

    cuts, silent = [], []
    for number, (segment, signals, ratio) in enumerate(zip(segments, wanted, ratios, strict=True)):
        read, gated = recordings[segment.recording].finite(), "gate" in steps and shares[number] < _CONTINUOUS
        if not (signals and steps):
            if gated and labels[number] in bursty and not segment.annotated:
                silent.append(f"{recordings[segment.recording].name} (no signal)")
            else:
                cuts.append(Cut(number, Tuned(recordings[segment.recording].read, segment.stretch, ratio)))
            continue
        for signal in signals if gated else [max(signals, key=lambda each: each.power * each.busy)]:
            stretch = range(signal.start, signal.stop) if gated else segment.stretch
            tuned = Feeding().tuned(read, stretch, signal, steps)
            if "resample" not in steps:
                tuned = replace(tuned, ratio=ratio)
            elif len(tuned) < length:  # A short message is worth a frame that it does not quite fill the band of.
                tuned = replace(tuned, ratio=min(4 * tuned.ratio, Fraction(1, max(1, len(stretch) // length))))
            if segment.band and "centre" in steps:
                tuned = replace(tuned, centre=signal.centre, cutoff=min(0.5, segment.band[1] / 2))
            cuts.append(Cut(number, tuned, frame_starts(signal, tuned, length) if gated else None))
    account.left_out += silent
    account.remarks += _remarks(cuts, segments, length, steps)
    return cuts, steps


def _find(recordings: Sequence[Recording], segments: Sequence[Segment]) -> list[list[Signal]]:
    def signals(segment: Segment) -> list[Signal]:
        if not segment.band:
            return list(find_signals(recordings[segment.recording].finite(), segment.stretch))
        # An annotation's edges lie outside the band that holds most of the power.
        bursts, (centre, width) = np.array([[segment.stretch.start, segment.stretch.stop]]), segment.band
        return [Signal(bursts=bursts, centre=centre, bandwidth=0.8 * width, power=1, noise=1)] * bool(segment.stretch)

    total, done, found = sum(len(segment.stretch) for segment in segments), 0, []
    if total < _LARGE:
        return list(map(signals, segments))
    with progress("Finding the signals", total) as advance, ThreadPoolExecutor() as threads:
        for segment, each in zip(segments, threads.map(signals, segments), strict=True):
            found.append(each)
            advance(done := done + len(segment.stretch))
    return found


def _pauses(shares: np.ndarray) -> bool:
    """From the share of each of a class's segments in which a signal was found."""
    found = shares[shares > 0]
    return bool(4 * len(found) > len(shares) and np.median(found) < _CONTINUOUS)


def _needed(signals: list[Signal], *, pauses: bool) -> tuple[str, ...]:
    """Captures that are all signal, centred and about equally wide keep their samples as they are."""
    # A bare carrier has nothing but its frequency to tell it by.
    if not (signals := [signal for signal in signals if signal.bandwidth > LINE]):
        return ()
    narrow, typical, wide = np.quantile([signal.bandwidth for signal in signals], (0.1, 0.5, 0.9))
    resample = wide > _SPREAD * narrow or typical < _NARROW
    off_centre = np.mean([s.off_centre and abs(s.centre) > _OFF_CENTRE * s.bandwidth for s in signals]) > 0.1
    return tuple(step for step, needed in zip(STEPS, (pauses, off_centre or resample, resample), strict=True) if needed)


def _remarks(cuts: list[Cut], segments: Sequence[Segment], length: int, steps: tuple[str, ...]) -> list[str]:
    if not steps:
        return []
    frames = [len(cut.tuned) // length if cut.starts is None else len(cut.starts) for cut in cuts]
    kept = sum(count * length / cut.tuned.ratio for count, cut in zip(frames, cuts, strict=True))
    share = min(1, float(kept) / sum(len(segment.stretch) for segment in segments))
    done = {
        "gate": f"kept the {share:.0%} of the samples that hold a signal",
        "centre": "centred each signal",
        "resample": "brought all to one bandwidth",
    }
    return [
        f"The front end {', '.join(done[step] for step in steps)}. If classes differ in what it removes, "
        f"name the steps to keep: --front-end {','.join(STEPS)}, or none."
    ]
