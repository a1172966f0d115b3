"""What an error in a training means."""

import re

import torch

from amc.errors import StorageError, UserError
from amc.system.console import one_line
from amc.training.peers import PeerLostError
from amc.training.report import Outcome

_NO_MEMORY = re.compile(r"can't allocate memory|CUDA.{0,10}: out of memory|CU[A-Z_]+_ALLOC(ATION)?_FAILED")
"""Only torch's own allocator raises OutOfMemoryError. CUDA and its libraries say it in words."""


def classify(error: Exception) -> tuple[Outcome, str]:
    """The training's outcome, and its cause in one line."""
    if isinstance(error, PeerLostError):
        return "lost", "One of its workers died, or stopped answering."
    if isinstance(error, UserError):
        return "halted" if isinstance(error, StorageError) else "failed", str(error)
    if is_out_of_memory(error):
        return "failed", "Out of memory. A smaller batch_size or a smaller network would fit."
    return "failed", one_line(error)


def is_out_of_memory(error: BaseException | None) -> bool:
    if error is None:
        return False
    direct = isinstance(error, MemoryError | torch.OutOfMemoryError) or bool(_NO_MEMORY.search(str(error)))
    # An error within a capture is followed by another when the capture is ended.
    return direct or is_out_of_memory(error.__context__)
