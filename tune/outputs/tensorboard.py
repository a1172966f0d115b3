"""TensorBoard's logs, in a run's tensorboard/. Tune's own logger would write them among its temporary files."""

import time
from pathlib import Path
from typing import Any

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.summary import hparams, scalar

from amc.storage import Folder
from tune.study.records import Record

_SCALARS = ("val_accuracy", "val_f1", "train_loss", "frames_per_second")


class TensorBoard:
    """A trial's log grows in place on disk. An object store gets it when the trial ends."""

    def __init__(self, run: Folder, scratch: Path) -> None:
        self._folder = run / "tensorboard"
        self._local = scratch / "tensorboard" if run.remote else Path(self._folder.location)
        self._writers: dict[int, EventsWriter] = {}

    def log(self, trial: int, result: dict[str, Any]) -> None:
        if result["epoch"]:
            self._write(trial, result["epoch"], [scalar(name, result[name]) for name in _SCALARS])

    def end(self, record: Record) -> None:
        if record.trial in self._writers:
            self._write(record.trial, 0, hparams({"model": record.spec.model, **record.spec.config}, _SCALARS))
            self._writers.pop(record.trial).close()
            for file in (self._local / f"trial-{record.trial}").iterdir() if self._folder.remote else ():
                self._folder.write(str(file.relative_to(self._local)), file.read_bytes())
                file.unlink()

    def _write(self, trial: int, epoch: int, summaries: list[Any]) -> None:
        with self._folder.writing(name := f"trial-{trial}"):
            if trial not in self._writers:
                (self._local / name).mkdir(parents=True, exist_ok=True)
                self._writers[trial] = EventsWriter(str(self._local / name / "events"))
            for summary in summaries:
                self._writers[trial].write_event(Event(wall_time=time.time(), step=epoch, summary=summary))
            self._writers[trial].flush()
