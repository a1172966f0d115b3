"""The three HDF5 layouts of TorchSig 2's datasets: an object for each record, packed, and homogeneous."""

import base64
import io
import json
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import h5py
import numpy as np

from amc.data.formats.containers.stored import Spill
from amc.errors import UserError

Get = Callable[[str], h5py.Dataset]
Sample = tuple[np.ndarray, list[Callable[[str], Any]]]
"""Its IQ and, for each signal in it, a look-up of that signal's metadata."""

_ANCESTORS = 16


def is_torchsig(file: h5py.File) -> bool:
    return str(file.attrs.get("format")) in _LAYOUTS or ("torchsig_version" in file.attrs and "index" in file)


def open_torchsig(file: h5py.File, get: Get, spill: Spill, limit: int) -> object:
    if not file.attrs.get("complete", True):
        raise UserError("TorchSig did not finish writing it. Create the dataset again.")
    columns: dict[str, list[Any]] = {"class_name": [], "snr_db": [], "sample_rate": []}

    def frames() -> Iterator[np.ndarray]:
        for number, (iq, signals) in enumerate(_LAYOUTS.get(str(file.attrs.get("format")), _objects)(file, get)):
            if len(signals) > 1:
                raise UserError(
                    f"TorchSig's sample {number:,} holds {len(signals)} signals, and a frame has one class. "
                    "Create the dataset with num_signals_max=1."
                )
            if iq.dtype.kind != "c" and 2 not in iq.shape:
                raise UserError("TorchSig's samples are not IQ. Create the dataset without a spectrogram transform.")
            for key, column in columns.items():
                column.append(signals[0](key) if signals else None)
            yield iq[None]

    data = spill.join(frames(), limit)
    return {"data": data} | {key: values for key, values in columns.items() if any(v is not None for v in values)}


def _objects(file: h5py.File, get: Get) -> Iterator[Sample]:
    def stored(owner: str, key: str) -> Any:
        name = f"metadata/{owner}/{key}"
        return get(name)[()] if name in file else None

    shared = cache(stored)  # Generators and the dataset are the parents of many signals.

    def look_up(signal: str) -> Callable[[str], Any]:
        parent = stored(signal, "parent_metadata_id")

        def value(key: str) -> Any:
            found, owner = stored(signal, key), parent
            for _ in range(_ANCESTORS):
                if found is None and owner is not None:
                    found, owner = shared(owner.decode(), key), shared(owner.decode(), "parent_metadata_id")
            return found

        return value

    for number in range(len(file["index"])):
        key = get(f"index/{number}")[()].decode()
        parts = get(name).asstr()[()] if (name := f"component_signals/{key}") in file else [key]
        yield get(f"data/{key}")[()], list(map(look_up, parts))


def _packed(_: h5py.File, get: Get) -> Iterator[Sample]:
    records, components, shapes = (get(name)[()] for name in ("records", "components", "shapes"))
    metadata, grandparents, stream = get("metadata"), get("parent_records")["parent_id"], cache(get)
    parents = [_items(text) for text in get("parent_metadata")]

    def look_up(number: int) -> Callable[[str], Any]:
        items, parent = _items(metadata[number]), records[number]["parent_id"]
        for _ in range(_ANCESTORS):
            if parent < len(parents):
                items, parent = parents[parent] | items, grandparents[parent]
        return _look_up(items)

    def span(record: Any, start: str, count: str) -> slice:
        return slice(int(record[start]), int(record[start]) + int(record[count]))

    for number in get("index")[()]:
        record = records[number]
        iq = stream(f"data/{record['dtype_id']}")[span(record, "data_offset", "data_length")]
        parts = components[span(record, "component_offset", "component_count")].tolist() or [number]
        yield iq.reshape(shapes[span(record, "shape_offset", "shape_count")]), list(map(look_up, parts))


def _homogeneous(_: h5py.File, get: Get) -> Iterator[Sample]:
    data, own, parts, offsets = get("data"), get("metadata"), get("component_metadata"), get("component_offsets")[()]
    for number in range(len(data)):
        texts = list(parts[offsets[number] : offsets[number + 1]]) or [own[number]]
        yield data[number], [_look_up(_items(text)) for text in texts]


def _items(text: bytes) -> dict[str, Any]:
    return dict(json.loads(text)["items"])


def _look_up(items: dict[str, Any]) -> Callable[[str], Any]:
    def value(key: str) -> Any:
        found = items.get(key)  # A NumPy scalar is stored as an .npy file in Base64.
        return np.load(io.BytesIO(base64.b64decode(found["data"]))).item() if isinstance(found, dict) else found

    return value


_LAYOUTS = {"torchsig-packed": _packed, "torchsig-homogeneous": _homogeneous}
