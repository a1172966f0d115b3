"""One optimiser step: normalise, augment, forward, backward, update."""

import gc
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor

from amc.evaluation.classifier import Classifier
from amc.models.fusion import fusing
from amc.training.device import Lane, gains_from_bfloat16
from amc.training.feed import Batch
from amc.training.peers import Peers
from amc.training.transforms import augment

EAGER_STEPS = 3
"""Real steps before the capture, in which the optimiser and the libraries allocate what they keep."""


class Step:
    """Call it in its lane. It never waits for the device; on a GPU it replays one CUDA graph."""

    def __init__(self, classifier: Classifier, lane: Lane, peers: Peers, *, tuned: bool = True) -> None:
        """Without `tuned`, the step is eager and in float32: the reference for the tuned one."""
        self.classifier, self._peers = classifier, peers
        device = lane.device
        self.lr = torch.zeros((), device=device)
        self.loss_sum = torch.zeros((), device=device)
        """Weighted losses since it was last zeroed."""
        self.parameters = list(classifier.parameters())
        groups: list[dict[str, Any]] = [
            {"params": [p for p in self.parameters if p.ndim > 1]},
            {"params": [p for p in self.parameters if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(
            groups,
            lr=self.lr,
            weight_decay=classifier.config.weight_decay,
            fused=True,
            capturable=device.type == "cuda",
        )
        self.bfloat16 = tuned and gains_from_bfloat16(device) and classifier.network.takes_bfloat16
        self._capture = tuned and device.type == "cuda" and classifier.network.capturable
        self._calls = 0
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, batch: Batch, lr: float) -> None:
        self.lr.fill_(lr)
        self._calls += 1
        if not self._capture or self._calls <= EAGER_STEPS:
            self.compute(batch)
            return
        if self._graph is None:
            self._inputs = Batch(*(tensor.clone() for tensor in batch))
            self._graph = self._record()
        for target, source in zip(self._inputs, batch, strict=True):
            target.copy_(source)
        self._graph.replay()

    def compute(self, batch: Batch) -> None:
        """The work of a step. It keeps all its state in tensors, so that replaying its kernels repeats it."""
        self.optimizer.zero_grad()
        iq = self.classifier.preprocess(batch.iq)
        if self.classifier.config.augment:
            iq = augment(iq, self.classifier.config)
        with (
            torch.autocast(iq.device.type, torch.bfloat16, enabled=self.bfloat16, cache_enabled=False),
            fusing(self._capture),
        ):
            losses = self.classifier.network.loss(iq, batch.label, batch.snr)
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
            torch._foreach_div_(statistics, self._peers.size)
        self._peers.sum_all([loss, *statistics, *(p.grad for p in self.parameters if p.grad is not None)])

    def close(self) -> None:
        """Free the graph and its memory now, before the lane captures another."""
        self._graph = None

    def state(self) -> dict[str, Tensor]:
        moments = self.optimizer.state_dict()["state"]
        flat = {f"{number}.{name}": value for number, state in moments.items() for name, value in state.items()}
        return {"loss_sum": self.loss_sum, **flat}

    def restore(self, state: dict[str, Tensor]) -> None:
        moments: dict[int, dict[str, Tensor]] = {}
        for key, value in state.items():
            if key == "loss_sum":
                self.loss_sum.copy_(value)
            else:
                number, name = key.split(".")
                moments.setdefault(int(number), {})[name] = value
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
        for group in self.optimizer.param_groups:  # Loading gave each a copy of the rate.
            group["lr"] = self.lr

    def _record(self) -> "torch.cuda.CUDAGraph":
        # `torch.cuda.graph` would first wait for the whole device, and so for every other lane.
        # Given no pool, the graph gets a private one.
        graph = torch.cuda.CUDAGraph()
        self.optimizer.zero_grad()
        with ExitStack() as stack:
            gc.disable()  # Collecting an old graph would make a call that a capture forbids.
            stack.callback(gc.enable)
            graph.capture_begin(capture_error_mode="thread_local")
            stack.callback(graph.capture_end)
            self.compute(self._inputs)
        return graph
