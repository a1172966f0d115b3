"""The stretches of a recording that have one class."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise

from amc.data.formats.captures.recording import Recording
from amc.errors import UserError


def annotated(recording: Recording) -> Iterator[tuple[str, range]]:
    """By its annotations' `core:label`. No stretch spans a break in the recording."""
    name, edges, offset = recording.name, recording.edges, recording.metadata["global"].get("core:offset", 0)
    total, end, previous = edges[-1], 0, ""
    for note in recording.metadata.get("annotations", ()):
        if not (label := str(note.get("core:label", "")).strip()):
            continue
        start = note["core:sample_start"] - offset
        # Without a count, an annotation runs to the end of its capture.
        stop = start + note.get("core:sample_count", edges[min(bisect_right(edges, start), len(edges) - 1)] - start)
        if start < 0 or max(start, stop) > total:
            raise UserError(f"{name} is truncated: it has {total:,} samples, and an annotation ends at {stop:,}.")
        if start < end and label.casefold() != previous.casefold():
            raise UserError(f"In {name}, {previous} and {label} overlap at sample {start:,}. A frame has one class.")
        start = max(start, end)
        for first, last in pairwise([start, *edges[bisect_right(edges, start) : bisect_left(edges, stop)], stop]):
            yield label, range(first, last)
        end, previous = max(end, stop), label
