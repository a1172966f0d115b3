"""The training of the shipped model `general`: `python -m amc.pretrain --out amc/models/general`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from amc import cli
from amc.data.batches import Batch
from amc.data.splits import Split
from amc.data.synth.general import CLASSES, FAMILIES, IMPAIRMENTS, Labelled, make_batch
from amc.data.synth.general.placing import transmission, white_noise
from amc.deploy.naming import frames_of
from amc.deploy.novelty import Exemplars, signature
from amc.deploy.predictor import Predictor
from amc.dsp.chain import Impairments
from amc.dsp.draws import Range
from amc.dsp.front_end.feeding import STEPS
from amc.dsp.front_end.finding import find_signals
from amc.evaluation.temperature import fit_temperature
from amc.models.classifier import Classifier
from amc.options import Count, Number, Options, Out
from amc.storage import Folder
from amc.system.console import note, progress
from amc.system.device import DeviceKind, is_gpu, local_device
from amc.system.memory import keep_freed_memory
from amc.training.gpu.capture import Replayable
from amc.training.gpu.fast_path import EAGER_STEPS
from amc.training.gpu.lane import Lane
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
_SETTINGS = {"hidden": 192, "optimizer": "muon", "lr": 6e-3, "weight_decay": 0.02}
_SETTINGS |= {"augment": False, "dropout": 0, "label_smoothing": 0.02, "averaging": 0}  # No frame is seen twice.
_ROUNDS_AT_ONCE = 12
"""Of `_ORDER`. The synthesizer is quicker for many frames of one class."""
_SILENCE = 4096
_TRAINING, _CALIBRATION, _TEST, _EXEMPLARS = range(4)
"""Parts of the seed."""


@dataclass(frozen=True, kw_only=True)
class Pretrain(Options):
    """Train LagNet on fresh frames of the general synthetic set, and store it."""

    out: Out
    steps: Number = 13_200
    scored: Number = 8_600
    """Frames that set the temperature, and as many others that are scored."""
    batch_size: Number = 128
    exemplars: Number = 130
    """Whole signals of each class, against which `identify` tells unknown ones."""
    without: Sequence[str] = ()
    """Classes that it is never shown."""
    device: DeviceKind = "auto"
    workers: Count = None
    """Processes that make frames, which a GPU needs. They do not change the frames."""
    seed: Number = 0

    def run(self) -> None:
        keep_freed_memory()
        torch.manual_seed(self.seed)
        lane = Lane(local_device(self.device))
        with lane.active():
            classifier = self._trained(lane.device).cpu().eval()
        classifier.temperature = fit_temperature(*self._logits(classifier, _CALIBRATION)[:2])
        frames = self.steps * classifier.config.batch_size
        classifier.trained_on = {"name": "the general synthesizer", "fingerprint": None, "frames": frames}
        classifier.trained_on |= Split().description()  # `amc evaluate` splits other data as a model's own were.
        classifier.save(Folder.at(self.out))
        self.exemplars_of(classifier).save(Folder.at(self.out))

        logits, labels, snrs = (each.numpy() for each in self._logits(classifier, _TEST))
        named, families = logits.argmax(1), np.array(list(FAMILIES.values()))
        for lowest in (min(_SNRS), 10):
            right = [
                np.mean((a == b)[snrs >= lowest]) for a, b in ((named, labels), (families[named], families[labels]))
            ]
            note(f"From {lowest} dB up, it names {right[0]:.1%} of classes and {right[1]:.1%} of families.")

    def exemplars_of(self, classifier: Classifier) -> Exemplars:
        """Signals in noise, as the front end finds and feeds them."""
        rng, predictor = np.random.default_rng((self.seed, _EXEMPLARS)), Predictor(classifier, torch.device("cpu"), 1)
        wanted, signatures, labels = [n for n in CLASSES if n not in (*self.without, "NOISE")] * self.exemplars, [], []
        with progress("Collecting exemplars", len(wanted)) as advance:
            for number, name in enumerate(wanted):
                bandwidth, samples = np.exp(rng.uniform(np.log([0.02, 8192]), np.log([0.2, 40_000]))).tolist()
                sent = transmission(rng, name, int(samples), rng.uniform(-0.5, 0.5), bandwidth, rng.uniform(0, 50))
                capture = (np.pad(sent, _SILENCE) + white_noise(rng, len(sent) + 2 * _SILENCE)).astype(np.complex64)
                if len(frames := _strongest(capture, classifier)):
                    signatures.append(signature(predictor.probabilities(frames)))
                    labels.append(name)
                advance(number + 1)
        return Exemplars.fit(np.stack(signatures), np.array(labels))

    def _trained(self, device: torch.device) -> Classifier:
        """Each kind of frame has a classifier with BatchNorm statistics of its own. They share their weights."""
        settings = _SETTINGS | {"batch_size": self.batch_size}
        classifiers = {kind: Classifier("lagnet", settings, _KINDS[kind]["length"], CLASSES) for kind in _KINDS}
        stored = classifiers[_STORED].to(device)
        for classifier in classifiers.values():
            classifier.to(device).load_state_dict(dict(stored.named_parameters()), strict=False, assign=True)
        step = Step(stored, device, ALONE, TrainingSpec(model="lagnet", config=stored.config.model_dump(), epochs=1))
        weight = torch.full((self.batch_size,), 1 / self.batch_size, device=device)

        def compute(kind: str, iq: torch.Tensor, label: torch.Tensor, snr: torch.Tensor) -> None:
            step.classifier = classifiers[kind]
            step.compute(Batch(iq, label, snr, weight))

        computes = {kind: Replayable(partial(compute, kind)) for kind in _KINDS}
        uncaptured = set(_KINDS if is_gpu(device) else ())
        with progress("Training general", self.steps) as advance:
            for number, (kind, batch) in zip(range(self.steps), self._batches(device), strict=False):
                if kind in uncaptured and number >= EAGER_STEPS * len(_ORDER):
                    computes[kind].capture(*batch)
                    uncaptured.remove(kind)
                step.lr.fill_(learning_rate(stored.config, number, self.steps, 1))
                computes[kind](*batch)
                advance(number + 1)
                if (number + 1) % 300 == 0:
                    note(f"step {number + 1:,}/{self.steps:,}: loss {step.loss_sum.item() / 300:.3f}")
                    step.loss_sum.zero_()
        return stored

    def _frames(self, frames: int, kind: str, *seed: int) -> Labelled:
        classes = [name for name in _KINDS[kind].get("classes", CLASSES) if name not in self.without]
        options: dict[str, Any] = _KINDS[kind] | {"classes": classes}
        return make_batch(frames, (self.seed, *seed), **options)

    def rounds(self, number: int) -> dict[str, Labelled]:
        """The frames of each kind for that stretch of the training."""
        frames = _ROUNDS_AT_ONCE * self.batch_size
        return {kind: self._frames(_ORDER.count(kind) * frames, kind, _TRAINING, number) for kind in _KINDS}

    def _batches(self, device: torch.device) -> Iterator[tuple[str, tuple[torch.Tensor, ...]]]:
        for made in DataLoader(_Rounds(self), None, sampler=count(), num_workers=self.workers or 0):
            batches = {
                kind: zip(*(part.to(device).split(self.batch_size) for part in made[kind]), strict=True)
                for kind in made
            }
            yield from ((kind, next(batches[kind])) for kind in _ROUNDS_AT_ONCE * _ORDER)

    @torch.no_grad()
    def _logits(self, classifier: Classifier, purpose: int) -> tuple[torch.Tensor, ...]:
        """With the labels and SNRs."""
        iq, labels, snrs = map(torch.from_numpy, self._frames(self.scored, _STORED, purpose))
        return torch.cat([classifier(part) for part in iq.split(64)]), labels, snrs


def _strongest(capture: np.ndarray, classifier: Classifier) -> np.ndarray:
    """The frames of its signal with the most energy, if it has one."""

    def read(start: int, count: int) -> np.ndarray:
        return capture[start : start + count]

    found = max(find_signals(read, range(len(capture))), key=lambda each: each.power * each.busy, default=None)
    return frames_of(found, read, classifier.feeding, STEPS, classifier.length) if found else np.empty(0)


@dataclass(frozen=True)
class _Rounds(Dataset[dict[str, Labelled]]):
    pretraining: Pretrain

    def __getitem__(self, number: int) -> dict[str, Labelled]:
        return self.pretraining.rounds(number)


if __name__ == "__main__":
    cli.run(lambda: cli.parse(Pretrain, "python -m amc.pretrain").run())
