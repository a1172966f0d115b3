"""The parts of a recording that have one class."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from amc.data.formats.captures.recording import Recording
from amc.dsp.front_end.signal import wrapped
from amc.errors import UserError

_WHOLE_BAND = 0.9
_EDGES = "core:freq_lower_edge", "core:freq_upper_edge"


class Segment(NamedTuple):
    recording: int
    label: str
    stretch: range
    annotated: bool = False
    band: tuple[float, float] | None = None
    """Its centre and width, in cycles per sample."""


def labelled(recording: Recording) -> list[dict[str, Any]]:
    return [note for note in recording.metadata.get("annotations", ()) if str(note.get("core:label", "")).strip()]


def annotated(recording: Recording, number: int, *, bands: bool) -> Iterator[Segment]:
    """By its annotations' `core:label` and, with `bands`, their frequency edges. None spans a break."""
    name, edges, offset = recording.name, recording.edges, recording.metadata["global"].get("core:offset", 0)
    total, open_ = edges[-1], list[Segment]()
    for note in labelled(recording):
        label, start = str(note["core:label"]).strip(), note["core:sample_start"] - offset
        # Without a count, an annotation runs to the end of its capture.
        stop = start + note.get("core:sample_count", edges[min(bisect_right(edges, start), len(edges) - 1)] - start)
        if start < 0 or max(start, stop) > total:
            raise UserError(f"{name} is truncated: it has {total:,} samples, and an annotation ends at {stop:,}.")
        band = _band(note, recording, start) if bands else None
        open_ = [other for other in open_ if other.stretch.stop > start]
        for other in [other for other in open_ if _meet(other.band, band)]:
            if label.casefold() != other.label.casefold():
                raise UserError(
                    f"In {name}, {other.label} and {label} overlap at sample {start:,}. A frame has one class, so "
                    "they need frequency edges that lie apart, a core:sample_rate, and the front end's centre step."
                )
            start = max(start, other.stretch.stop)
        open_.append(Segment(number, label, range(start, stop), True, band))
        for first, last in pairwise([start, *edges[bisect_right(edges, start) : bisect_left(edges, stop)], stop]):
            yield Segment(number, label, range(first, last), True, band)


def _band(note: dict[str, Any], recording: Recording, start: int) -> tuple[float, float] | None:
    """SigMF gives the edges at radio frequency if the capture has one. Some writers give offsets all the same."""
    if not ((rate := recording.sample_rate) and all(edge in note for edge in _EDGES)):
        return None
    try:
        low, high = sorted(float(note[edge]) for edge in _EDGES)
    except TypeError, ValueError:
        raise UserError(f"In {recording.name}, the frequency edges at sample {start:,} are not numbers.") from None
    if not 0 < high - low < _WHOLE_BAND * rate:
        return None
    for tuned in (recording.frequency_at(start) or 0, 0):
        if abs(centre := ((low + high) / 2 - tuned) / rate) <= 0.5:
            return centre, (high - low) / rate
    raise UserError(f"In {recording.name}, the band from {low:,.0f} to {high:,.0f} Hz lies outside what was recorded.")


def _meet(first: tuple[float, float] | None, second: tuple[float, float] | None) -> bool:
    """Bands that only graze each other do not."""
    return not (first and second) or abs(wrapped(first[0] - second[0])) < 0.4 * (first[1] + second[1])
