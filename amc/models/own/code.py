"""The name of a user's model, and where its code is kept.

The name is `file.py:Class@digest`, with the digest of all its files. Those travel with each training, and are copied
to this machine's cache and beside each stored model. That copy is read only when the user names it, so a stored model
can make this machine run no code but what its user has given.
"""

import hashlib
import json
import re
from pathlib import Path

from amc.errors import UserError
from amc.models.own.importing import Files
from amc.storage import Folder
from amc.system.cache import cache_folder, unfit

NAME = re.compile(r"(?P<file>[^/]+\.py):(?P<name>\w+)@(?P<digest>[0-9a-f]{16})")
LISTING = "files.json"

_known: dict[str, Files] = {}


class UnknownCodeError(UserError):
    """This machine has not been given the model's code."""


def is_own(model: str) -> bool:
    return bool(NAME.fullmatch(model))


def remember(files: Files) -> str:
    """Returns their digest. That of a single file is the digest of its text."""
    text = json.dumps(files) if len(files) > 1 else next(iter(files.values()))
    digest = hashlib.sha256(text.encode()).hexdigest()[:16]
    _known[digest] = files
    return digest


def source_of(model: str) -> Files | None:
    """None for a built-in model."""
    if not (match := NAME.fullmatch(model)):
        return None
    if (digest := match["digest"]) not in _known:
        if (_cache() / digest).has(LISTING):
            remember(read(_cache() / digest))
        elif _cache().has(f"{digest}.py"):  # As the first release kept it.
            remember({match["file"]: _cache().read(f"{digest}.py").decode()})
    if digest not in _known:
        raise UnknownCodeError(
            f"This model is {match['name']} of {match['file']}, which has not been run on this machine. "
            "If you trust that file, give it with --code."
        )
    return _known[digest]


def keep(files: Files) -> None:
    """For later commands on this machine. Without a cache they ask for it with --code."""
    if not unfit(Path(_cache().location)):
        write(files, _cache() / remember(files))


def write(files: Files, folder: Folder) -> None:
    for path, text in files.items():
        folder.write(path, text.encode())
    folder.write_json(LISTING, {"files": list(files)})


def read(folder: Folder) -> Files:
    paths = folder.read_json(LISTING).get("files")
    if not paths or any(".." in Path(path).parts for path in paths):
        raise UserError(f"{folder / LISTING} is damaged.")
    return {path: folder.read(path).decode() for path in paths}


def _cache() -> Folder:
    return Folder.at(cache_folder() / "models")
