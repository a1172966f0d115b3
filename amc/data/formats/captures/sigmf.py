"""SigMF recordings and collections."""

import json
import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from amc.data.formats.captures.filters import Analytic
from amc.data.formats.captures.raw import Samples
from amc.data.formats.captures.recording import Recording
from amc.data.formats.signatures import recognise
from amc.errors import UserError

META, DATA, COLLECTION = ".sigmf-meta", ".sigmf-data", ".sigmf-collection"

_WHOLE = ("sample_start", "sample_count", "header_bytes", "trailing_bytes", "offset", "num_channels")
_FIELDS = {f"core:{name}" for name in (*_WHOLE, "sample_rate", "frequency", "datatype", "label", "dataset", "sha512")}
_BY_LETTERS = {re.sub(r"[^a-z\d]", "", key): key for key in (*_FIELDS, "global", "captures", "annotations")}


def sigmf_files(meta: Path) -> list[Path]:
    """The metadata, and the samples that it describes."""
    data = meta.with_suffix(DATA)
    with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
        data = meta.parent / json.loads(meta.read_bytes())["global"]["core:dataset"]
    return [meta, data]


def collection_files(collection: Path) -> list[Path]:
    """The metadata of its recordings."""
    try:
        streams = json.loads(collection.read_bytes())["collection"]["core:streams"]
        names = [stream["name"] if isinstance(stream, dict) else stream[0] for stream in streams]
        metas = sorted({collection.parent / f"{name.removesuffix(META)}{META}" for name in names})
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise UserError(f"{collection.name} is damaged or not a SigMF collection: {error}") from None
    for meta in metas:
        if meta.parent != collection.parent or not meta.is_file():
            raise UserError(f"{collection.name} lists {meta.name}, which does not lie beside it.")
    return metas


def open_sigmf(meta: Path, name: str) -> Recording:
    data = sigmf_files(meta)[1]
    try:
        metadata = _metadata(meta)
        if data.parent != meta.parent or not data.is_file():
            raise UserError(f"The samples of {meta.name} must lie beside it, in {data.name}.")
        return _recording(name, metadata, data)
    except KeyError as error:
        raise UserError(f"The recording {name} has no {error.args[0]}, which SigMF requires.") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise UserError(f"The recording {name} is truncated, damaged or not SigMF: {error}") from None


def _metadata(meta: Path) -> dict[str, Any]:
    metadata = _cleaned(json.loads(meta.read_bytes()))
    metadata["global"] = _cleaned(metadata["global"])
    for section in ("captures", "annotations"):
        entries = metadata.get(section, [])
        # MATLAB's jsonencode writes a list of one as the entry itself.
        entries = map(_cleaned, [entries] if isinstance(entries, dict) else entries)
        metadata[section] = sorted(entries, key=lambda entry: entry["core:sample_start"])
    return metadata


def _cleaned(entry: dict[str, Any]) -> dict[str, Any]:
    """Without nulls, and with numbers of their proper type, however they were written."""
    cleaned = {}
    for key, value in entry.items():
        key = _BY_LETTERS.get(re.sub(r"[^a-z\d]", "", key.lower()), key)
        whole = key in _FIELDS and key.removeprefix("core:") in _WHOLE
        if value is not None and (whole or key in ("core:sample_rate", "core:frequency")):
            try:
                number = value if type(value) is int else float(value)
            except ValueError, TypeError:
                number = math.nan
            if not math.isfinite(number) or (whole and number % 1) or (number < 0 and key != "core:frequency"):
                raise ValueError(f"{key} is {value}")
            value = int(number) if whole else number
        if value is not None:
            cleaned[key] = value
    return cleaned


def _recording(name: str, metadata: dict[str, Any], data: Path) -> Recording:
    from sigmf.hashing import calculate_sha512
    from sigmf.sigmffile import dtype_info

    fields = metadata["global"]
    datatype = fields["core:datatype"].strip().lower()
    if not re.fullmatch(r"[cr](f(16|32|64)|[iu](8|16|32|64))(_[lb]e)?", datatype):
        raise ValueError(f"{datatype} is not one of its data types")
    if fields.get("core:num_channels", 1) != 1:
        raise UserError(f"{name} has {fields['core:num_channels']} channels. Save each as a recording of its own.")
    if "core:sha512" in fields and calculate_sha512(filename=data) != fields["core:sha512"].strip().lower():
        raise ValueError("its samples do not match core:sha512")
    info, offset = dtype_info(datatype), fields.get("core:offset", 0)
    size, skipped, chunks = info["sample_size"], 0, {0: 0}
    for capture in metadata["captures"]:
        start, skipped = max(0, capture["core:sample_start"] - offset), skipped + capture.get("core:header_bytes", 0)
        chunks[start] = start * size + skipped
    if not chunks[0] and (kind := recognise(data)) not in (None, "pickle"):
        raise UserError(f"{data.name} is a {kind} file, not the bare samples that {name} describes.")
    total = max(0, data.stat().st_size - skipped - fields.get("core:trailing_bytes", 0)) // size
    real = not info["is_complex"]
    kept = chunks if skipped else {0: 0}
    read = Samples(data, info["component_dtype"], tuple(kept), tuple(kept.values()), real)
    return Recording(
        name=name,
        data=data,
        edges=[0, *(start for start in chunks if 0 < start < total), total],
        read=Analytic(read, total) if real else read,
        metadata=metadata,
        real=real,
    )
