"""Room on disk for datasets."""

import hashlib
import os
import shutil
import tempfile
from pathlib import Path

from filelock import FileLock

from amc.errors import UserError


def cache_folder() -> Path:
    """Where datasets that were prepared or fetched on the user's behalf are kept."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "amc-search"
    return Path(os.environ.get("AMC_CACHE") or default).expanduser().resolve()


def exclusive(path: Path) -> FileLock:
    """A lock for the processes of this machine that would write `path`."""
    locks = cache_folder() / "locks"
    if unfit(locks):
        locks = Path(tempfile.gettempdir()) / f"amc-search-locks-{os.getuid()}"
    return FileLock(locks / digest(str(path)))


def unfit(folder: Path, size: int = 0) -> str | None:
    """Why `size` bytes cannot be written in `folder`, which need not exist yet. None if they can."""
    existing = next(each for each in (folder, *folder.absolute().parents) if os.access(each, os.F_OK))
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        return f"{folder} cannot be written"
    return f"the disk of {folder} is full" if shutil.disk_usage(existing).free < size else None


def digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


def require_space(folder: Path, size: int) -> None:
    free = shutil.disk_usage(folder).free
    if size > free:
        raise UserError(
            f"It needs {size / 1e6:,.0f} MB, and the disk of {folder} has {free / 1e6:,.0f} MB free. "
            "Make room, or choose another disk with --out or AMC_CACHE."
        )
