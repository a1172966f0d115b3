"""WAV and the other lossless sound formats, with I on the left channel and Q on the right."""

import re
import struct
from functools import partial
from pathlib import Path

import numpy as np

from amc.data.formats.archives import allowed_size
from amc.data.formats.captures.filters import Analytic
from amc.data.formats.captures.recording import Read, Recording, describe
from amc.data.formats.signatures import damage, head
from amc.errors import UserError

_PROBE = 2**16


def open_wav(file: Path, name: str, layout: str | None) -> Recording:
    import soundfile

    with damage(f"sound file {name}", soundfile.SoundFileError):
        info = soundfile.info(file)
    if info.channels > 2 or not re.match("PCM|FLOAT|DOUBLE", info.subtype):
        raise UserError(f"{name} has {info.channels} channels of {info.subtype}; IQ is two of PCM or floats.")
    if info.frames > allowed_size(file):
        raise UserError(f"{name} expands far beyond the file's size.")
    total, rate = info.frames, float(info.samplerate)
    read: Read = partial(_pairs, file, info.channels)
    if real := _is_real(file, name, info.channels, total, layout):
        read = Analytic(partial(_left, file), total)
    elif info.channels == 1:
        total, rate = total // 2, rate / 2
    metadata = describe(rate=rate, frequency=_frequency(file))
    return Recording(name=name, data=None, edges=[0, total], read=read, metadata=metadata, real=real)


def _is_real(file: Path, name: str, channels: int, total: int, layout: str | None) -> bool:
    if channels == 1:
        if layout not in ("real", "interleaved"):
            raise UserError(
                f"{name} has one channel. Give --layout real if it is a real signal, such as a receiver's audio, "
                "or --layout interleaved if it alternates I and Q."
            )
        return layout == "real"
    left, right = _read(file, max(0, total - _PROBE) // 2, min(total, _PROBE)).T
    if not (left.any() and (left == right).all()):
        return False
    if layout not in ("real", "interleaved"):
        raise UserError(
            f"The two channels of {name} are the same. Give --layout real if it is a real signal, "
            "or --layout interleaved if they are I and Q."
        )
    return layout == "real"


def _frequency(file: Path) -> float | None:
    """From the auxi chunk of SDR programs, where it follows two dates, or else from the name that they give."""
    if chunk := re.search(rb"auxi.{4}.[\x07\x08].{30}(.{4})", head(file), re.DOTALL):
        return float(struct.unpack("<I", chunk[1])[0])
    if named := re.search(r"_(\d+)(k?)Hz_(IQ|RF)", file.name):
        return float(named[1]) * (1000 if named[2] else 1)
    return None


def _read(file: Path, start: int, count: int) -> np.ndarray:
    """(count, channels)"""
    import soundfile

    with damage(f"sound file {file.name}", soundfile.SoundFileError, EOFError):
        values = soundfile.read(file, count, start, dtype="float32", always_2d=True)[0]
        if len(values) < count:
            raise EOFError("it ends early")
    return np.asarray(values)


def _pairs(file: Path, channels: int, start: int, count: int) -> np.ndarray:
    return _read(file, start * 2 // channels, count * 2 // channels).reshape(-1).view(np.complex64)


def _left(file: Path, start: int, count: int) -> np.ndarray:
    return _read(file, start, count)[:, 0]
