"""A prepared dataset, memory-mapped: a machine holds one copy however many processes open it."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from amc.data.source import Frames
from amc.errors import UserError
from amc.storage import Folder

MANIFEST = "manifest.json"
INDEX = "index.arrow"
NOT_RADIOML = "synthetic data: scores on it are not RadioML results"

Ids = NDArray[np.int64]


class Dataset:
    """Frames are addressed by `id`, which counts from 0 through the shards in order."""

    def __init__(self, path: Path, origin: Folder | None = None) -> None:
        self.origin = origin
        """The folder in an object store of which `path` is a copy."""
        self.path = path.resolve()
        self.manifest = Folder.at(path).read_json(MANIFEST)
        self.name: str = self.manifest["name"]
        self.length: int = self.manifest["length"]
        self.classes: list[str] = self.manifest["classes"]
        self.snr_levels: list[float] = self.manifest["snrs"]
        self.fingerprint: str = self.manifest["fingerprint"]
        self.synthetic: bool = self.manifest["synthetic"]
        self._shards = [self._map(file) for file in self.manifest["shards"]]
        self._starts = np.cumsum([0, *(len(shard) for shard in self._shards)])
        self._iq = [shard["iq"].to_numpy_ndarray() for shard in self._shards]

    def __len__(self) -> int:
        return int(self._starts[-1])

    def info(self) -> dict[str, Any]:
        keys = ("name", "synthetic", "frames", "length", "classes", "snrs", "duplicates", "fingerprint")
        return {key: self.manifest[key] for key in keys}

    def describe(self) -> str:
        levels = self.snr_levels
        return "\n".join(
            [
                f"{self.name}{f' ({NOT_RADIOML})' if self.synthetic else ''}",
                f"frames       {len(self):,} of {self.length:,} samples",
                f"classes      {', '.join(self.classes)}",
                f"SNRs         {f'{len(levels)}, from {levels[0]:g} to {levels[-1]:g} dB' if levels else 'none'}",
                f"duplicates   {self.manifest['duplicates']:,}",
                f"fingerprint  {self.fingerprint}",
            ]
        )

    @cached_property
    def labels(self) -> NDArray[np.int64]:
        return np.concatenate([shard["label"].to_numpy() for shard in self._shards], dtype=np.int64)

    @cached_property
    def snrs(self) -> NDArray[np.float32]:
        """Each frame's SNR in dB; NaN in a dataset that has none."""
        return np.concatenate([shard["snr"].to_numpy() for shard in self._shards])

    @cached_property
    def groups(self) -> Ids:
        """For each frame, the lowest id among the frames that a split must keep together with it."""
        return self._map(INDEX)["group"].to_numpy()

    @cached_property
    def cells(self) -> Ids:
        """For each frame, a number that stands for its class and SNR."""
        return self._map(INDEX)["cell"].to_numpy()

    def frames(self, ids: Ids) -> Frames:
        """A copy of the frames `ids`, in that order."""
        out = np.empty((len(ids), 2, self.length), np.float32)
        order = np.argsort(ids)
        ascending = ids[order]
        bounds = np.searchsorted(ascending, self._starts)
        for shard in np.flatnonzero(np.diff(bounds)):
            span = slice(bounds[shard], bounds[shard + 1])
            out[order[span]] = self._iq[shard][ascending[span] - self._starts[shard]]
        return out

    def _map(self, file: str) -> pa.RecordBatch:
        try:
            with pa.memory_map(str(self.path / file)) as mapped:
                return pa.ipc.open_file(mapped).get_batch(0)
        except (FileNotFoundError, pa.ArrowInvalid):
            raise UserError(
                f"{self.path / file} is missing or damaged. Delete {self.path} and prepare it again."
            ) from None
