"""What an error in a training means."""

import torch

from amc.errors import StorageError, UserError
from amc.training.job import Outcome
from amc.training.peers import PeerLostError


def classify(error: Exception) -> tuple[Outcome, str]:
    """The training's outcome, and its cause in one line."""
    if isinstance(error, PeerLostError):
        return "lost", "One of its workers died."
    if isinstance(error, UserError):
        return "halted" if isinstance(error, StorageError) else "failed", str(error)
    if is_out_of_memory(error):
        return "failed", "Out of memory. A smaller batch_size or a smaller network would fit."
    return "failed", " ".join(f"{type(error).__name__}: {error}".split())[:500]


def is_out_of_memory(error: BaseException | None) -> bool:
    if error is None:
        return False
    direct = isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error)
    # An error within a capture is followed by another when the capture is ended.
    return direct or is_out_of_memory(error.__context__)
