"""The class of a signal, from frames all over it."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from amc.data.synth.general.classes import FAMILIES
from amc.deploy.novelty import Exemplars, signature
from amc.deploy.predictor import Predictor
from amc.dsp.front_end.feeding import Feeding
from amc.dsp.front_end.signal import Read, Signal
from amc.dsp.front_end.tuning import Tuned
from amc.models.classifier import Classifier

UNKNOWN = "unknown"
_SAMPLES = 2**13
"""The most of a signal, once it is resampled, that is classified."""
_SURE = 0.3
"""A signal is unknown if no family, or no class where there are none, is this likely."""
_CERTAIN = 0.9
"""A class that is this likely is named even far from its exemplars: real transmitters have quirks that those lack."""
_STRETCHED = 2
"""A short signal is resampled to no less than this fraction of a model's bandwidth, and then repeated."""


class Name(NamedTuple):
    predicted: str
    confidence: float
    family: str | None
    family_confidence: float | None


def frames_of(signal: Signal, read: Read, feeding: Feeding, steps: Collection[str], length: int) -> np.ndarray:
    """(frames, 2, length). Gaps count as part of the signal if a frame can span them, as those of OOK do."""
    tuned = feeding.tuned(read, range(signal.start, signal.stop), signal, steps)
    if "resample" in steps and len(tuned) < length:
        needed = Fraction(-(-16 * length // len(tuned)) if len(tuned) else 16, 16)
        tuned = replace(tuned, ratio=tuned.ratio * min(needed, Fraction(_STRETCHED)))
    bursts = ((signal.bursts - signal.start) * float(tuned.ratio)).astype(int)
    apart = np.flatnonzero(bursts[1:, 0] - bursts[:-1, 1] > length // 2)
    parts = np.stack([bursts[np.r_[0, apart + 1], 0], bursts[np.r_[apart, -1], 1]], 1)
    sizes = np.diff(parts).ravel()
    if sizes.max() < length // 4:  # Pulses far apart
        parts, sizes = np.array([[0, len(tuned)]]), np.array([len(tuned)])
    most = max(4, _SAMPLES // length)
    if sizes.max() < length:
        longest = parts[np.argsort(-sizes)[:most]]
        return np.stack([_repeated(tuned, a, b, length) for a, b in longest if 2 * (b - a) >= sizes.max()])
    # Frames overlap by half at most, and are spread evenly over all parts that can hold one.
    counts = np.where(sizes >= length, (sizes - length) // (length // 2) + 1, 0)
    chosen = np.linspace(0, counts.sum() - 1, min(most, counts.sum())).astype(int)
    part = np.searchsorted(counts.cumsum(), chosen, "right")
    return tuned.frames(parts[part, 0] + (chosen - (counts.cumsum() - counts)[part]) * (length // 2), length)


def _repeated(tuned: Tuned, start: int, stop: int, length: int) -> np.ndarray:
    samples = np.resize(tuned(int(start), max(1, int(stop - start))), length)
    return np.stack([samples.real, samples.imag]).astype(np.float32)


def names(
    predictor: Predictor, frames: Sequence[np.ndarray], classifier: Classifier, exemplars: Exemplars | None
) -> list[Name]:
    """For each signal's frames. Among the general set's classes, the family is chosen first."""
    chances = np.split(predictor.probabilities(np.concatenate(frames)), np.cumsum(list(map(len, frames)))[:-1])
    strange = exemplars.unknown(np.stack(list(map(signature, chances)))) if exemplars else [False] * len(frames)
    classes, found = classifier.classes, []
    families = [FAMILIES[name] for name in classes] if set(classes) == FAMILIES.keys() else None
    kin = np.equal.outer(families or classes, families or classes)
    for own, new in zip(chances, strange, strict=True):
        mean = own.mean(0)
        best = int(np.lexsort((mean, (together := kin @ mean).round(6)))[-1])
        # Many waveforms are as random as noise, so that class names no signal.
        noise = families and classes[best] == "NOISE"
        predicted = UNKNOWN if (new and mean[best] < _CERTAIN) or noise or together[best] < _SURE else classes[best]
        family = (families[best], float(together[best])) if families else (None, None)
        found.append(Name(predicted, float(mean[best]), *family))
    return found
