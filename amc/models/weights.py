"""Tensors in a safetensors file that carries its own checksum, for checkpoints and stored models."""

import json
import zlib
from collections.abc import Mapping

import safetensors.torch
from torch import Tensor

Tensors = dict[str, Tensor]

_KEY, _BLANK = "crc32", "00000000"
"""The checksum is that of the whole file, header included, with the blank in its own place."""


def encode(tensors: Tensors, metadata: Mapping[str, str] | None = None) -> bytes:
    content = safetensors.torch.save(tensors, {**(metadata or {}), _KEY: _BLANK})
    return content.replace(_entry(_BLANK), _entry(f"{zlib.crc32(content):08x}"), 1)


def decode(content: bytes) -> tuple[Tensors, dict[str, str]]:
    """The tensors and the metadata. Raises ValueError if it is damaged. The first release's files have no checksum."""
    end = 8 + int.from_bytes(content[:8], "little")
    try:
        metadata = dict(json.loads(content[8:end]).get("__metadata__", {}))
        if stored := metadata.pop(_KEY, None):
            header = content[:end].replace(_entry(stored), _entry(_BLANK), 1)
            if f"{zlib.crc32(memoryview(content)[end:], zlib.crc32(header)):08x}" != stored:
                raise ValueError("its checksum differs")
        return safetensors.torch.load(content), metadata
    except (safetensors.SafetensorError, AttributeError, TypeError) as error:
        raise ValueError(error) from None


def _entry(checksum: str) -> bytes:
    return f'"{_KEY}":"{checksum}"'.encode()
