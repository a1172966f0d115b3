"""Whether augmentation keeps the labels of a dataset.

Reversing turns an up-chirp into a down-chirp, and turning or rolling a frame merges classes that differ in phase or
in timing alone, as a carrier offset does those that differ in frequency. So a linear classifier of simple statistics
is fitted to the training frames, with each transform and without. A transform merges two classes if they are told
apart without it, and far less well with it.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from amc.data.dataset import Dataset
from amc.data.source import Ids, spans
from amc.data.splits import thin
from amc.models.base import AUGMENTATIONS, IMPAIRMENTS, Config
from amc.models.layers.common import unit_power
from amc.system.cache import digest
from amc.system.console import note
from amc.training.augmentation import flip, impairments, rotate, shift

_TRANSFORMS: dict[str, Callable[[Tensor], Tensor]] = {
    "flip": flip,
    "rotate": lambda iq: rotate(iq, quarters=False),
    "shift": lambda iq: shift(iq, 0.5),
}
_STRENGTHS: dict[str, Any] = {
    "carrier_offset": 0.03,
    "clock_offset": 0.2,
    "phase_noise": 0.03,
    "echo": 0.5,
    "added_noise": 0.5,
}
"""At which impairments are tried: the most that a built-in space gives them."""
_FEWEST, _MOST, _SAMPLES = 12, 240, 2**20
"""Frames of a class, and samples of all classes."""
_SEGMENTS, _FOLDS = 4, 4
_APART, _LOSS = 0.2, 0.12
"""The most error between two classes that are told apart, and what a transform that merges them adds at least."""


def describe_merging(merging: Mapping[str, list[str]], settings: Mapping[str, Any]) -> list[str]:
    """What the user is told of `merging_transforms`."""
    return [
        f"The augmentation {name}, which --set asks for, makes frames of {a} and {b} alike."
        if settings.get(name, AUGMENTATIONS[name]) != AUGMENTATIONS[name]
        else f"The augmentation {name} is left out, since it would make frames of {a} and {b} alike."
        for name, (a, b) in merging.items()
    ]


def merging_transforms(dataset: Dataset, train: Ids) -> dict[str, list[str]]:
    """By hyperparameter, two classes that its transform would merge."""
    name = f"merging {dataset.fingerprint} {digest(thin(train, 1000).tolist(), _STRENGTHS)}"
    return dict(dataset.once(name, lambda: _merging(dataset, train)))


def harmless(settings: Mapping[str, Any], dataset: Dataset, train: Ids) -> dict[str, Any]:
    """`settings`, with each transform turned off that would merge classes, unless they ask for it."""
    merging = merging_transforms(dataset, train)
    settings = {name: AUGMENTATIONS[name] for name in merging} | dict(settings)
    for line in describe_merging(merging, settings):
        note(line)
    return settings


def _merging(dataset: Dataset, train: Ids) -> dict[str, list[str]]:
    count = int(np.clip(_SAMPLES // dataset.length // len(dataset.classes), 4 * _FEWEST, _MOST))
    chosen = {}
    for label, ids in enumerate(np.split(train, np.bincount(dataset.labels[train]).cumsum()[:-1])):
        if len(ids) >= _FEWEST:  # A class is in the order of its SNRs.
            chosen[dataset.classes[label]] = thin(ids[-max(count, len(ids) // 3) :], count)
    if len(chosen) < 2:
        return {}
    groups = [np.unique(dataset.groups[ids], return_inverse=True)[1] for ids in chosen.values()]
    units = [each if each.max() >= _FOLDS - 1 else np.arange(len(each)) for each in groups]
    # A few recordings differ in their phase, timing and channel by accident, which these transforms are there to hide.
    accidental = ("rotate", "shift", *IMPAIRMENTS) if min(each.max() for each in groups) < _FEWEST - 1 else ()

    def features(transform: Callable[[Tensor], Tensor]) -> list[np.ndarray]:
        frames = (unit_power(torch.from_numpy(dataset.frames(ids))) for ids in chosen.values())
        if accidental:  # A flip changes the phase too, and must not be blamed for that.
            frames = (rotate(iq, quarters=False) for iq in frames)
        return [np.concatenate([_statistics(transform(iq[s])) for s in spans(len(iq), 32)]) for iq in frames]

    def impaired(*names: str) -> Callable[[Tensor], Tensor]:
        impair = impairments(Config(**{name: _STRENGTHS[name] for name in names}))
        return lambda iq: unit_power(impair(iq))

    def merged(transform: Callable[[Tensor], Tensor]) -> tuple[int, int] | None:
        return _merged_pair(*([each / scale for each in kind] for kind in (plain, features(transform))), units=units)

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        plain = features(lambda iq: iq)
        scale = np.sqrt(np.mean([each.var(0) for each in plain], 0)) + 1e-3
        pairs = {name: merged(transform) for name, transform in _TRANSFORMS.items() if name not in accidental}
        if not accidental and merged(impaired(*IMPAIRMENTS)):  # If together they merge nothing, none does alone.
            pairs |= {name: merged(impaired(name)) for name in IMPAIRMENTS}
    return {name: [list(chosen)[each] for each in pair] for name, pair in pairs.items() if pair}


def _merged_pair(plain: list[np.ndarray], transformed: list[np.ndarray], *, units: list[Ids]) -> tuple[int, int] | None:
    """Each class is tried against the one whose mean the transform brings nearest to its own.

    `units` numbers each class's frames, alike for those that are not independent.
    """
    before, after = (np.stack([each.mean(0) for each in kind]) for kind in (plain, transformed))

    def distances(means: np.ndarray) -> np.ndarray:
        squares = (means**2).sum(1)
        return squares[:, None] + squares - 2 * means @ means.T + 1e-9

    shrunk = distances(after) / distances(before)
    np.fill_diagonal(shrunk, np.inf)
    for a, b in sorted({(min(pair), max(pair)) for pair in enumerate(shrunk.argmin(1).tolist())}):
        pair = units[a], units[b]
        without = _errors(plain[a], plain[b], pair)
        if np.mean([each.mean() for each in without]) <= _APART:
            added = [new - old for new, old in zip(_errors(transformed[a], transformed[b], pair), without, strict=True)]
            error = np.sqrt(sum(each.var(ddof=1) / len(each) for each in added)) / 2
            if np.mean([each.mean() for each in added]) > max(_LOSS, 4 * error):
                return a, b
    return None


def _errors(a: np.ndarray, b: np.ndarray, units: tuple[Ids, Ids]) -> list[np.ndarray]:
    """Of cross-validated linear discriminant analysis: for either class, the error rate of each unit."""
    wrong = np.zeros(len(a)), np.zeros(len(b))
    for fold in range(_FOLDS):
        held = [each % _FOLDS == fold for each in units]
        fitted = [each[~mask] for each, mask in zip((a, b), held, strict=True)]
        means = [each.mean(0) for each in fitted]
        centred = np.concatenate([each - mean for each, mean in zip(fitted, means, strict=True)])
        covariance = centred.T @ centred / len(centred)
        shrinkage = (0.05 + len(covariance) / len(centred)) * (covariance.diagonal() + 1e-3)
        direction = np.linalg.solve(covariance + np.diag(shrinkage), means[0] - means[1])
        middle = (means[0] + means[1]) / 2
        wrong[0][held[0]] = (a[held[0]] - middle) @ direction <= 0
        wrong[1][held[1]] = (b[held[1]] - middle) @ direction > 0
    return [np.bincount(unit, each) / np.bincount(unit) for unit, each in zip(units, wrong, strict=True)]


def _statistics(iq: Tensor) -> np.ndarray:
    """Some that each transform changes, and enough that none does to tell most modulations apart."""
    x, length = torch.complex(iq[:, 0], iq[:, 1]), iq.shape[2]
    power = x.real**2 + x.imag**2
    square, bounded = x * x, x / (1 + power).sqrt()

    def lagged(signal: Tensor, lag: int) -> Tensor:
        return signal * signal.roll(lag, 1).conj()

    lags = sorted({1, 3, max(1, length // 32), length // 8})
    products = [lagged(bounded, lag) for lag in lags]
    # These change their sign when a frame is reversed: the rates of a chirp, and the skew of a sawtooth.
    sweeps = [lagged(product, lag) for product in products for lag in lags[1:]]
    slopes = [(power.sqrt() - power.sqrt().roll(lag, 1)) ** 3 for lag in lags]
    slopes += [(product.imag - product.imag.roll(lags[-2], 1)) ** 3 for product in products]
    fourth = (bounded * bounded) ** 2
    local = torch.stack([x, square, fourth, torch.complex(power, power.sqrt()), *products[:3]], 1)
    segments = local[:, :, : length - length % _SEGMENTS].unflatten(2, (_SEGMENTS, -1)).mean(3).flatten(1)
    means = torch.stack([each.mean(1) for each in (*products, *sweeps, x, square, fourth)], 1)
    lines = torch.fft.fft(torch.stack([x, square, fourth], 1)).abs().amax(2) / length
    envelope = torch.stack([each.mean(1) for each in (*slopes, power.sqrt(), power**2)], 1)
    parts = [segments.real, segments.imag, means.real, means.imag, means.abs(), lines, envelope]
    return torch.cat(parts, 1).double().numpy()
