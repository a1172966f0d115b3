"""Hints to the allocator and the kernel."""

import ctypes
import mmap
import platform
from functools import cache

_libc = ctypes.CDLL(None)


@cache
def keep_freed_memory() -> None:
    """Stop glibc from returning large arrays to the kernel, only to fault them in again a moment later."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        _libc.mallopt(trim_threshold, 2**30)
        _libc.mallopt(mmap_threshold, 2**30)


def advise(address: int, size: int, advice: int) -> None:
    """`madvise`, for a range that need not start on a page."""
    offset = address % mmap.PAGESIZE
    _libc.madvise(ctypes.c_void_p(address - offset), ctypes.c_size_t(size + offset), advice)
