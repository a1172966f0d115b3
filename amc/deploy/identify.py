"""`amc identify`: from captures to a table with a row for each signal."""

import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import torch

from amc.data.formats.captures.finder import find_recordings
from amc.data.formats.captures.recording import Recording
from amc.data.options import Reading
from amc.deploy.annotations import annotation, new_recordings
from amc.deploy.naming import Name, frames_of, names
from amc.deploy.novelty import Exemplars
from amc.deploy.predictor import Predictor
from amc.deploy.tables import on_disk, table_file, writing
from amc.dsp.front_end.feeding import STEPS, parse_steps
from amc.dsp.front_end.finding import FEWEST_SAMPLES, find_signals
from amc.errors import UserError
from amc.models.classifier import Classifier, model_folder
from amc.options import IdentifyOptions
from amc.storage import replacing
from amc.system.console import note, progress
from amc.system.device import local_device

if TYPE_CHECKING:
    import pandas as pd

    from amc.data.prepare import Location

Row = dict[str, Any]
_SCHEMA = pa.schema(
    {
        "recording": pa.string(),
        **dict.fromkeys(("start", "samples"), pa.int64()),
        **dict.fromkeys(("centre", "bandwidth", "centre_hz", "bandwidth_hz", "snr"), pa.float64()),
        **{"predicted": pa.string(), "confidence": pa.float64()},
        **{"family": pa.string(), "family_confidence": pa.float64()},
    }
)
_AT_ONCE = 64
_SHOWN = 40
_QUIET = 2**25
"""Samples that take too short a time to show progress."""


def identify(recording: Location, **keywords: Any) -> pd.DataFrame:
    """The signals of a capture, or of a folder of them, each with its place, SNR and class.

    The keywords are the fields of `IdentifyOptions`. Nothing is written unless all of it is.
    """
    return signal_table(IdentifyOptions(recording=recording, **keywords)).to_pandas()


def signal_table(options: IdentifyOptions) -> pa.Table:
    source, picture = on_disk(options.recording), options.plot and on_disk(options.plot)
    target = options.out and table_file(options.out, source)
    if picture and picture.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise UserError(f"--plot takes a .png, .pdf or .svg file, not {options.plot}.")
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        found = find_recordings(source, Reading(sample_format=options.sample_format, layout=options.layout), scratch)
        _check_lengths(found)
        several = source.is_dir() or len(found) > 1
        annotated = new_recordings(found, on_disk(options.annotations), several) if options.annotations else {}
        classifier = Classifier.load((folder := model_folder(options.model)).location, options.code)
        predictor = Predictor(classifier, local_device(options.device), torch.get_num_threads())
        naming = partial(names, predictor, classifier=classifier, exemplars=Exemplars.load(folder))
        steps = STEPS if classifier.feeding.steps is None else classifier.feeding.steps or ("gate",)
        if options.front_end is not None:
            steps = parse_steps(options.front_end)

        tables, done, total = [], 0, sum(each.edges[-1] for each in found)
        advance = stack.enter_context(progress("Identifying", total)) if total > _QUIET else lambda _: None
        for each in found:
            batches = []
            for rows in _rows(each, classifier, naming, steps):
                batches.append(pa.Table.from_pylist(rows, _SCHEMA))
                advance(done + rows[-1]["start"] + rows[-1]["samples"])
            done += each.edges[-1]
            tables.append(pa.concat_tables([_SCHEMA.empty_table(), *batches]).sort_by("start"))
            if new := annotated.get(each.name):
                ordered = (row for batch in tables[-1].to_batches(4096) for row in batch.to_pylist())
                new.write(stack.enter_context(replacing(new.meta)), (_annotation(row, each) for row in ordered))
        table = pa.concat_tables(tables)
        if target:
            stack.enter_context(writing(target, _SCHEMA))(table)
        if picture:
            from amc.deploy.spectrogram import draw

            draw(found, tables).savefig(stack.enter_context(replacing(picture)), format=picture.suffix[1:], dpi=120)
        for new in annotated.values():
            new.attach_samples(scratch)
    return table


def describe(table: pa.Table) -> str:
    """For the screen: the first signals."""
    if not len(table):
        return "No signal."
    several, lines = len(table["recording"].unique()) > 1, []
    for row in table[:_SHOWN].to_pylist():
        place = f"{row['centre']:+.4f}", f"{row['bandwidth']:.4f}"
        if row["centre_hz"] is not None:
            place = f"{row['centre_hz']:,.0f} Hz", f"{row['bandwidth_hz']:,.0f} Hz"
        family = [f"{row['family']} {row['family_confidence']:.0%}"] if row["family"] else []
        cells = f"{row['start']:,}", f"{row['samples']:,}", *place, f"{row['snr']:.0f} dB", row["predicted"]
        lines.append([*[row["recording"]] * several, *cells, f"{row['confidence']:.0%}", *family])
    titles = ["recording"] * several + ["start", "samples", "centre", "bandwidth", "snr", "predicted", "confidence"]
    lines.insert(0, [*titles, "family"][: len(lines[0])])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    more = [f"and {len(table) - _SHOWN:,} more. --out writes them all."] * (len(table) > _SHOWN)
    return "\n".join([*("  ".join(map(str.rjust, line, widths, strict=True)) for line in lines), *more])


def _check_lengths(found: list[Recording]) -> None:
    if short := [r.name for r in found if max(b - a for a, b in pairwise(r.edges)) < FEWEST_SAMPLES]:
        problem = f"Too short to find a signal in, which takes {FEWEST_SAMPLES:,} unbroken samples: {', '.join(short)}."
        if len(short) == len(found):
            raise UserError(f"{problem} `amc predict` classifies single frames.")
        note(problem)


def _rows(
    recording: Recording,
    classifier: Classifier,
    naming: Callable[[list[np.ndarray]], list[Name]],
    steps: Collection[str],
) -> Iterator[list[Row]]:
    read, rate = recording.finite(), recording.sample_rate
    for start, stop in pairwise(recording.edges):
        signals, tuned = find_signals(read, range(start, stop)), recording.frequency_at(start) or 0
        while batch := list(islice(signals, _AT_ONCE)):
            frames = [frames_of(each, read, classifier.feeding, steps, classifier.length) for each in batch]
            yield [
                {"recording": recording.name, "start": signal.start, "samples": signal.stop - signal.start}
                | {"centre": signal.centre, "bandwidth": signal.bandwidth, "snr": signal.snr}
                | ({"centre_hz": tuned + rate * signal.centre, "bandwidth_hz": rate * signal.bandwidth} if rate else {})
                | name._asdict()
                for signal, name in zip(batch, naming(frames), strict=True)
            ]


def _annotation(row: Row, recording: Recording) -> Row:
    """SigMF has no unit for the edges but hertz. Without a rate they count a sample as a second."""
    centre, width = (row[f"{name}_hz" if recording.sample_rate else name] for name in ("centre", "bandwidth"))
    edges = {"core:freq_lower_edge": centre - width / 2, "core:freq_upper_edge": centre + width / 2}
    return annotation(row["start"], row["samples"], row["predicted"], row["confidence"]) | edges
