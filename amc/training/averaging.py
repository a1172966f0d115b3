"""A running average of a training's weights."""

import copy

import torch
from torch import Tensor

from amc.models.classifier import Classifier
from amc.system.torch_private import foreach_lerp_


class Average:
    """Its span grows with the training, so that one setting suits ten steps and a million.

    BatchNorm's running statistics are averaged along with the weights.
    """

    def __init__(self, live: Classifier, device: torch.device) -> None:
        self._share = live.config.averaging
        # Moving the copy packs a recurrent layer's weights again, as cuDNN wants them.
        self.classifier = copy.deepcopy(live).to(device) if self._share else live
        self._pairs = _floats(self.classifier), _floats(live)

    def update(self, step: int) -> None:
        """After `step`, counted from 0."""
        if self._share:
            foreach_lerp_(*self._pairs, 1 / (1 + self._share * step))

    def state(self) -> dict[str, Tensor]:
        return self.classifier.state_dict() if self._share else {}

    def restore(self, state: dict[str, Tensor]) -> None:
        if self._share:
            self.classifier.load_state_dict(state)


def _floats(classifier: Classifier) -> list[Tensor]:
    """Shared weights count once."""
    tensors = {id(tensor): tensor for tensor in classifier.state_dict(keep_vars=True).values()}
    return [tensor.detach() for tensor in tensors.values() if tensor.is_floating_point() or tensor.is_complex()]
