"""A prepared dataset, memory-mapped: a machine holds one copy however many processes open it."""

import mmap
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from amc.data.memo import remembered
from amc.data.options import EVERYTHING, Selection
from amc.data.selection import binned, choose
from amc.data.source import Frames, Ids
from amc.data.splits import shuffle_within_cells
from amc.errors import UserError
from amc.storage import Folder
from amc.system.memory import advise

MANIFEST = "manifest.json"
INDEX = "index.arrow"
NOT_RADIOML = "synthetic data: scores on it are not RadioML results"
_ALWAYS_VERIFIED_BYTES = 2**28


class Shards:
    """The frames of a folder's shard files."""

    def __init__(self, path: Path, files: list[str], size: int) -> None:
        self._exceeds_memory = size > psutil.virtual_memory().available / 2
        self._tables = [_map(path / file, scattered=self._exceeds_memory) for file in files]
        self._starts = np.cumsum([0, *(len(shard) for shard in self._tables)])
        self._iq = [shard["iq"].to_numpy_ndarray() for shard in self._tables]

    def column(self, name: str) -> np.ndarray:
        return np.concatenate([shard[name].to_numpy() for shard in self._tables])

    def frames(self, ids: Ids) -> Frames:
        """A copy of the frames `ids`, in that order."""
        order = np.argsort(ids)
        ascending = ids[order]
        bounds = np.searchsorted(ascending, self._starts)
        spans = {shard: slice(bounds[shard], bounds[shard + 1]) for shard in np.flatnonzero(np.diff(bounds))}
        rows = {shard: ascending[span] - self._starts[shard] for shard, span in spans.items()}
        if self._exceeds_memory:
            for shard in rows:
                self._request(int(shard), rows[shard])
        out = np.empty((len(ids), *self._iq[0].shape[1:]), np.float32)
        for shard, span in spans.items():
            out[order[span]] = self._iq[shard].take(rows[shard], 0)
        return out

    def _request(self, shard: int, rows: Ids) -> None:
        """Have the disk read these frames together. A page fault would wait for each, and read far around it."""
        size = self._iq[shard].strides[0]
        for address in (self._iq[shard].ctypes.data + size * rows).tolist():
            advise(address, size, mmap.MADV_WILLNEED)


class Dataset:
    """Frames are addressed by `id`, their place in the source, which counts through the shards in order.

    A selection hides frames but renumbers none, so its splits are parts of the whole dataset's.
    """

    selection = EVERYTHING
    sides: np.ndarray | None = None
    """The dataset's own split, in the order of `order`: each frame's index into `PARTS`."""

    def __init__(self, path: Path, selection: Selection = EVERYTHING, origin: Folder | None = None) -> None:
        self.path, self.selection = path.resolve(), selection
        self.origin = origin
        """The folder in an object store of which `path` is a copy."""
        self.manifest = Folder.at(path).read_json(MANIFEST)
        self.name: str = self.manifest["name"]
        self.length: int = self.manifest["length"]
        self.synthetic: bool = self.manifest["synthetic"]
        self.classes: list[str] = self.manifest["classes"]
        self.snr_levels: list[float] = self.manifest["snrs"]
        self.fingerprint: str = self.manifest["fingerprint"]
        self.verify()
        self._shards = Shards(self.path, self.manifest["shards"], 8 * self.length * len(self))

        index = _map(self.path / INDEX)
        self.order: Ids = index["id"].to_numpy()
        """Every id, by class and SNR. `cells`, `leaders` and `chosen` run in this order."""
        self.cells: Ids = index["cell"].to_numpy()
        """A number that stands for the frame's class and SNR."""
        self.leaders: Ids = index["leader"].to_numpy()
        """The place of the first frame that a split must keep together with this one; -1 if set aside."""
        if "side" in index.column_names:
            self.sides = index["side"].to_numpy()
        self.chosen = np.ones(len(self), bool)
        if selection:
            self._select()

    def __len__(self) -> int:
        """Of the stored frames, chosen or not."""
        return int(self.manifest["frames"])

    def select(self, selection: Selection) -> Dataset:
        return Dataset(self.path, selection, self.origin) if selection else self

    def info(self) -> dict[str, Any]:
        return {
            "frames": int(self.chosen.sum()),
            "classes": self.classes,
            "snrs": self.snr_levels,
            "fingerprint": self.fingerprint,
            **{key: self.manifest[key] for key in ("name", "synthetic", "length", "duplicates", "set_aside")},
            **{key: self.manifest.get(key) for key in ("grouped_by", "understood", "sample_rate", "frequency")},
            "front_end": self.manifest.get("front_end"),
        }

    def verify(self) -> None:
        """Raise if a file is not as it was written. A large dataset is read again only once a file has changed."""

        def check() -> None:
            for file, written in self.manifest.get("checksums", {}).items():
                if checksum(self.path / file) != written:
                    raise _damaged(self.path / file)

        large = 8 * self.length * len(self) > _ALWAYS_VERIFIED_BYTES
        self.once("verified", check) if large else check()

    def once(self, name: str, work: Callable[[], Any]) -> Any:
        """What `work` gave, as JSON, when it last ran under this `name` on these very files."""
        return remembered(name, [self.path / file for file in (*self.manifest["shards"], INDEX, MANIFEST)], work)

    @cached_property
    def ids(self) -> Ids:
        """Those of the chosen frames, by class and SNR."""
        return self.order[self.chosen]

    @cached_property
    def labels(self) -> NDArray[np.int64]:
        """By id: the frame's index into `classes`."""
        return self._shards.column("label").astype(np.int64)

    @property
    def stored_labels(self) -> NDArray[np.integer]:
        """Likewise into the stored classes, whatever the selection."""
        return self._shards.column("label") if self.selection else self.labels

    @cached_property
    def snrs(self) -> NDArray[np.float32]:
        """By id: the frame's SNR in dB; NaN in a dataset that has none."""
        return self._shards.column("snr")

    @cached_property
    def snr_bins(self) -> NDArray[np.float32]:
        """By id: the SNR under which tables count the frame."""
        return binned(self.snrs)

    @cached_property
    def groups(self) -> Ids:
        """By id: the id of the first frame that a split must keep together with this one; -1 if set aside."""
        groups = np.empty(len(self), np.int64)
        groups[self.order] = np.where(self.leaders < 0, -1, self.order[self.leaders])
        return groups

    def frames(self, ids: Ids) -> Frames:
        """A copy of the frames `ids`, in that order."""
        return self._shards.frames(ids)

    def _select(self) -> None:
        # Spreading a fraction along the default split's own order gives each of its parts that fraction.
        spread = self.order[shuffle_within_cells(np.arange(len(self)), self.leaders, self.cells, seed=0)]
        by_id = choose(self.selection, self.classes, self.labels, self.snrs, spread)
        present = np.unique(self.labels[by_id])
        self.chosen = by_id[self.order]
        self.classes = [self.classes[label] for label in present]
        self.labels = np.where(by_id, np.searchsorted(present, self.labels), -1)
        self.snr_levels = snr_levels(self.snr_bins[by_id])
        self.fingerprint = f"{self.fingerprint}-{xxhash.xxh32_hexdigest(self.chosen.tobytes())}"


def checksum(path: Path) -> str:
    return xxhash.xxh3_64_hexdigest(_content(path))


def _content(path: Path) -> pa.Buffer:
    try:
        with pa.memory_map(str(path)) as mapped:  # Unlike Python's, it keeps no file open.
            return mapped.read_buffer()
    except FileNotFoundError:
        raise _damaged(path) from None


def _map(path: Path, *, scattered: bool = False) -> pa.RecordBatch:
    content = _content(path)
    if scattered:
        advise(content.address, content.size, mmap.MADV_RANDOM)
    try:
        return pa.ipc.open_file(content).get_batch(0)
    except ValueError:
        raise _damaged(path) from None


def _damaged(path: Path) -> UserError:
    return UserError(f"{path} is missing or damaged. Delete its folder and prepare again.")


def snr_levels(snrs: np.ndarray) -> list[float]:
    return [int(snr) if snr.is_integer() else snr for snr in np.unique(snrs[~np.isnan(snrs)]).tolist()]
