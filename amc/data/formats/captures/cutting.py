"""Cutting labelled captures into frames that can be split without leaking."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from amc.data.formats.account import Account, count
from amc.data.formats.captures.rates import common_rate
from amc.data.formats.captures.recording import Read, Recording
from amc.data.formats.captures.searching import search
from amc.data.formats.captures.segments import Segment, annotated, labelled
from amc.data.formats.files import bare_names, is_sigmf_archive
from amc.data.formats.labels import UNLABELLED, to_classes
from amc.data.formats.paths import Names, Paths
from amc.data.grouping import SET_ASIDE, recording_groups
from amc.data.options import NONE, Reading
from amc.data.source import MAX_FRAMES, Frames, Source, check_length, part_spans
from amc.dsp.front_end.feeding import parse_steps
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
    noted = [not reading.label_key and bool(labelled(each)) for each in recordings]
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
    steps = None if reading.front_end is None else parse_steps(reading.front_end)
    segments = [
        segment
        for number, (each, name) in enumerate(zip(recordings, facts.classes, strict=True))
        for segment in (
            [Segment(number, name, range(*ends)) for ends in pairwise(each.edges)]
            if name
            else annotated(each, number, bands=steps is None or "centre" in steps)
        )
    ]
    if steps is None and facts.snrs is not None and not any(segment.band for segment in segments):
        steps = ()  # A benchmark's faint signals look like silence.
    named = to_classes(np.array([segment.label for segment in segments]), reading.class_names)
    rates = [recordings[segment.recording].sample_rate for segment in segments]
    evening = Account()
    rate, ratios = common_rate(zip(named.numbers.tolist(), rates, strict=True), reading.sample_rate, evening)
    allowed = {"gate", "centre"} if reading.sample_rate is not None and steps is None else None
    cuts, steps = search(
        recordings, segments, named.numbers, [ratios[r] for r in rates], length, steps, allowed, account
    )
    if "resample" in steps:
        rate = None
    else:
        account.remarks += evening.remarks

    owners, labels = np.array([(segments[cut.segment].recording, named.numbers[cut.segment]) for cut in cuts]).T
    numbers = [np.arange(len(cut.tuned) // length) if cut.starts is None else cut.starts // length for cut in cuts]
    counts, named = np.array(list(map(len, numbers))), replace(named, numbers=labels)
    account.unlabelled += int(counts[named.numbers == UNLABELLED].sum())
    short = sorted(set(owners.tolist()) - set(owners[counts > 0].tolist()))
    account.left_out += [f"{recordings[number].name} (too short)" for number in short]
    counts[named.numbers == UNLABELLED] = 0
    if lacking := set(range(len(named.classes))) - set(named.numbers[counts > 0].tolist()):
        raise UserError(
            f"Its class {named.classes[min(lacking)]} has no capture as long as a frame. "
            f"Lower --frame-length from {length}."
        )
    if counts.sum() > MAX_FRAMES:
        raise UserError(f"It gives {counts.sum():,} frames; the limit is {MAX_FRAMES:,}. Raise --frame-length.")

    which = np.repeat(np.arange(len(cuts)), counts)
    places = np.concatenate([each[:count] for each, count in zip(numbers, counts, strict=True)])
    sides = None if facts.sides is None else np.array(facts.sides, np.int8)[owners]
    if facts.groups is not None:
        groups = np.unique(np.array(facts.groups), return_inverse=True)[1][owners[which]]
        grouped_by = f"values of --group {reading.group}"
    else:
        files = np.zeros(len(cuts), np.int64)
        files[counts > 0] = np.unique([recordings[n].name for n in owners[counts > 0]], return_inverse=True)[1]
        groups, grouped_by = recording_groups(
            named.numbers[which], files[which], None if sides is None else sides[which]
        )
    which, places, groups = (column[groups != SET_ASIDE] for column in (which, places, groups))

    def part(span: slice) -> Callable[[], Frames]:
        numbers, first = np.unique(which[span], return_index=True)
        pieces = zip(numbers, np.split(places[span], first[1:]), strict=True)
        return partial(_load, [(cuts[number].tuned, at) for number, at in pieces], length)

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
        frequency=frequencies.pop() if len(frequencies) == 1 and "centre" not in steps else None,
        front_end=steps if steps or reading.front_end is not None else None,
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
