"""Remembering what was found out about files, for as long as they do not change."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import amc
from amc.storage import replacing
from amc.system.cache import cache_folder, digest


def stamp(files: Iterable[Path]) -> str:
    """Changes whenever one of them does: a file's change time cannot be set back, as its modification time can."""
    found = {file: file.stat() for file in files if file.exists()}
    return digest([(str(f), s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for f, s in found.items()])


def remembered(name: str, files: Iterable[Path], work: Callable[[], Any]) -> Any:
    """The result of `work`, which must suit JSON. Without a cache that can be written, it runs each time."""
    path = cache_folder() / "findings" / f"{digest(amc.__version__, name, stamp(files))}.json"
    with suppress(OSError, ValueError):
        return json.loads(path.read_text())
    result = work()
    with suppress(OSError), replacing(path) as partial:
        partial.write_text(json.dumps(result))
    return result
