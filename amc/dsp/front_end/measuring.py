"""From a patch of the spectrogram to a signal's bursts, centre, bandwidth and power."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from amc.dsp.front_end.signal import Read, Signal, wrapped
from amc.dsp.front_end.spectra import AVERAGED, BINS, ROW, runs, spectra

_OCCUPIED = 0.94
_MEASURED_ROWS = 256
_EDGE = 0.2
"""Of a burst's power, at which it starts and stops."""
_NARROWEST = 2 / ROW
_FAINT = 0.03
"""Of a signal's power. An image that is weaker may show only in part."""


@dataclass(frozen=True)
class Patch:
    rows: np.ndarray
    """Those in which it is present."""
    bins: np.ndarray
    """Consecutive, though they may wrap around."""
    power: np.ndarray
    """In each of its rows."""

    @property
    def middle(self) -> float:
        return wrapped((self.bins[0] + (len(self.bins) - 1) / 2) / BINS)

    def share_within(self, other: Patch) -> float:
        """Of its rows, from about the first of `other` to about its last."""
        return float(np.mean((self.rows >= other.rows[0] - 1) & (self.rows <= other.rows[-1] + 1)))

    def caused_by(self, other: Patch, power: np.ndarray) -> bool:
        """Whether it is splatter or an image of a stronger one. `power` is the spectrogram."""
        longest = np.diff(runs(np.bincount(self.rows - self.rows[0]) > 0)).max()
        if longest <= 3 and self.power.max() < 0.05 * other.power.max():
            return True
        # IQ imbalance mirrors a signal about the centre, and clipping adds a harmonic at -3 times its place.
        offsets = (abs(wrapped(self.middle - n * other.middle)) * BINS for n in (-1, -3))
        alike = len(self.bins) > 0.6 * len(other.bins) or self.power.sum() < _FAINT * other.power.sum()
        if alike and min(offsets) < 2 + len(other.bins) / 8 and len(self.rows) > 0.8 * len(other.rows):
            return True
        around = power[max(0, other.rows[0] - 2) : other.rows[-1] + 3]
        with np.errstate(invalid="ignore", divide="ignore"):
            together = np.corrcoef(*(np.sqrt(around[:, each.bins].sum(1)) for each in (self, other)))[0, 1]
        # Two single bursts often overlap by chance.
        single = len(runs(np.bincount(other.rows) > 0)) == 1 and self.power.sum() > _FAINT * other.power.sum()
        return bool(together > max(0.85 if single else 0.5, 3.5 / np.sqrt(len(around))))

    def with_tone(self, other: Patch) -> Patch:
        shift = (other.bins[0] - self.bins[0] + BINS // 2) % BINS - BINS // 2
        bins = (self.bins[0] + np.arange(min(0, shift), max(len(self.bins), shift + len(other.bins)))) % BINS
        rows, place = np.unique(np.concatenate([self.rows, other.rows]), return_inverse=True)
        return Patch(rows, bins[:BINS], np.bincount(place, np.concatenate([self.power, other.power])))


def take_turns(first: Patch, second: Patch, read: Read, start: int) -> bool:
    """Whether one is off while the other is on, as the tones of an FSK signal are."""
    rows = np.intersect1d(first.rows, second.rows)
    if 3 * len(rows) < len(second.rows):
        return len(runs(np.bincount(second.rows - second.rows[0]) > 0)) > 3 and first.share_within(second) > 0.6
    transformed = fft.fft(_rows(read, start, rows[1:-1] if len(rows) > 2 else rows, 32))
    apart, frequencies = abs(wrapped(first.middle - second.middle)), fft.fftfreq(ROW)
    envelopes = []
    for patch in (first, second):
        reach = max(len(patch.bins) / 2 / BINS, min(apart / 2, 2 * len(patch.bins) / BINS))
        envelope = abs(fft.ifft(transformed * (abs((frequencies - patch.middle + 0.5) % 1 - 0.5) < reach)))
        envelopes.append(envelope.ravel().astype(float))
    total = np.hypot(*(each / each.std() for each in envelopes))
    on = total > 0.3 * np.quantile(total, 0.9)
    if on.mean() < 0.7:  # Pulses that the two do not share would pass for turns.
        return False
    independent = on.sum() * min(len(first.bins), len(second.bins)) / BINS
    return bool(np.corrcoef(*envelopes)[0, 1] < -0.12 - 3 / np.sqrt(independent))


def measure(patch: Patch, read: Read, start: int, fine: np.ndarray, floor: np.ndarray, scale: float) -> Signal:
    """`fine` is the block's spectrogram before its rows were averaged, and `scale` the gain that it was made with."""
    first, noise = patch.rows[0], floor[patch.bins].sum()
    series = (fine[first : patch.rows[-1] + 1][:, :, patch.bins].sum(2).ravel() - noise).clip(0)
    bursts = AVERAGED * runs(np.bincount(patch.rows - first) > 0)
    for burst in bursts:
        part = series[slice(*burst)]
        on = np.flatnonzero(part >= _EDGE * min(part.mean() * 1.5, part.max()))
        burst[:] = burst[0] + on[0], burst[0] + on[-1] + 1
    power = np.concatenate([series[slice(*burst)] for burst in bursts]).mean() / BINS

    loud = patch.rows[patch.power >= 0.1 * np.quantile(patch.power, 0.9)]
    samples = _rows(read, start, loud, _MEASURED_ROWS) * np.float32(scale)
    spectrum = spectra(samples).mean(0)
    margin = 1 + len(patch.bins) // 8
    places = np.arange(-margin * AVERAGED, min(len(patch.bins) + margin, BINS - margin) * AVERAGED)
    places += patch.bins[0] * AVERAGED - AVERAGED // 2
    centre, bandwidth = occupied(spectrum[places % ROW] - floor[(places + AVERAGED // 2) // AVERAGED % BINS])
    return Signal(
        bursts=start + (first * AVERAGED + bursts) * BINS,
        centre=wrapped((int(places[0]) + centre) / ROW),
        bandwidth=max(bandwidth / ROW, _NARROWEST),
        power=max(float(power), 1e-3 * noise / BINS) / scale**2,
        noise=float(noise) / len(patch.bins) / scale**2,
    )


def occupied(excess: np.ndarray) -> tuple[float, float]:
    """The middle and the width, in bins, of the band that holds the middle of a spectrum's power above the floor."""
    total = np.maximum.accumulate(np.concatenate([[0], np.cumsum(excess, dtype=float)]))
    low, high = np.interp(total[-1] * (0.5 + np.array([-0.5, 0.5]) * _OCCUPIED), total, np.arange(len(total)) - 0.5)
    return float(low + high) / 2, float(high - low)


def _rows(read: Read, start: int, rows: np.ndarray, most: int) -> np.ndarray:
    """(rows, ROW): up to `most` of those rows, from all over them."""
    spans = runs(np.bincount(rows - rows[0]) > 0) + rows[0]
    if len(rows) > most:
        groups = np.concatenate([np.arange(first, last, 8) for first, last in spans])
        groups = groups[:: -(-8 * len(groups) // most)]
        spans = np.stack([groups, np.minimum(groups + 8, spans[np.searchsorted(spans[:, 1], groups, "right"), 1])], 1)
    return np.concatenate([read(start + a * ROW, (b - a) * ROW) for a, b in spans.tolist()]).reshape(-1, ROW)
