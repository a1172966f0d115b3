"""Predictions as SigMF annotations."""

import heapq
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from amc.data.formats.captures.recording import Recording
from amc.data.source import spans
from amc.deploy.framing import PIECE_SAMPLES
from amc.errors import UserError


class Answers(NamedTuple):
    """For each frame of a piece."""

    start: np.ndarray
    end: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray
    stretch: int
    """Where the unbroken stretch that holds the piece starts."""


@dataclass(frozen=True)
class Annotated:
    """A new SigMF recording: the samples and metadata of `source`, with more annotations."""

    source: Recording
    meta: Path

    def __post_init__(self) -> None:
        if self.meta.suffix != ".sigmf-meta":
            raise UserError(f"For one recording, --annotations must end in .sigmf-meta, and {self.meta} does not.")
        for file in [self.meta] + [self.data] * (not self._beside):
            if os.path.lexists(file):
                raise UserError(f"{file} exists. Annotations go to a new file: choose another --annotations.")

    @property
    def data(self) -> Path:
        return self.meta.with_suffix(".sigmf-data")

    @property
    def _beside(self) -> bool:
        return self.source.data is not None and self.data.resolve() == self.source.data.resolve()

    def write(self, file: Path, notes: Iterable[dict[str, Any]]) -> None:
        """As the annotations come, into `file`, which is to become `meta`."""
        metadata: dict[str, Any] = {"captures": []} | self.source.metadata
        earlier = sorted(metadata.pop("annotations", ()), key=_start)
        if "core:dataset" in metadata["global"]:
            metadata["global"] = metadata["global"] | {"core:dataset": self.data.name}
        offset = metadata["global"].get("core:offset", 0)
        ours = (note | {"core:sample_start": offset + _start(note)} for note in notes)
        with file.open("w") as out:
            out.write(json.dumps(metadata, indent=2).removesuffix("\n}") + ',\n  "annotations": [')
            for number, note in enumerate(heapq.merge(earlier, ours, key=_start)):
                out.write(f"{',' * bool(number)}\n    {json.dumps(note)}")
            out.write("\n  ]\n}\n")

    def attach_samples(self, scratch: Path) -> None:
        """By a link, unless they were unpacked into `scratch`, or are in a form that SigMF cannot describe."""
        if self.source.data is None:
            with self.data.open("wb") as out:
                for span in spans(self.source.edges[-1], PIECE_SAMPLES):
                    self.source.read(span.start, span.stop - span.start).astype("<c8").tofile(out)
        elif scratch in self.source.data.parents:
            shutil.copyfile(self.source.data, self.data)
        elif not self._beside:
            self.data.symlink_to(os.path.relpath(self.source.data.resolve(), self.data.parent.resolve()))


def new_recordings(found: list[Recording], target: Path, several: bool) -> dict[str, Annotated]:
    """By name. For `several`, `target` is a folder."""
    metas = [target / f"{each.name.removesuffix('.sigmf-meta')}.sigmf-meta" if several else target for each in found]
    return {each.name: Annotated(each, meta) for each, meta in zip(found, metas, strict=True)}


def annotation(start: int, samples: int, label: str, confidence: float) -> dict[str, Any]:
    place = {"core:sample_start": start, "core:sample_count": samples}
    return place | {"core:label": label, "core:generator": "amc-search", "core:comment": f"confidence {confidence:.3f}"}


def of_runs(answers: Iterable[Answers], classes: list[str]) -> Iterator[dict[str, Any]]:
    """An annotation for each run of frames of one class. Frames with no signal get none."""
    for run in _runs(answers):
        if run.label < len(classes):
            yield annotation(run.start, run.end - run.start, classes[run.label], run.confidence / run.frames)


def _start(note: dict[str, Any]) -> int:
    return int(note["core:sample_start"])


@dataclass
class _Run:
    start: int
    end: int
    label: int
    stretch: int
    confidence: float = 0.0
    """The sum over its frames."""
    frames: int = 0


def _runs(answers: Iterable[Answers]) -> Iterator[_Run]:
    """Frames of one class that touch are one run. Where two classes overlap, the later one has the samples."""
    run = None
    for *columns, stretch in answers:
        for start, end, label, confidence in zip(*(np.asarray(column).tolist() for column in columns), strict=True):
            if run and ((label, stretch) != (run.label, run.stretch) or start > run.end):
                run.end = min(run.end, start)
                yield from [run] * (run.end > run.start)
                run = None
            run = run or _Run(start, end, label, int(stretch))
            run.end, run.confidence, run.frames = end, run.confidence + confidence, run.frames + 1
    if run:
        yield run
