"""Finding the recordings among the files of a source."""

from pathlib import Path, PurePosixPath

from amc.data.formats.account import Account
from amc.data.formats.captures.raw import EXTENSIONS, open_raw
from amc.data.formats.captures.recording import Recording
from amc.data.formats.captures.sigmf import COLLECTION, DATA, META, open_sigmf, sigmf_files
from amc.data.formats.captures.wav import open_wav
from amc.data.formats.files import File, contents, list_files
from amc.data.formats.signatures import breakage
from amc.data.options import Reading
from amc.errors import UserError
from amc.system.console import note

_NOT_SAMPLES = (
    *(".txt", ".md", ".json", ".xml", ".csv", ".yaml", ".log", ".ini", ".grc", ".py", ".pyc", ".db", COLLECTION),
    *(".png", ".jpg", ".pdf", ".mp3", ".pkl", ".pickle", ".pt", ".parquet"),
)
_ARRAYS = ("hdf5", "matlab", "parquet", "npy", "npz", "torch", "pickle")


def find_recordings(path: Path, reading: Reading, scratch: Path) -> list[Recording]:
    """Those in a file, an archive or a folder, in the order of their names. Archives are unpacked into `scratch`."""
    if not path.exists() and not (path := Path(f"{path}{META}")).exists():
        raise UserError(f"{str(path).removesuffix(META)} does not exist.")
    files = list_files(path, scratch)
    if not path.is_dir() and [file.kind for file in files] == ["archive"]:
        files = contents(files[0], scratch, named=False)
    account = Account()
    found = open_captures(capture_files(files, reading.sample_format, account), scratch, reading)
    if not found:
        raise UserError(f"{path} holds no capture: SigMF, WAV, or raw samples such as .cf32, .cs16 or .cu8.")
    for line in account.remarked():
        note(line)
    return found


def holds_captures(files: list[File], sample_format: str | None) -> bool:
    """Rather than arrays. A few sounds beside a dataset are examples of it."""
    if any(_is_sigmf(file) or file.suffix in (*EXTENSIONS, DATA) for file in files):
        return True
    loose = sum(file.kind == "sound" or bool(sample_format and _may_be_raw(file)) for file in files)
    return loose > sum(file.kind in _ARRAYS and not _may_be_raw(file) for file in files)


def capture_files(
    files: list[File], sample_format: str | None, account: Account, *, for_training: bool = False
) -> list[File]:
    """Those to open. In a dataset, other captures beside SigMF recordings are taken to be their by-products."""
    described = {sigmf_files(file.path)[1] for file in files if file.suffix == META}
    sigmf = [file for file in files if _is_sigmf(file)]
    if for_training and len({file.suffix == META for file in sigmf}) > 1:
        raise UserError("It holds SigMF recordings both packed and unpacked. Keep one form in the folder.")
    taken = {folder for file in sigmf for folder in PurePosixPath(file.name).parents} if for_training else set()
    chosen = []
    for file in files:
        if file.path in described or file.suffix == COLLECTION:
            continue
        if file.suffix == DATA and not sample_format:
            raise UserError(f"{file.name.removesuffix(DATA)}{META}, which describes {file.path.name}, does not exist.")
        named = file.suffix in (*EXTENSIONS, ".wav")
        capture = file.kind == "sound" or (_may_be_raw(file) and (named or bool(sample_format) or not taken))
        if named and file.kind != "sound" and (file.kind or file.suffix == ".wav"):
            why = breakage(file.path) or f"is not what its extension says, but {file.kind or 'of no known format'}."
            raise UserError(f"{file.name} {why}")
        if _is_sigmf(file) or (capture and PurePosixPath(file.name).parent not in taken):
            chosen.append(file)
        else:
            account.left_out.append(file.name)
    return chosen


def open_captures(files: list[File], scratch: Path, reading: Reading) -> list[Recording]:
    found = []
    for file in files:
        if file.kind == "sigmf":
            inside = contents(file, scratch, named=True)
            found += [open_sigmf(each.path, each.name) for each in inside if each.suffix == META]
        elif file.suffix == META:
            found.append(open_sigmf(file.path, file.name))
        elif file.kind == "sound":
            found.append(open_wav(file.path, file.name, reading.layout))
        else:
            found.append(open_raw(file.path, file.name, reading.sample_format))
    return found


def _is_sigmf(file: File) -> bool:
    return file.kind == "sigmf" or file.suffix == META


def _may_be_raw(file: File) -> bool:
    if file.suffix in _NOT_SAMPLES or file.path.name in ("README", "LICENSE"):
        return False
    if file.kind == "pickle":  # Two bytes of samples can pass for a pickle's first, but seldom for its last too.
        with file.path.open("rb") as stream:
            stream.seek(-1, 2)
            return stream.read() != b"."
    return file.kind is None
