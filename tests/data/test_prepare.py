import os
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from helpers import TINY, TINY_FCT, quick, toy_cells, write_pickle
from hypothesis import given
from hypothesis import strategies as st

import amc
from amc.data.catalog import RADIOML, errata
from amc.data.splits import Split
from amc.errors import UserError
from amc.reports import overview

pytestmark = pytest.mark.usefixtures("ray_up")


def test_shards_open_with_arrow_alone(toy):
    shard = pa.ipc.open_file(toy.path / "shard-00000.arrow").read_all()
    assert shard.column_names == ["id", "iq", "label", "snr"]
    assert shard.schema.field("iq").type.shape == [2, 32]
    assert shard["id"].to_pylist() == list(range(720))


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    dataset = amc.synthesize("2016b", tmp_path_factory.mktemp("set"), per_cell=1)
    shards = [pa.ipc.open_file(dataset.path / file).get_batch(0) for file in dataset.manifest["shards"]]
    assert len(shards) > 1
    return dataset, np.concatenate([shard["iq"].to_numpy_ndarray() for shard in shards])


@quick
@given(st.lists(st.integers(0, 199)))
def test_frames_come_in_the_order_asked_across_shards(sharded, ids):
    dataset, whole = sharded
    np.testing.assert_array_equal(dataset.frames(np.array(ids, int)), whole[ids])


def test_a_source_is_cached_until_it_changes(tmp_path):
    path = write_pickle(tmp_path / "set.pkl", toy_cells(3))
    first, status = amc.open_dataset(path), path.stat()
    written = (first.path / "manifest.json").stat().st_mtime_ns
    assert (amc.open_dataset(path).path / "manifest.json").stat().st_mtime_ns == written

    write_pickle(path, toy_cells(3, seed=1))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert amc.open_dataset(path).fingerprint != first.fingerprint
    assert not first.path.exists()


def test_bad_samples_leave_no_dataset(tmp_path):
    cells = toy_cells(3)
    cells["DOWN", 0][1, 0, 5] = np.inf
    with pytest.raises(UserError, match="Frame 4 has NaN or infinite"):
        amc.prepare(write_pickle(tmp_path / "set.pkl", cells), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_an_interrupted_prepare_is_redone_and_nothing_else_is_overwritten(tmp_path, toy):
    source, out = write_pickle(tmp_path / "set.pkl", toy_cells()), tmp_path / "out"
    (out / ".preparing").mkdir(parents=True)
    (out / "shard-00007.arrow").write_bytes(b"half")
    assert amc.prepare(source, out).fingerprint == toy.fingerprint
    assert sorted(entry.name for entry in out.iterdir()) == ["index.arrow", "manifest.json", "shard-00000.arrow"]

    with pytest.raises(UserError, match="another dataset"):
        amc.synthesize("2016a", out, per_cell=1)
    with pytest.raises(UserError, match="not empty"):
        amc.prepare(source, tmp_path)
    assert source.exists()


def test_ray_data_writes_a_large_source_as_a_small_one_is_written(toy, tmp_path, monkeypatch):
    monkeypatch.setattr("amc.data.shards._SMALL_BYTES", 0)
    cells = toy_cells()
    assert (
        amc.prepare(write_pickle(tmp_path / "a", cells), tmp_path / "b").manifest["checksums"]
        == toy.manifest["checksums"]
    )
    cells["DOWN", 0][1, 0, 5] = np.inf
    with pytest.raises(UserError, match="Frame 81 has NaN or infinite"):
        amc.prepare(write_pickle(tmp_path / "c", cells), tmp_path / "d")
    assert not (tmp_path / "d").exists()


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "manifest.json").write_text('{"format_version": 99}')
    with pytest.raises(UserError, match="Upgrade"):
        amc.open_dataset(tmp_path)


def test_the_same_frames_are_the_same_dataset_in_any_form(toy, tmp_path):
    cells = dict(reversed(toy_cells().items()))
    numbers = np.repeat([["UP", "DOWN", "FLAT"].index(name) for name, _ in cells], 80)
    frames, snrs = np.concatenate(list(cells.values())), np.repeat([snr for _, snr in cells], 80)
    np.savez(tmp_path / "set.npz", X=frames.swapaxes(1, 2), Y=numbers, Z=snrs, classes=["UP", "DOWN", "FLAT"])
    other = amc.open_dataset(tmp_path / "set.npz")
    assert (other.fingerprint, other.classes) == (toy.fingerprint, toy.classes)
    ours, theirs = (Split().ids(dataset)["test"] for dataset in (toy, other))
    np.testing.assert_array_equal(toy.frames(ours), frames[theirs])


def test_a_selection_keeps_each_frame_on_its_side_and_evaluate_remembers_it(toy, tmp_path):
    selection = amc.Selection(classes=("UP", "DOWN"), min_snr=0, fraction=0.25)
    chosen = amc.open_dataset(amc.Data(toy.path, selection=selection))
    assert overview.counts(chosen).to_dict("index") == {name: {"0": 20, "10": 20} for name in ("DOWN", "UP")}
    whole, parts = Split().ids(toy), Split().ids(chosen)
    assert [len(ids) for ids in parts.values()] == [48, 16, 16]
    assert all(set(parts[name]) < set(whole[name]) for name in parts)

    run = amc.train("ctgnet", chosen, tmp_path / "run", epochs=1, settings=TINY)
    scores = amc.evaluate(tmp_path / "run", toy.path)
    assert (scores["frames"], scores["accuracy"]) == (16, run.summary["test_accuracy"])

    written = amc.prepare(amc.Data(write_pickle(tmp_path / "a", toy_cells()), selection=selection), tmp_path / "b")
    assert len(written) == 80 and overview.counts(written).equals(overview.counts(chosen))
    with pytest.raises(UserError, match="Did you mean DOWN"):
        toy.select(amc.Selection(classes=("UP", "DOWM")))


def test_unbalanced_classes_tiny_cells_and_silent_frames_train(tmp_path):
    cells = {key: frames[: 40 if key[0] == "UP" else 1] for key, frames in toy_cells().items()}
    cells["UP", 0][:9] = 0
    run = amc.train("fct", write_pickle(tmp_path / "a", cells), tmp_path / "run", epochs=2, settings=TINY_FCT)
    assert np.isfinite(run.history.train_loss).all() and np.isfinite(run.predictions.confidence).all()


def test_too_little_disk_leaves_no_dataset(tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=10**6))
    with pytest.raises(UserError, match=r"needs 236 MB.*1 MB free"):
        amc.synthesize("2016a", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_dataset_beyond_memory_gives_the_same_frames(toy, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=0))
    ids = np.array([719, 0, 33])
    np.testing.assert_array_equal(amc.open_dataset(toy.path).frames(ids), toy.frames(ids))


def test_the_overview_draws_and_knows_errata(toy, tmp_path):
    overview.draw(toy, tmp_path / "classes.png")
    assert (tmp_path / "classes.png").read_bytes().startswith(b"\x89PNG")
    shape = RADIOML["2016a"].classes, range(-20, 20, 2), 128
    assert "AM-SSB is pure noise" in errata(*shape, 220_000)[0] and not errata(*shape, 22_000)
