"""Frames on their way to a device."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from amc.data.dataset import Dataset
from amc.data.source import Ids, part_spans, spans
from amc.data.splits import Split
from amc.system.device import is_gpu, upload

_RESIDENT_SHARE = 0.5
"""The most of a GPU's free memory that a dataset may take. A larger one is streamed."""
_BLOCK_SAMPLES = 2**19

_reader = ThreadPoolExecutor(2, "reader")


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
        if is_gpu(device) and 4 * np.prod(shape) < _RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0]:
            self._resident = torch.empty(shape, device=device)
            for span in part_spans(len(dataset), dataset.length):
                self._resident[span] = torch.from_numpy(dataset.frames(np.arange(span.start, span.stop)))
            torch.cuda.synchronize(device)

    def stream(self, pieces: list[Ids]) -> Iterator[Tensor]:
        """The frames of each piece. Off the device, the next piece is read while this one is in use."""
        if self._resident is not None:
            yield from (self._resident.index_select(0, upload(ids, self.device)) for ids in pieces)
            return
        reads = (_reader.submit(self.dataset.frames, ids) for ids in pieces)
        for current, _ahead in pairwise(chain(reads, [None])):
            assert current
            yield upload(current.result(), self.device)

    def blocks(self, ids: Ids, weights: np.ndarray) -> Iterator[list[Batch]]:
        """The batches for `ids` and `weights` (steps, batch), gathered many steps at a time."""
        steps, size = ids.shape
        pieces = spans(steps, max(1, _BLOCK_SAMPLES // (size * self.dataset.length)))
        for span, iq in zip(pieces, self.stream([ids[span].ravel() for span in pieces]), strict=True):
            chosen = ids[span]
            iq = iq.unflatten(0, chosen.shape)
            rest = (self.dataset.labels[chosen], self.dataset.snrs[chosen], np.ascontiguousarray(weights[span]))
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
