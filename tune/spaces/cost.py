"""What a network costs: its size, its arithmetic and its latency. Each is found once for each shape."""

import math
import time
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from amc.models import configure, network_class
from amc.models.base import Config, Network
from amc.models.own import is_own
from amc.system.device import one_thread

_LARGEST_BUILT = 50_000_000
"""Parameters. The search leaves a larger network to its trial, which can run out of memory alone."""
_LATENCY_SECONDS, _LATENCY_CALLS = 0.02, (3, 20)


@dataclass(frozen=True)
class Shape:
    """A network, apart from how it is trained."""

    model: str
    settings: tuple[tuple[str, Any], ...]
    length: int
    classes: int

    @classmethod
    def of(cls, model: str, config: dict[str, Any], length: int, classes: int) -> Shape:
        return cls(model, tuple(item for item in config.items() if item[0] not in Config.model_fields), length, classes)

    def build(self) -> Network:
        with torch.random.fork_rng(devices=[]):
            config = configure(self.model, dict(self.settings), self.length)
            return network_class(self.model)(config, self.length, self.classes).eval()


@dataclass(frozen=True, kw_only=True)
class Constraints:
    max_parameters: int | None = None
    max_latency: float | None = None
    """In milliseconds."""

    def allow(self, shape: Shape) -> bool:
        if self.max_parameters is not None and parameters(shape) > self.max_parameters:
            return False
        return self.max_latency is None or (latency_ms(shape) or math.inf) <= self.max_latency


@lru_cache(maxsize=4096)
def parameters(shape: Shape) -> float:
    """Infinite if the network cannot be built. Its trial will meet the same error, and report it."""
    try:
        # A user's module may read values as it is built, and on the meta device there are none.
        with torch.device("cpu" if is_own(shape.model) else "meta"):
            return sum(parameter.numel() for parameter in shape.build().parameters())
    except Exception:
        return math.inf


@lru_cache(maxsize=4096)
def latency_ms(shape: Shape) -> float | None:
    """For one frame, in eager torch on one core. The least of several calls, since trials share the machine."""
    if parameters(shape) > _LARGEST_BUILT:
        return None
    times: list[float] = []
    try:
        network, frame = shape.build(), torch.ones(1, 2, shape.length)
        with torch.inference_mode(), one_thread():
            while len(times) < _LATENCY_CALLS[sum(times[1:]) < _LATENCY_SECONDS]:
                began = time.perf_counter()
                network(frame)
                times.append(time.perf_counter() - began)
    except Exception:
        return None
    return 1e3 * min(times)


def relative_cost(shape: Shape, reference: Shape) -> float:
    """About how many times as long `shape` trains as `reference` does.

    Small networks reach less of a device's arithmetic rate, so time grows more slowly than operations do.
    """
    ratio = operations(shape) / operations(reference)
    return ratio**0.7 if ratio < 1 else ratio


@lru_cache(maxsize=4096)
def operations(shape: Shape) -> float:
    if parameters(shape) > _LARGEST_BUILT:
        return min(2 * parameters(shape), 1e15)
    try:
        network = shape.build()
        # The counter knows neither oneDNN's LSTM nor the fused Transformer layer that runs without gradients.
        with (
            torch.enable_grad(),
            torch.backends.mkldnn.flags(False, None, None, None),
            FlopCounterMode(display=False) as counter,
        ):
            network(torch.zeros(1, 2, shape.length))
    except Exception:
        return 1
    return max(1, counter.get_total_flops())
