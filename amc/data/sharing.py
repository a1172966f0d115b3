"""Datasets in storage that other machines reach, and each machine's one copy of them."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from amc.data.dataset import INDEX, MANIFEST, Dataset
from amc.data.options import Selection
from amc.errors import UserError
from amc.storage import Folder
from amc.system.cache import cache_folder, exclusive, require_space
from amc.system.console import progress


@dataclass(frozen=True)
class SharedDataset:
    folder: Folder
    fingerprint: str
    selection: Selection

    def open(self) -> Dataset:
        """On this machine: from a folder in place, and from an object store through the cache."""
        folder = self.folder.reached()
        folder.require(MANIFEST)
        dataset = fetch(folder) if folder.remote else Dataset(Path(folder.location))
        dataset = dataset.select(self.selection)
        if dataset.fingerprint != self.fingerprint:
            raise UserError(f"{self.folder} no longer holds the dataset that this run began with.")
        return dataset


def share(dataset: Dataset, run: Folder, *, other_machines: bool) -> SharedDataset:
    """Where the workers of `run` find `dataset`. One that only this machine's cache holds is copied there."""
    folder = Folder.at(dataset.path)
    if other_machines and dataset.path.is_relative_to(cache_folder()):
        folder = dataset.origin or publish(dataset, run / "dataset")
    return SharedDataset(folder, dataset.fingerprint, dataset.selection)


def publish(dataset: Dataset, target: Folder) -> Folder:
    """Copy `dataset` to `target`, its manifest last."""
    files = [*dataset.manifest["shards"], INDEX]
    if target.has(MANIFEST):
        if target.read_json(MANIFEST)["fingerprint"] != dataset.manifest["fingerprint"]:
            raise UserError(f"{target} already holds another dataset. Choose another --out.")
        return target
    with progress(f"Copying {dataset.name} to {target}", len(files)) as advance:
        for done, name in enumerate([*files, MANIFEST]):
            target.write(name, (dataset.path / name).read_bytes())
            advance(done + 1)
    return target


def fetch(source: Folder) -> Dataset:
    """The cached copy of a prepared dataset, downloaded by the first process that asks for it."""
    manifest = source.read_json(MANIFEST)
    files, fingerprint = [*manifest["shards"], INDEX], manifest["fingerprint"]
    if any(Path(name).name != name for name in [*files, fingerprint]) or not fingerprint.isalnum():
        raise UserError(f"{source / MANIFEST} names files outside its folder, so it is not trusted.")
    copy = cache_folder() / f"fetched-{fingerprint}"
    with exclusive(copy):
        if not (copy / MANIFEST).exists():
            shutil.rmtree(copy, ignore_errors=True)
            download(source, files, copy)
            Folder.at(copy).write_json(MANIFEST, manifest)
    return Dataset(copy, origin=source)


def download(source: Folder, names: list[str], target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    require_space(target, sum(found[0] for found in map(source.objects.stat, names) if found))
    with progress(f"Fetching {source}", len(names)) as advance:
        for done, name in enumerate(names, 1):
            source.objects.download(name, target / name)
            advance(done)
