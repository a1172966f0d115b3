"""Telling formats, and broken downloads, by their first bytes."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from amc.errors import UserError

# Raw samples can begin with any bytes, so each of these is long enough not to occur by chance.
_SIGNATURES = {
    "hdf5": rb"\x89HDF\r\n\x1a\n|MATLAB 7\.3",
    "matlab": rb"MATLAB 5\.0",
    "parquet": rb"PAR1",
    "npy": rb"\x93NUMPY",
    "zip": rb"PK\x03\x04",
    "tar": rb".{257}ustar",
    "compressed": rb"\x1f\x8b\x08[\x00-\x1f]|BZh\d1AY&SY|\xfd7zXZ",
    "sound": rb"(RIFF|RIFX|RF64|BW64)....WAVE|riff\x2e\x91|fLaC|FORM....AIF|caff\x00\x01",
    "packed": rb"\x28\xb5\x2f\xfd|7z\xbc\xaf\x27\x1c|Rar!\x1a\x07|\x04\x22\x4d\x18",
    "other": rb"\x89PNG|\xff\xd8\xff...(JFIF|Exif)|GIF8[79]a|%PDF|\x7fELF|OggS|ID3[\x02-\x04]\x00|RIFF|SQLite format"
    rb"|BLUE(IEEE|EEEI)|ARROW1|\xd0\xcf\x11\xe0",
}
# Protocols 0 and 1 have no magic number, so this is how a dict, list or tuple begins in them.
_PICKLE = rb"\x80[\x02-\x05]|\([dl]p\d+\r?\n|\(d\(|[}\]]q[\x00\x01]|\(*c(numpy|copy_reg|collections|pandas)\b"
_TEXT_HEADER = rb"(?=[\t\r\n -~]{32})(?=[ -~]{0,200}\r?\n|\{).{0,40}[A-Za-z_]{3}\"? ?[:=]"
"""Lines of settings, or JSON, before a body of samples."""
_BROKEN = {
    rb"\Z": "is empty. Download it again.",
    rb"version https://git-lfs": "is a Git LFS pointer, not the data. Run `git lfs pull` to fetch the data.",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|\?xml|head)": (
        "is a web page, probably a download's error or login page. Download the data in a browser."
    ),
    _SIGNATURES["packed"]: "is compressed in a form other than zip, gzip, bzip2 or xz. Unpack it first.",
}
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0e-\x19\x1c-\x1f\x7f]")


def recognise(path: Path) -> str | None:
    """A key of `_SIGNATURES`, pickle or text."""
    start = head(path)
    if kind := next((name for name, pattern in _SIGNATURES.items() if re.match(pattern, start, re.DOTALL)), None):
        return kind
    if re.match(_PICKLE, start):
        return "pickle"
    return "text" if _is_text(start) else "other" if re.match(_TEXT_HEADER, start) else None


def breakage(path: Path) -> str | None:
    """What went wrong with a download, as the rest of a sentence about the file."""
    start = head(path)
    return next((why for pattern, why in _BROKEN.items() if re.match(pattern, start, re.DOTALL)), None)


def encoding(start: bytes) -> str:
    """Of a text: UTF-8, unless its first bytes show UTF-16 or UTF-32."""
    return json.detect_encoding(start)


@contextmanager
def damage(kind: str, *errors: type[Exception]) -> Iterator[None]:
    """Turn a library's `errors` on reading into the cause that users know."""
    try:
        yield
    except errors as error:
        if getattr(error, "errno", None):  # the disk's fault, not the file's
            raise
        raise UserError(f"The {kind} is truncated or damaged ({error}). Download it again.") from None


def head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


def _is_text(start: bytes) -> bool:
    """In any encoding. Samples hold control characters, or have neither lines nor words."""
    wide = start.startswith((b"\xff\xfe", b"\xfe\xff"))
    text = start.decode("utf-16" if wide else "utf-8", errors="replace")
    strange = sum(character > "\x7f" for character in text) if wide else text.count("\ufffd")
    has_words = strange <= 0.05 * len(text) and bool(re.search(r"[\s,;]", text))
    return not _CONTROLS.search(text) and (has_words or text.count("\n") >= max(1, len(text) // 256))
