"""The training of the shipped model `general`: `python -m amc.pretrain --out amc/models/general`."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import torch

from amc import cli
from amc.data.batches import Batch
from amc.data.splits import Split
from amc.data.synth.general import CLASSES, FAMILIES, IMPAIRMENTS, Labelled, make_batch
from amc.dsp.chain import Impairments
from amc.dsp.draws import Range
from amc.evaluation.temperature import fit_temperature
from amc.models.classifier import Classifier
from amc.options import Number, Options, Out
from amc.storage import Folder
from amc.system.console import note, progress
from amc.system.memory import keep_freed_memory
from amc.training.peers import ALONE
from amc.training.spec import TrainingSpec
from amc.training.step import Step, learning_rate

_SNRS = range(-8, 32, 2)
_COMMON = ("BPSK", "QPSK", "8PSK", "16QAM", "64QAM", "4PAM", "OOK", "MSK", "GMSK", "GFSK", "FM", "AM-DSB", "AM-SSB-WC")
_KINDS: dict[str, dict[str, Any]] = {
    "capture": {"length": 512, "snrs": _SNRS},
    "long": {"length": 1024, "snrs": range(-10, 26, 2)},
    # So short a frame says little unless its bandwidth and carrier are about known, as in the field's benchmarks.
    "short": {
        "length": 128,
        "snrs": range(-8, 26, 2),
        "classes": CLASSES + 4 * _COMMON,
        "bandwidths": (Range(0.14, 0.2),) * 3 + (Range(0.02, 0.3, log=True),),
        "impairments": Impairments(
            echo=IMPAIRMENTS.echo,
            echo_delay=IMPAIRMENTS.echo_delay,
            fading=IMPAIRMENTS.fading,
            carrier_offset=Range(0, 0.003),
        ),
    },
}
"""The kinds of frame, as arguments of `make_batch`."""
_ORDER = ("short", "capture", "short", "long", "short", "capture")
"""Of consecutive batches."""
_STORED = "capture"
"""The kind whose length and BatchNorm statistics the stored model has."""
_SETTINGS = {"hidden": 192, "optimizer": "muon", "lr": 6e-3, "batch_size": 128, "weight_decay": 0.02}
_SETTINGS |= {"augment": False, "dropout": 0, "label_smoothing": 0.02, "averaging": 0}  # No frame is seen twice.
_BATCHES_AT_ONCE = 32
_TRAINING, _CALIBRATION, _TEST = range(3)
"""Parts of the seed."""


@dataclass(frozen=True, kw_only=True)
class Pretrain(Options):
    """Train LagNet on fresh frames of the general synthetic set, on the CPU, and store it."""

    out: Out
    steps: Number = 13_200
    scored: Number = 8_600
    """Frames that set the temperature, and as many others that are scored."""
    seed: Number = 0

    def run(self) -> None:
        keep_freed_memory()
        torch.manual_seed(self.seed)
        classifier = self._trained().eval()
        classifier.temperature = fit_temperature(*self._logits(classifier, _CALIBRATION)[:2])
        frames = self.steps * classifier.config.batch_size
        classifier.trained_on = {"name": "the general synthesizer", "fingerprint": None, "frames": frames}
        classifier.trained_on |= Split().description()  # `amc evaluate` splits other data as a model's own were.
        classifier.save(Folder.at(self.out))

        logits, labels, snrs = (each.numpy() for each in self._logits(classifier, _TEST))
        named, families = logits.argmax(1), np.array(list(FAMILIES.values()))
        for lowest in (min(_SNRS), 10):
            right = [
                np.mean((a == b)[snrs >= lowest]) for a, b in ((named, labels), (families[named], families[labels]))
            ]
            note(f"From {lowest} dB up, it names {right[0]:.1%} of classes and {right[1]:.1%} of families.")

    def _trained(self) -> Classifier:
        """Each kind of frame has a classifier with BatchNorm statistics of its own. They share their weights."""
        classifiers = {kind: Classifier("lagnet", _SETTINGS, _KINDS[kind]["length"], CLASSES) for kind in _KINDS}
        stored = classifiers[_STORED]
        for classifier in classifiers.values():
            classifier.load_state_dict(dict(stored.named_parameters()), strict=False, assign=True)
        spec = TrainingSpec(model="lagnet", config=stored.config.model_dump(), epochs=1)
        step = Step(stored, torch.device("cpu"), ALONE, spec)
        streams = {kind: self._batches(kind, stored.config.batch_size) for kind in _KINDS}
        with progress("Training general", self.steps) as advance:
            for number in range(self.steps):
                kind = _ORDER[number % len(_ORDER)]
                step.classifier = classifiers[kind]
                step.lr.fill_(learning_rate(stored.config, number, self.steps, 1))
                step.compute(next(streams[kind]))
                advance(number + 1)
                if (number + 1) % 300 == 0:
                    note(f"step {number + 1:,}/{self.steps:,}: loss {step.loss_sum.item() / 300:.3f}")
                    step.loss_sum.zero_()
        return stored

    def _frames(self, frames: int, kind: str, *seed: int) -> Labelled:
        return make_batch(frames, (self.seed, *seed), **_KINDS[kind])

    def _batches(self, kind: str, size: int) -> Iterator[Batch]:
        for number in count():
            made = self._frames(_BATCHES_AT_ONCE * size, kind, _TRAINING, number)
            for iq, labels, snrs in zip(*(torch.from_numpy(part).split(size) for part in made), strict=True):
                yield Batch(iq, labels, snrs, torch.full((size,), 1 / size))

    @torch.no_grad()
    def _logits(self, classifier: Classifier, purpose: int) -> tuple[torch.Tensor, ...]:
        """With the labels and SNRs."""
        iq, labels, snrs = map(torch.from_numpy, self._frames(self.scored, _STORED, purpose))
        return torch.cat([classifier(part) for part in iq.split(64)]), labels, snrs


if __name__ == "__main__":
    cli.run(lambda: cli.parse(Pretrain, "python -m amc.pretrain").run())
