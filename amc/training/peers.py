"""The workers of one data-parallel training, as the loop sees them."""

from dataclasses import dataclass
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import Tensor

from amc.system.torch_private import foreach_copy_

PEER_TIMEOUT = timedelta(minutes=10)
"""How long a worker waits for the others."""


class PeerLostError(Exception):
    """Another worker of this training has gone."""


@dataclass(frozen=True)
class Peers:
    """By default, a training on its own."""

    rank: int = 0
    size: int = 1

    @property
    def share(self) -> slice:
        """This worker's part of a batch, or of the validation frames."""
        return slice(self.rank, None, self.size)

    def sum(self, tensor: Tensor) -> Tensor:
        """Over the workers, in place. On a GPU it is queued like a kernel, and can be captured as one."""
        if self.size > 1:
            try:
                dist.all_reduce(tensor)
            except RuntimeError as error:
                raise PeerLostError from error
        return tensor

    def sum_all(self, tensors: list[Tensor]) -> None:
        """Many tensors in one exchange."""
        flat = self.sum(torch.cat([tensor.flatten() for tensor in tensors]))
        parts = flat.split([tensor.numel() for tensor in tensors])
        foreach_copy_(tensors, [part.view_as(tensor) for part, tensor in zip(parts, tensors, strict=True)])

    def any(self, *flags: bool) -> list[bool]:
        """Whether any worker raises each flag. It goes from host to host, and does not wait for a GPU."""
        return list(flags) if self.size == 1 else (self.sum(torch.tensor(flags, dtype=torch.int32)) > 0).tolist()

    def most(self, value: float) -> float:
        """The highest among the workers, likewise."""
        if self.size == 1:
            return value
        values = torch.zeros(self.size, dtype=torch.float64)
        values[self.rank] = value
        return self.sum(values).max().item()


ALONE = Peers()
