"""One optimiser step: normalise, augment, forward, backward, and update at the scheduled rate."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from amc.data.batches import Batch
from amc.models.base import Config
from amc.models.classifier import Classifier
from amc.models.layers.fusion import Fusion, fusing
from amc.system.device import gains_from_bfloat16
from amc.system.torch_private import foreach_div_
from amc.training.augmentation import augment
from amc.training.optimizers import Optimizer
from amc.training.peers import Peers
from amc.training.report import Evaluation
from amc.training.spec import TrainingSpec

_WARM_UP = 0.05


def learning_rate(
    config: Config, step: float, steps_per_epoch: int, epochs: int, history: Sequence[Evaluation] = ()
) -> float:
    """The rate for `step`, counted from 0."""
    match config.schedule:
        case "plateau":  # IQFormer's: halved after every three epochs without gain
            best, stalled, halvings = -math.inf, 0, 0
            for each in history:
                best, stalled = max(best, each.val_accuracy), 0 if each.val_accuracy > best else stalled + 1
                halvings += stalled > 0 and stalled % 3 == 0
            return config.lr / 2**halvings
        case "constant":
            return config.lr
        case "step":  # AvgNet's, which CTGNet builds on
            return config.lr * 0.8 ** (step // steps_per_epoch // 10)
        case "cosine":
            steps = steps_per_epoch * epochs
            return config.lr * min(1, (step + 1) / (_WARM_UP * steps)) * (1 + math.cos(math.pi * step / steps)) / 2


class Step:
    """It never waits for the device."""

    def __init__(self, classifier: Classifier, device: torch.device, peers: Peers, spec: TrainingSpec) -> None:
        self.classifier, self._peers, self._extra_loss = classifier, peers, spec.extra_loss
        self.lr = torch.zeros((), device=device)
        self.loss_sum = torch.zeros((), device=device)
        """Weighted losses since it was last zeroed."""
        self.parameters = list(classifier.parameters())
        wanted = gains_from_bfloat16(device) if spec.bfloat16 is None else spec.bfloat16
        self.bfloat16 = wanted and classifier.network.takes_bfloat16
        self.optimizer = Optimizer(classifier, self.lr, bfloat16=self.bfloat16)
        self.fusion: Fusion | None = None

    def compute(self, batch: Batch) -> None:
        """The work of a step. It keeps all its state in tensors, so that replaying its kernels repeats it."""
        self.optimizer.zero_grad()
        iq = self.classifier.preprocess(batch.iq)
        if self.classifier.config.augment:
            iq = augment(iq, self.classifier.config)
        with (
            torch.autocast(iq.device.type, torch.bfloat16, enabled=self.bfloat16, cache_enabled=False),
            fusing(self.fusion),
        ):
            losses = self.classifier.network.loss(iq, batch.label, batch.snr)
            if self._extra_loss:
                losses = losses + self._extra_loss(self.classifier, batch._replace(iq=iq))
        loss = (losses * batch.weight).sum()
        loss.backward()
        loss = loss.detach()
        if self._peers.size > 1:
            self._combine(loss)
        self.optimizer.step()
        self.loss_sum += loss

    def _combine(self, loss: Tensor) -> None:
        """Sum the loss and gradients over the workers, and average BatchNorm's running statistics."""
        statistics = [buffer for name, buffer in self.classifier.named_buffers() if ".running_" in name]
        if statistics:
            foreach_div_(statistics, self._peers.size)
        self._peers.sum_all([loss, *statistics, *(p.grad for p in self.parameters if p.grad is not None)])

    def state(self) -> dict[str, Tensor]:
        return {"loss_sum": self.loss_sum, **self.optimizer.state()}

    def restore(self, state: dict[str, Tensor]) -> None:
        self.loss_sum.copy_(state["loss_sum"])
        self.optimizer.restore({key: value for key, value in state.items() if key != "loss_sum"})
