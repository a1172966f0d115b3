"""From a file or folder to a `Source`. A file is recognised by its content, whatever its name.

A source holds either captures, which are cut into frames, or containers, which together are a tree of named arrays.
"""

from pathlib import Path

from amc.data.formats.account import Account, some
from amc.data.formats.arrays import read_arrays
from amc.data.formats.captures.cutting import cut
from amc.data.formats.captures.finder import capture_files, holds_captures, open_captures
from amc.data.formats.containers import CONTAINERS, is_container, open_tree, refuse_broken
from amc.data.formats.files import File, contents, is_member, list_files, source_files
from amc.data.formats.signatures import breakage
from amc.data.options import DEFAULT_READING, Reading
from amc.data.source import Source
from amc.errors import UserError

__all__ = ["read_source", "source_files"]

_NESTING = 2


def read_source(path: Path, scratch: Path, reading: Reading = DEFAULT_READING) -> Source:
    """Open the file or folder at `path`. Its parts may load from files that the reader leaves in `scratch`."""
    listed = list_files(path, scratch)
    files = _unpacked(listed, scratch, reading)
    account, alone = Account(), len(files) == 1 and (not path.is_dir() or bool(reading.member))
    if alone and (why := breakage(files[0].path)):
        raise UserError(f"It {why}")
    if holds_captures(files, reading.sample_format):
        chosen = capture_files(files, reading.sample_format, account, for_training=True)
        return cut(open_captures(chosen, scratch, reading), reading, account)
    containers = {file: None for file in files if is_container(file, alone)}
    for file in files:
        if file not in containers:
            refuse_broken(file)
            account.left_out.append(file.name)
    if containers:
        return read_arrays(open_tree(list(containers), scratch), reading, account)
    if files == listed and not path.is_dir():
        raise UserError(
            "It is not a pickle, HDF5, NumPy, MATLAB, torch, Parquet, CSV, WAV or SigMF file, nor a tar or zip "
            "archive. For raw captures, give the folder that holds a folder for each class."
        )
    advice = " For raw captures, give --sample-format." * any(file.kind is None for file in files)
    raise UserError(f"It holds no dataset, only: {some(file.name for file in files) or 'nothing'}.{advice}")


def _unpacked(files: list[File], scratch: Path, reading: Reading) -> list[File]:
    """The files that --member chooses, with archives opened unless the data lies beside them."""
    member = reading.member
    for depth in range(_NESTING + 1):
        if member and (chosen := [file for file in files if is_member(file, member)]):
            files, member = chosen, None
        archives = [file for file in files if file.kind == "archive"]
        loose = [file.name for file in files if file.kind in CONTAINERS.keys() - {"npy", "text"}]
        if not archives or (not member and holds_captures(files, reading.sample_format)) or depth == _NESTING:
            break
        if loose and not member:
            if depth:
                break
            names = some([*loose, *(file.name for file in archives)], 8)
            raise UserError(f"It holds several datasets: {names}. Choose one with --member.")
        inside = (each for file in archives for each in contents(file, scratch, named=len(archives) > 1))
        files = [*(file for file in files if file.kind != "archive"), *inside]
    if member:
        raise UserError(f"It holds nothing named {member}. It holds: {some((file.name for file in files), 8)}.")
    return files
