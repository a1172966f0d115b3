"""`amc predict`: from captures to a table with a row for each frame."""

import itertools
import tempfile
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from amc.data.formats.captures.finder import find_recordings
from amc.data.formats.captures.recording import Recording
from amc.data.options import Reading
from amc.data.prepare import Location
from amc.deploy.annotations import Answers, new_recordings, of_runs
from amc.deploy.framing import Piece, parse_ratio, pieces
from amc.deploy.predictor import Predictor
from amc.deploy.spreading import classify_on_ray
from amc.deploy.tables import on_disk, table_file, writing
from amc.dsp.front_end.feeding import parse_steps
from amc.errors import UserError
from amc.models.classifier import Classifier
from amc.options import PredictOptions
from amc.storage import replacing
from amc.system.console import note, progress
from amc.system.device import local_device

NO_SIGNAL = "none"
RAY_SAMPLES = 2**25
"""Fewer are classified in this process, on all its cores, since Ray takes seconds to start."""
_COLUMNS = {"recording": pa.string(), "start": pa.int64(), "predicted": pa.string(), "confidence": pa.float32()}


def predict(model_dir: Location, recording: Location, out: Location | None = None, **keywords: Any) -> pd.DataFrame:
    """Each frame's `start`, `predicted` and `confidence`, which also go to `out`.

    The keywords are the fields of `PredictOptions`. Nothing is written unless all of it is.
    """
    tables: list[pa.Table] = []
    tally(PredictOptions(model_dir=model_dir, recording=recording, out=out, **keywords), tables.append)
    return pa.concat_tables(tables).to_pandas()


def tally(options: PredictOptions, keep: Callable[[pa.Table], None] = lambda _: None) -> pd.DataFrame:
    """Each class's frames and mean confidence. The rows go to `keep` and to the file, a piece at a time."""
    source, ratio = on_disk(options.recording), parse_ratio(options.resample)
    target = options.out and table_file(options.out, source)
    classifier, where = Classifier.load(options.model_dir, options.code), local_device(options.device)
    feeding, length = classifier.feeding, classifier.length
    steps = ("gate", "centre") if feeding.steps is None else feeding.steps
    if options.front_end is not None:
        steps = parse_steps(options.front_end)
    steps = [step for step in steps if step != "resample" or ratio == 1]
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        found = find_recordings(source, Reading(sample_format=options.sample_format, layout=options.layout), scratch)
        several = source.is_dir() or len(found) > 1
        work = {r.name: list(pieces(r, length, options.hop or length, ratio, feeding, steps)) for r in found}
        found = _long_enough(found, work, length / ratio)
        annotated = new_recordings(found, on_disk(options.annotations), several) if options.annotations else {}

        todo = [piece for each in found for piece in work[each.name]]
        results = stack.enter_context(closing(_classify(classifier, todo, where, several)))
        by_class = [(f"p_{name}", pa.float32()) for name in classifier.classes if options.probabilities]
        schema = pa.schema([*list(_COLUMNS.items())[not several :], *by_class])
        table = _Table(
            classifier.classes, schema, [keep, *([stack.enter_context(writing(target, schema))] if target else [])]
        )
        for each in found:
            answers = map(table.add, work[each.name], itertools.islice(results, len(work[each.name])), strict=False)
            if new := annotated.get(each.name):
                new.write(stack.enter_context(replacing(new.meta)), of_runs(answers, classifier.classes))
            deque(answers, maxlen=0)
        for new in annotated.values():
            new.attach_samples(scratch)
    return table.tally()


def _long_enough(found: list[Recording], work: dict[str, list[Piece]], needed: Fraction) -> list[Recording]:
    if short := [each.name for each in found if not work[each.name]]:
        problem = f"Shorter than one frame, which takes {float(needed):,.0f} unbroken samples: {', '.join(short)}."
        if len(short) == len(found):
            raise UserError(problem)
        note(problem)
    return [each for each in found if work[each.name]]


def _classify(classifier: Classifier, todo: list[Piece], device: torch.device, several: bool) -> Generator[np.ndarray]:
    def here() -> Iterator[np.ndarray]:
        predictor = Predictor(classifier, device, torch.get_num_threads())
        return (predictor.probabilities(piece.frames()) for piece in todo)

    rows, done = sum(len(piece.places) for piece in todo), 0
    with progress(f"Classifying {rows:,} frames", rows) as advance:
        spread = several and sum(piece.frame_numbers().max() + 1 for piece in todo) * classifier.length > RAY_SAMPLES
        for piece, result in zip(todo, classify_on_ray(classifier, todo, device) if spread else here(), strict=True):
            advance(done := done + len(piece.places))
            yield result


class _Table:
    def __init__(self, classes: list[str], schema: pa.Schema, takers: list[Callable[[pa.Table], None]]) -> None:
        self._names, self._schema, self._takers = pa.array([*classes, NO_SIGNAL]), schema, takers
        self._frames, self._confidence = np.zeros(len(self._names), int), np.zeros(len(self._names))

    def add(self, piece: Piece, chances: np.ndarray) -> Answers:
        (start, end), numbers, count = piece.bounds(), piece.frame_numbers(), len(self._names)
        predicted = np.append(chances.argmax(1), count - 1)[numbers]
        confidence = np.concatenate([chances.max(1), [np.nan]])[numbers]
        known = pa.array(confidence, pa.float32(), mask=numbers < 0)
        columns = [pa.repeat(piece.recording, len(start)), start, self._names.take(predicted), known]
        if self._schema.names[-1] != "confidence":
            columns += [pa.array(column).take(pa.array(numbers, mask=numbers < 0)) for column in chances.T]
        for take in self._takers:
            take(pa.table(columns[-len(self._schema) :], schema=self._schema))
        self._frames += np.bincount(predicted, minlength=count)
        self._confidence += np.bincount(predicted, confidence, count)
        return Answers(start, end, predicted, confidence, piece.bare.stretch.start)

    def tally(self) -> pd.DataFrame:
        sums = pd.DataFrame({"frames": self._frames, "confidence": self._confidence}, self._names.to_pylist())
        sums = sums.query("frames > 0")
        return sums.assign(confidence=sums.confidence / sums.frames).sort_values("frames", ascending=False)
