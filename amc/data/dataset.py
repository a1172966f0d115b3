"""A prepared dataset, memory-mapped: a machine holds one copy however many processes open it."""

import mmap
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from amc.data.options import EVERYTHING, Selection
from amc.data.selection import choose
from amc.data.source import Frames, Ids
from amc.data.splits import shuffle_within_cells
from amc.errors import UserError
from amc.storage import Folder
from amc.system.memory import advise

MANIFEST = "manifest.json"
INDEX = "index.arrow"
NOT_RADIOML = "synthetic data: scores on it are not RadioML results"


class Dataset:
    """Frames are addressed by `id`, their place in the source, which counts through the shards in order.

    A selection hides frames but renumbers none, so its splits are parts of the whole dataset's.
    """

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
        self._exceeds_memory = 8 * self.length * len(self) > psutil.virtual_memory().available / 2
        self._shards = [self._map(file) for file in self.manifest["shards"]]
        self._starts = np.cumsum([0, *(len(shard) for shard in self._shards)])
        self._iq = [shard["iq"].to_numpy_ndarray() for shard in self._shards]

        index = self._map(INDEX)
        self.order: Ids = index["id"].to_numpy()
        """Every id, by class and SNR. `cells`, `leaders` and `chosen` run in this order."""
        self.cells: Ids = index["cell"].to_numpy()
        """A number that stands for the frame's class and SNR."""
        self.leaders: Ids = index["leader"].to_numpy()
        """The place of the first frame that a split must keep together with this one; -1 if set aside."""
        self.chosen = np.ones(len(self), bool)
        if selection:
            self._select()

    def __len__(self) -> int:
        """Of the stored frames, chosen or not."""
        return int(self.manifest["frames"])

    def select(self, selection: Selection) -> "Dataset":
        return Dataset(self.path, selection, self.origin) if selection else self

    def info(self) -> dict[str, Any]:
        return {
            "frames": int(self.chosen.sum()),
            "classes": self.classes,
            "snrs": self.snr_levels,
            "fingerprint": self.fingerprint,
            **{key: self.manifest[key] for key in ("name", "synthetic", "length", "duplicates", "set_aside")},
        }

    @cached_property
    def ids(self) -> Ids:
        """Those of the chosen frames, by class and SNR."""
        return self.order[self.chosen]

    @cached_property
    def labels(self) -> NDArray[np.int64]:
        """By id: the frame's index into `classes`."""
        return np.concatenate([shard["label"].to_numpy() for shard in self._shards], dtype=np.int64)

    @cached_property
    def snrs(self) -> NDArray[np.float32]:
        """By id: the frame's SNR in dB; NaN in a dataset that has none."""
        return np.concatenate([shard["snr"].to_numpy() for shard in self._shards])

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
        out = np.empty((len(ids), 2, self.length), np.float32)
        for shard, span in spans.items():
            out[order[span]] = self._iq[shard].take(rows[shard], 0)
        return out

    def _request(self, shard: int, rows: Ids) -> None:
        """Have the disk read these frames together. A page fault would wait for each, and read far around it."""
        size = 8 * self.length
        for address in (self._iq[shard].ctypes.data + size * rows).tolist():
            advise(address, size, mmap.MADV_WILLNEED)

    def _select(self) -> None:
        # Spreading a fraction along the default split's own order gives each of its parts that fraction.
        spread = self.order[shuffle_within_cells(np.arange(len(self)), self.leaders, self.cells, seed=0)]
        by_id = choose(self.selection, self.classes, self.labels, self.snrs, spread)
        present = np.unique(self.labels[by_id])
        self.chosen = by_id[self.order]
        self.classes = [self.classes[label] for label in present]
        self.labels = np.where(by_id, np.searchsorted(present, self.labels), -1)
        self.snr_levels = snr_levels(self.snrs[by_id])
        self.fingerprint = f"{self.fingerprint}-{xxhash.xxh32_hexdigest(self.chosen.tobytes())}"

    def _map(self, file: str) -> pa.RecordBatch:
        try:
            with pa.memory_map(str(self.path / file)) as mapped:  # Unlike Python's, it keeps no file open.
                content = mapped.read_buffer()
            if self._exceeds_memory and file != INDEX:
                advise(content.address, content.size, mmap.MADV_RANDOM)
            return pa.ipc.open_file(content).get_batch(0)
        except (FileNotFoundError, ValueError):
            raise UserError(f"{self.path / file} is missing or damaged. Delete its folder and prepare again.") from None


def snr_levels(snrs: np.ndarray) -> list[float]:
    return [int(snr) if snr.is_integer() else snr for snr in np.unique(snrs[~np.isnan(snrs)]).tolist()]
