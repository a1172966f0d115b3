"""Finding the signals of a capture, a block at a time."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy import ndimage

from amc.dsp.front_end.floor import noise_floor, share_of_a_flat_signal
from amc.dsp.front_end.measuring import Patch, measure, take_turns
from amc.dsp.front_end.signal import Read, Signal
from amc.dsp.front_end.spectra import BINS, ROW, runs, spectrogram

_BLOCK_ROWS = 2**11
FEWEST_SAMPLES = 4 * ROW
"""In fewer, a signal cannot be told from noise."""
_GAP_ROWS = 8
"""Pulses in one band with no more between them are one message."""
_CERTAIN, _LIKELY = 6.5, 3.0
"""Over the floor: what starts a signal, which noise reaches in under one cell of a billion, and what continues one."""
_FAINT_CELLS, _FAINT = (9, 11), 0.2
"""Where nothing strong is found, larger cells are tried. Noise varies that much in them, against the usual ones."""
_THIRD = 0.72
"""Of its mean, which a third of the cells of noise stay below."""
_LEAST_SNR = 4.0
_MOST_GAIN = 4.0
_RANGE = 0.01
"""Of a signal's strongest cell. Weaker cells do not extend it, or its sidelobes would join it to its neighbours."""
_ARTEFACT = 0.15
"""The most of a signal's power that the receiver's images of it have."""
_MOST_IN_A_BLOCK = 2000


def find_signals(read: Read, stretch: range) -> Iterator[Signal]:
    """Those of an unbroken stretch, about in the order in which they end. Memory does not grow with its length."""
    rows, going = len(stretch) // ROW, list[Signal]()
    edges = stretch.start + ROW * np.linspace(0, rows, -(-rows // _BLOCK_ROWS) + 1).astype(int)
    for start, stop in pairwise(edges.tolist() if len(stretch) >= FEWEST_SAMPLES else ()):
        found = _in_block(read, start, (stop - start) // ROW)
        for before in going:
            near = (s for s in found if s.start - before.stop <= _GAP_ROWS * ROW and s.start >= start)
            if later := next((s for s in near if s.shares_band(before)), None):
                found = [before.followed_by(s) if s is later else s for s in found]
            else:
                yield before
        going = [signal for signal in found if stop - signal.stop <= _GAP_ROWS * ROW]
        yield from (signal for signal in found if stop - signal.stop > _GAP_ROWS * ROW)
    for signal in going:
        if signal.stop == edges[-1]:  # It goes on through the samples that fill no row.
            signal.bursts[-1, 1] = stretch.stop
        yield signal


def _in_block(read: Read, start: int, rows: int) -> list[Signal]:
    peak = float(abs(read(start + rows * ROW // 2, ROW // 2)).max())
    scale = 1 / peak if peak and not 1e-6 < peak < 1e6 else 1.0  # Squares of float32 must neither vanish nor overflow.
    fine = spectrogram(read, start, rows, scale)
    if not (power := fine.mean(1)).any():
        return []
    floor = noise_floor(power, read, start)
    # A receiver's gain, and with it the noise, changes as strong signals come and go.
    usual = np.partition((power[:, ::4] / floor[::4]), BINS // 12, axis=1)[:, BINS // 12]
    gain = ndimage.uniform_filter1d(usual / _THIRD, 3).clip(1, _MOST_GAIN)[:, None]

    def signals(smooth: np.ndarray, level: np.ndarray) -> Iterator[Signal]:
        if not (certain := (smooth > _CERTAIN * level).any(1)).any():
            return
        # The band is cut where least goes on, so that a signal across its edge stays whole.
        order = np.roll(np.arange(BINS), -ndimage.uniform_filter1d(smooth.mean(0) / level, 9, mode="wrap").argmin())
        for first, last in runs(ndimage.maximum_filter1d(certain, 2 * _GAP_ROWS + 1)):
            patches = _patches(smooth[first:last, order], level[order], first, order)
            yield from (
                measure(patch, read, start, fine, floor, scale) for patch in _united(patches, power, read, start)
            )

    level = ndimage.uniform_filter1d(floor, 3, mode="wrap")
    found = signals(ndimage.uniform_filter1d(power, 3, axis=1, mode="wrap") / gain, level)
    clear = [signal for signal in found if signal.snr >= _LEAST_SNR]
    if all(signal.snr < 2 * _LEAST_SNR for signal in clear) and rows > 2 * _FAINT_CELLS[0]:
        wide = ndimage.uniform_filter(power / gain / floor, _FAINT_CELLS, mode=("reflect", "wrap"))
        clear = [s for s in signals((1 + (wide - 1) / _FAINT).clip(0) * level, level) if s.snr > -1] or clear
    if not clear and (share := share_of_a_flat_signal(power, read, start)):
        total, whole = float(power.mean()) / scale**2, np.array([[start, start + rows * ROW]])
        return [Signal(bursts=whole, centre=0, bandwidth=1, power=share * total, noise=(1 - share) * total)]
    clear.sort(key=lambda signal: signal.start)
    starts, stops = np.array([(signal.start, signal.stop) for signal in clear]).reshape(-1, 2).T
    return [
        signal.among(clear[n] for n in np.flatnonzero((starts < signal.stop) & (stops > signal.start)) if n != own)
        for own, signal in enumerate(clear)
    ]


def _patches(smooth: np.ndarray, level: np.ndarray, first_row: int, order: np.ndarray) -> Iterator[Patch]:
    """The strongest first. Each raises the floor by the sidelobes that it explains."""
    floor, places = np.tile(level, (len(smooth), 1)), np.arange(BINS)
    for _ in range(_MOST_IN_A_BLOCK):
        seeds = np.where(smooth > _CERTAIN * floor, smooth, 0)
        if not seeds[seed := np.unravel_index(seeds.argmax(), seeds.shape)]:
            return
        cells = smooth > np.maximum(_LIKELY * floor, _RANGE * smooth[seed])
        # A pulse is joined to the next only by cells that noise would not give.
        bridges = ndimage.maximum_filter1d(cells & (seeds > 0), _GAP_ROWS + 1, axis=0)
        labels = ndimage.label(cells | bridges)[0]
        cells &= labels == labels[seed]
        (rows,), (bins,) = np.nonzero(cells.any(1)), np.nonzero(cells.any(0))
        excess = np.where(cells, smooth - level, 0)
        yield Patch(first_row + rows, order[bins[0] : bins[-1] + 1], excess.sum(1)[rows])

        around = slice(max(0, rows[0] - 1), rows[-1] + 2)
        centre, width = np.average(places, weights=excess.sum(0)), bins[-1] - bins[0] + 3
        mirrored = ndimage.maximum_filter1d(smooth[around], 3, axis=1)[:, (round(2 * centre) - places) % BINS]
        distance = np.maximum(abs((places - centre + BINS / 2) % BINS - BINS / 2), 1)
        highest = ndimage.maximum_filter1d(excess.max(1), 3)[around, None] * np.minimum(1, width / 4 / distance) ** 2
        floor[around] = np.maximum(floor[around], np.minimum(mirrored, highest))
        floor[around, max(0, bins[0] - 1) : bins[-1] + 2] = np.inf


def _united(patches: Iterator[Patch], power: np.ndarray, read: Read, start: int) -> list[Patch]:
    """The tones of an FSK signal are made one, and what a stronger signal only causes is left out."""
    kept: list[Patch] = []
    for patch in patches:
        for number, other in enumerate(kept):
            share = patch.power.sum() / other.power.sum()
            if share > _ARTEFACT**2 and patch.share_within(other) > 0.6 and take_turns(other, patch, read, start):
                kept[number] = other.with_tone(patch)
                break
            if share < _ARTEFACT and patch.share_within(other) > 0.96 and patch.caused_by(other, power):
                break
        else:
            kept.append(patch)
    return kept
