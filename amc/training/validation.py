"""A training's validation frames, and its logits for them."""

from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amc.data.batches import Feed
from amc.data.source import Ids, spans
from amc.dsp.draws import Draws
from amc.dsp.signals import as_complex, as_iq
from amc.evaluation.scoring import scoring_batch
from amc.models.base import FIELD_CONDITIONS, Config
from amc.models.classifier import Classifier
from amc.system.device import is_gpu, upload
from amc.training.augmentation import impairments

_DRAWN = 256


class Validation:
    def __init__(self, classifier: Classifier, feed: Feed, ids: Ids, *, bfloat16: bool) -> None:
        """`bfloat16` counts only on a GPU, and only for a network that ends in a linear layer."""
        self.ids, self._classifier, self._feed = ids, classifier, feed
        size, gpu = scoring_batch(classifier, feed.device), is_gpu(feed.device)
        if gpu and len(ids):  # A graph takes batches of one size, so the last is filled up with repeats.
            count = -(-len(ids) // size)
            size = -(-len(ids) // count)
            ids = np.resize(ids, count * size)
        self._pieces = [np.ascontiguousarray(ids[span]) for span in spans(len(ids), size)]
        linear = [module for module in classifier.modules() if isinstance(module, nn.Linear)]
        self._heads = [layer for layer in linear if layer.out_features == len(classifier.classes) and bfloat16 and gpu]

    def batches(self) -> Iterator[Tensor]:
        """Frames beyond the length of `ids` are repeats."""
        if not self._classifier.config.impair_validation:
            return self._feed.stream(self._pieces)
        return (upload(frames, self._feed.device) for frames in self._impaired())

    def _impaired(self) -> Iterator[np.ndarray]:
        """Each frame gets the same draws, whatever the size of the batches."""
        ids, impair = np.concatenate([self.ids[:0], *self._pieces]), impairments(Config(**FIELD_CONDITIONS))
        made, chunks = np.empty((0, 2, self._classifier.length), np.float32), iter(range(0, len(ids), _DRAWN))
        for piece in self._pieces:
            while len(made) < len(piece):
                first = next(chunks)
                x = as_complex(
                    torch.from_numpy(self._feed.dataset.frames(np.resize(ids[first : first + _DRAWN], _DRAWN)))
                )
                made = np.concatenate([made, as_iq(impair.apply(x, Draws(_DRAWN, np.random.default_rng(first))))])
            yield made[: len(piece)]
            made = made[len(piece) :]

    def logits(self, iq: Tensor) -> Tensor:
        classifier, mixed = self._classifier, bool(self._heads)
        with ExitStack() as stack:
            stack.callback(classifier.train, classifier.training)
            for head in self._heads:
                stack.enter_context(head.register_forward_hook(_in_float32))
            with torch.no_grad(), torch.autocast(iq.device.type, torch.bfloat16, mixed, cache_enabled=False):
                return classifier.eval()(iq)


def _in_float32(layer: nn.Linear, inputs: tuple[Tensor], _: Tensor) -> Tensor:
    """Logits in bfloat16 often tie, and a tie goes to the first class."""
    with torch.autocast(inputs[0].device.type, enabled=False):
        return F.linear(inputs[0].float(), layer.weight, layer.bias)
