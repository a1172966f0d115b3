"""Cutting labelled captures into frames that can be split without leaking."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from amc.data.formats.account import Account, count
from amc.data.formats.captures.filters import Resampled
from amc.data.formats.captures.rates import common_rate
from amc.data.formats.captures.recording import Read, Recording
from amc.data.formats.captures.segments import annotated
from amc.data.formats.files import bare_names, is_sigmf_archive
from amc.data.formats.labels import UNLABELLED, to_classes
from amc.data.formats.paths import Names, Paths
from amc.data.grouping import SET_ASIDE, recording_groups
from amc.data.options import NONE, Reading
from amc.data.source import MAX_FRAMES, Frames, Source, check_length, part_spans
from amc.errors import UserError

DEFAULT_LENGTH = 128


@dataclass(frozen=True, kw_only=True)
class Facts:
    """For each recording, where it is known."""

    classes: Sequence[str]
    """Empty for a recording whose annotations give its classes."""
    snrs: Sequence[float] | None
    sides: Sequence[int] | None
    groups: Sequence[object] | None


def cut(recordings: list[Recording], reading: Reading, account: Account) -> Source:
    """Files of captures, with what their paths say of them."""
    if not recordings:
        raise UserError("It holds no recording.")
    paths = Paths(_names(recordings), [[each.name] for each in recordings], framed=False)
    classes = paths.classes(reading.label_key, any_name=False)
    noted = [not reading.label_key and any(annotated(each)) for each in recordings]
    for each, name, has_notes in zip(recordings, classes, noted, strict=True):
        if not (name or has_notes):
            raise UserError(
                f"{each.name} has no class. Put each class in a folder named for it, give SigMF a core:label, "
                "or give --label-key a regular expression that finds the class in the path."
                + " To read one folder alone, give it as --member."
                * any("/" in other.name for other in recordings)
            )
    facts = Facts(
        classes=["" if has_notes else name for name, has_notes in zip(classes, noted, strict=True)],
        snrs=paths.snrs(reading.snr_key, classes),
        sides=paths.sides(reading.split_key),
        groups=paths.matches("--group", reading.group) if reading.group and reading.group != NONE else None,
    )
    origins = ["core:label"] * any(noted)
    origins += [f"paths ({each.name} is {c})" for each, c in zip(recordings, facts.classes, strict=True) if c][:1]
    account.origins |= {"iq": count(len(recordings), "capture"), "label": " and ".join(origins)}
    account.origins |= {role: "paths" for role, known in (("snr", facts.snrs), ("split", facts.sides)) if known}
    return cut_known(recordings, facts, reading, account)


def cut_known(recordings: list[Recording], facts: Facts, reading: Reading, account: Account) -> Source:
    """Frames do not overlap. A class is split by recording or, with too few of them, by stretches of time."""
    length = reading.frame_length or DEFAULT_LENGTH
    check_length(length)
    segments = [
        (number, label, stretch)
        for number, (each, name) in enumerate(zip(recordings, facts.classes, strict=True))
        for label, stretch in ([(name, range(*ends)) for ends in pairwise(each.edges)] if name else annotated(each))
    ]
    owners = np.array([number for number, _, _ in segments])
    named = to_classes(np.array([label for _, label, _ in segments]), reading.class_names)
    rates = [recordings[number].sample_rate for number in owners]
    rate, ratios = common_rate(zip(named.numbers.tolist(), rates, strict=True), reading.sample_rate, account)
    reads = [Resampled(recordings[n].read, at, ratios[r]) for (n, _, at), r in zip(segments, rates, strict=True)]
    counts = np.array([math.floor(len(read.stretch) * read.ratio) // length for read in reads])
    account.unlabelled += int(counts[named.numbers == UNLABELLED].sum())
    used = set(owners[counts > 0].tolist())
    account.left_out += [f"{each.name} (too short)" for number, each in enumerate(recordings) if number not in used]
    counts[named.numbers == UNLABELLED] = 0
    if short := set(range(len(named.classes))) - set(named.numbers[counts > 0].tolist()):
        raise UserError(
            f"Its class {named.classes[min(short)]} has no capture as long as a frame. "
            f"Lower --frame-length from {length}."
        )
    if counts.sum() > MAX_FRAMES:
        raise UserError(f"It gives {counts.sum():,} frames; the limit is {MAX_FRAMES:,}. Raise --frame-length.")

    which = np.repeat(np.arange(len(segments)), counts)
    places = np.arange(len(which)) - np.repeat(np.cumsum(counts) - counts, counts)
    sides = None if facts.sides is None else np.array(facts.sides, np.int8)[owners]
    if facts.groups is not None:
        groups = np.unique(np.array(facts.groups), return_inverse=True)[1][owners[which]]
        grouped_by = f"values of --group {reading.group}"
    else:
        numbers = np.zeros(len(segments), np.int64)
        numbers[counts > 0] = np.unique([recordings[n].name for n in owners[counts > 0]], return_inverse=True)[1]
        groups, grouped_by = recording_groups(
            named.numbers[which], numbers[which], None if sides is None else sides[which]
        )
    which, places, groups = (column[groups != SET_ASIDE] for column in (which, places, groups))

    def part(span: slice) -> Callable[[], Frames]:
        numbers, first = np.unique(which[span], return_index=True)
        pieces = zip(numbers, np.split(places[span], first[1:]), strict=True)
        return partial(_load, [(reads[number], at) for number, at in pieces], length)

    frequencies = set().union(*(each.frequencies for each in recordings))
    account.remarks += named.remarks
    account.remarks += ["Real signals were made analytic."] * any(each.real for each in recordings)
    return Source(
        classes=named.classes,
        length=length,
        labels=named.numbers[which],
        snrs=np.full(len(which), np.nan) if facts.snrs is None else np.array(facts.snrs)[owners[which]],
        groups=groups,
        grouped_by=grouped_by,
        sides=None if sides is None else sides[which],
        understood=account.lines(),
        sample_rate=rate,
        frequency=frequencies.pop() if len(frequencies) == 1 else None,
        parts=[(span.stop - span.start, part(span)) for span in part_spans(len(which), length)],
    )


def _names(recordings: list[Recording]) -> list[Names]:
    """A SigMF archive counts as its one recording, or as no folder if it has several."""
    paths = [each.name.split("/") for each in recordings]
    archives = [next((tuple(p[: n + 1]) for n, name in enumerate(p) if is_sigmf_archive(name)), ()) for p in paths]
    sizes = Counter(archives)
    names = []
    for path, archive in zip(paths, archives, strict=True):
        kept = archive if archive and sizes[archive] == 1 else [n for n in path if not is_sigmf_archive(n)]
        names.append(bare_names(kept))
    return names


def _load(pieces: list[tuple[Read, np.ndarray]], length: int) -> Frames:
    frames, done = np.empty((sum(len(at) for _, at in pieces), length), np.complex64), 0
    for read, at in pieces:
        samples = read(int(at[0]) * length, int(at[-1] - at[0] + 1) * length)
        np.take(samples.reshape(-1, length), at - at[0], 0, frames[done : (done := done + len(at))], "clip")
    return frames.view(np.float32).reshape(-1, length, 2).swapaxes(1, 2)
