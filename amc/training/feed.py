"""Frames on their way to a device."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from amc.data.dataset import Dataset, Ids
from amc.data.source import part_spans, spans
from amc.data.splits import Split
from amc.training.device import upload

_RESIDENT_SHARE = 0.5
"""The most of a GPU's free memory that a dataset may take. A larger one is streamed."""
_BLOCK_SAMPLES = 2**19


class Batch(NamedTuple):
    iq: Tensor
    label: Tensor
    snr: Tensor
    weight: Tensor
    """Each frame's share of the loss; zero for the frames that only fill up the last batch."""


class Feed:
    """A dataset as one device sees it. Every training on the device shares one feed."""

    def __init__(self, dataset: Dataset, device: torch.device) -> None:
        self.dataset, self.device = dataset, device
        self.split = cache(self._split)
        self._resident: Tensor | None = None
        shape = (len(dataset), 2, dataset.length)
        if device.type == "cuda" and 4 * np.prod(shape) < _RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0]:
            self._resident = torch.empty(shape, device=device)
            for span in part_spans(len(dataset), dataset.length):
                self._resident[span] = torch.from_numpy(dataset.frames(np.arange(span.start, span.stop)))
            torch.cuda.synchronize(device)

    def frames(self, ids: Ids) -> Tensor:
        if self._resident is None:
            return upload(self.dataset.frames(ids), self.device)
        return self._resident.index_select(0, upload(ids, self.device))

    def blocks(self, ids: Ids, weights: np.ndarray) -> Iterator[list[Batch]]:
        """The batches for `ids` and `weights` (steps, batch), gathered many steps at a time."""
        steps, size = ids.shape
        for span in spans(steps, max(1, _BLOCK_SAMPLES // (size * self.dataset.length))):
            chosen = ids[span]
            iq = self.frames(chosen.ravel()).unflatten(0, chosen.shape)
            rest = (
                self.dataset.labels[chosen],
                self.dataset.snrs[chosen],
                np.ascontiguousarray(weights[span]),
            )
            yield [Batch(*row) for row in zip(iq, *(upload(a, self.device) for a in rest), strict=True)]

    def _split(self, split: Split) -> dict[str, Ids]:
        return split.ids(self.dataset)


def epoch_order(pool: Ids, frames: int, batch_size: int, seed: int, epoch: int) -> tuple[Ids, np.ndarray]:
    """The ids and loss weights of an epoch's batches, both (steps, batch_size). Epochs count from 0.

    Epochs are consecutive stretches of `frames` in an endless series of shuffles of `pool`. An epoch as long
    as the pool therefore sees each frame once, and any other length sees all frames equally often.
    """
    first, offset = divmod(epoch * frames, len(pool))
    passes = range(first, first + -(-(offset + frames) // len(pool)))
    series = np.concatenate([np.random.default_rng([seed, n]).permutation(pool) for n in passes])
    shape = (-(-frames // batch_size), batch_size)
    weights = (np.arange(shape[0] * batch_size) < frames).astype(np.float32) / batch_size
    return np.resize(series[offset : offset + frames], shape), weights.reshape(shape)
