"""`amc predict`: from captures to a table with a row for each frame."""

import itertools
import os
import tempfile
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import torch

from amc.data.formats.captures.finder import find_recordings
from amc.data.formats.captures.recording import Recording
from amc.data.options import Reading
from amc.data.prepare import Location
from amc.deploy.annotations import Annotated, Answers
from amc.deploy.framing import Piece, parse_ratio, pieces
from amc.deploy.predictor import Predictor, Result
from amc.deploy.spreading import classify_on_ray
from amc.errors import UserError
from amc.models.classifier import Classifier
from amc.options import PredictOptions
from amc.reports.text import for_spreadsheet
from amc.storage import replacing
from amc.system.console import note, progress
from amc.system.device import local_device

RAY_SAMPLES = 2**25
"""Fewer are classified in this process, on all its cores, since Ray takes seconds to start."""
_WRITERS = {".parquet": pyarrow.parquet.ParquetWriter, ".csv": pyarrow.csv.CSVWriter}
_COLUMNS = {"recording": pa.string(), "start": pa.int64(), "predicted": pa.string(), "confidence": pa.float32()}


def predict(model_dir: Location, recording: Location, out: Location, **keywords: Any) -> pd.DataFrame:
    """Write `start`, `predicted` and `confidence` to `out`. Returns each class's frames and mean confidence.

    The keywords are the fields of `PredictOptions`. Nothing is written unless all of it is.
    """
    options = PredictOptions(model_dir=model_dir, recording=recording, out=out, **keywords)
    source, target, ratio = _on_disk(recording), _on_disk(out), parse_ratio(options.resample)
    if target.suffix.lower() not in _WRITERS or target.is_dir() or target.resolve() == source.resolve():
        raise UserError(f"--out must be a file whose name ends in .parquet or .csv, not {out}.")
    classifier, where = Classifier.load(model_dir, options.code), local_device(options.device)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        found = find_recordings(source, Reading(sample_format=options.sample_format, layout=options.layout), scratch)
        several = source.is_dir() or len(found) > 1
        work = {r.name: list(pieces(r, classifier.length, options.hop or classifier.length, ratio)) for r in found}
        found = _long_enough(found, work, classifier.length / ratio)
        annotated = _annotated(found, _on_disk(options.annotations), several) if options.annotations else {}

        todo = [piece for each in found for piece in work[each.name]]
        results = stack.enter_context(closing(_classify(classifier, todo, where, several)))
        table = stack.enter_context(closing(_Table(stack, target, classifier.classes, several)))
        for each in found:
            answers = map(table.add, work[each.name], itertools.islice(results, len(work[each.name])))
            if new := annotated.get(each.name):
                new.write(stack.enter_context(replacing(new.meta)), answers, classifier.classes)
            deque(answers, maxlen=0)
        for new in annotated.values():
            new.attach_samples(scratch)
    return table.tally()


def _on_disk(location: Location) -> Path:
    if "://" in os.fspath(location):
        raise UserError(f"{location} cannot be used: predict reads and writes files on disk.")
    return Path(location).expanduser().absolute()


def _long_enough(found: list[Recording], work: dict[str, list[Piece]], needed: Fraction) -> list[Recording]:
    if short := [each.name for each in found if not work[each.name]]:
        problem = f"Shorter than one frame, which takes {float(needed):,.0f} unbroken samples: {', '.join(short)}."
        if len(short) == len(found):
            raise UserError(problem)
        note(problem)
    return [each for each in found if work[each.name]]


def _annotated(found: list[Recording], target: Path, several: bool) -> dict[str, Annotated]:
    metas = [target / f"{each.name.removesuffix('.sigmf-meta')}.sigmf-meta" if several else target for each in found]
    return {each.name: Annotated(each, meta) for each, meta in zip(found, metas, strict=True)}


def _classify(
    classifier: Classifier, todo: list[Piece], device: torch.device, several: bool
) -> Generator[Result, None, None]:
    def here() -> Iterator[Result]:
        predictor = Predictor(classifier, device, torch.get_num_threads())
        return (predictor(piece.frames()) for piece in todo)

    frames, done = sum(len(piece.places) for piece in todo), 0
    with progress(f"Classifying {frames:,} frames", frames) as advance:
        spread = several and frames * classifier.length > RAY_SAMPLES
        for result in classify_on_ray(classifier, todo, device) if spread else here():
            advance(done := done + len(result[0]))
            yield result


class _Table:
    def __init__(self, stack: ExitStack, target: Path, classes: list[str], several: bool) -> None:
        form = target.suffix.lower()
        self._text = for_spreadsheet if form == ".csv" else str
        self._classes, self._names = classes, pa.array(map(self._text, classes))
        self._schema = pa.schema(list(_COLUMNS.items())[not several :])
        self._writer = _WRITERS[form](stack.enter_context(replacing(target)), self._schema)
        self._frames, self._confidence = np.zeros(len(classes), int), np.zeros(len(classes))

    def add(self, piece: Piece, result: Result) -> Answers:
        (start, end), (predicted, confidence) = piece.bounds(), result
        columns = [pa.repeat(self._text(piece.recording), len(start)), start, self._names.take(predicted), confidence]
        self._writer.write_table(pa.table(columns[-len(self._schema) :], schema=self._schema))
        self._frames += np.bincount(predicted, minlength=len(self._classes))
        self._confidence += np.bincount(predicted, confidence, len(self._classes))
        return Answers(start, end, predicted, confidence, piece.stretch.start)

    def close(self) -> None:
        self._writer.close()

    def tally(self) -> pd.DataFrame:
        sums = pd.DataFrame({"frames": self._frames, "confidence": self._confidence}, self._classes).query("frames > 0")
        return sums.assign(confidence=sums.confidence / sums.frames).sort_values("frames", ascending=False)
