"""The optimiser of a classifier: AdamW, or Muon for the hidden matrices and AdamW for the rest."""

import torch
from torch import Tensor, nn

from amc.models.classifier import Classifier
from amc.system.device import is_gpu
from amc.training.optimizers.adamw import AdamW
from amc.training.optimizers.muon import Muon

_THINNEST = 8
"""A matrix with fewer rows or columns, such as a layer on I and Q, has little to make orthogonal."""
_MUON = "muon"


def hidden_matrices(classifier: Classifier) -> list[Tensor]:
    """The weights of its layers, but for embeddings and those that give the classes."""
    found: dict[int, Tensor] = {}
    for module in classifier.modules():
        if isinstance(module, nn.Embedding) or getattr(module, "out_features", None) == len(classifier.classes):
            continue
        for name, weight in module.named_parameters(recurse=False):
            if "weight" in name and weight.ndim > 1 and min(weight.flatten(1).shape) >= _THINNEST:
                found[id(weight)] = weight
    return list(found.values())


class Optimizer:
    """It reads the rate from `lr` on the device, and never waits for that."""

    def __init__(self, classifier: Classifier, lr: Tensor, *, bfloat16: bool) -> None:
        config, gpu = classifier.config, is_gpu(lr.device)
        self._parameters = list(classifier.parameters())
        hidden = hidden_matrices(classifier) if config.optimizer == "muon" else []
        # On a CPU, products this small are quicker in float32.
        self._muon = Muon(hidden, lr, config.weight_decay, torch.bfloat16 if bfloat16 and gpu else torch.float32)
        rest = [p for p in self._parameters if not any(p is weight for weight in hidden)]
        self._adamw = AdamW(rest, lr, config.weight_decay)

    def zero_grad(self) -> None:
        for parameter in self._parameters:
            parameter.grad = None

    def step(self) -> None:
        self._adamw.step()
        self._muon.step()

    def state(self) -> dict[str, Tensor]:
        adamw = {f"{n}.{name}": value for n, state in enumerate(self._adamw.moments) for name, value in state.items()}
        return adamw | {f"{_MUON}.{n}": momentum for n, momentum in enumerate(self._muon.momenta)}

    def restore(self, state: dict[str, Tensor]) -> None:
        own = self.state()
        for key, value in state.items():
            own[key].copy_(value)
