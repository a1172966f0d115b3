import os

import numpy as np
import pyarrow as pa
import pytest
from helpers import quick, toy_cells, write_pickle
from hypothesis import given
from hypothesis import strategies as st

import amc
from amc.errors import UserError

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


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "manifest.json").write_text('{"format_version": 99}')
    with pytest.raises(UserError, match="Upgrade"):
        amc.open_dataset(tmp_path)
