"""Room on disk for datasets."""

import hashlib
import os
import shutil
from pathlib import Path

from filelock import FileLock

from amc.errors import UserError


def cache_folder() -> Path:
    """Where datasets that were prepared or fetched on the user's behalf are kept."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "amc-search"
    return Path(os.environ.get("AMC_CACHE") or default).expanduser().resolve()


def exclusive(path: Path) -> FileLock:
    """A lock for the processes of this machine that would write `path`."""
    return FileLock(cache_folder() / "locks" / digest(str(path)))


def digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


def require_space(folder: Path, size: int) -> None:
    free = shutil.disk_usage(folder).free
    if size > free:
        raise UserError(
            f"It needs {size / 1e6:,.0f} MB, and the disk of {folder} has {free / 1e6:,.0f} MB free. "
            "Make room, or choose another disk with --out or AMC_CACHE."
        )
