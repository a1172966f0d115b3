"""The readers, without Ray."""

import os
import pickle

import h5py
import numpy as np
import pytest
from helpers import quick, toy_cells, write_pickle
from hypothesis import given
from hypothesis import strategies as st
from sources import read, tar, zipped

from amc.errors import UserError

CELLS = toy_cells(4)
FRAMES = np.concatenate([CELLS[key] for key in sorted(CELLS)])
LONG = np.tile(FRAMES, 32)
PICKLE = pickle.dumps(CELLS)


def assert_is_the_toy_set(path, **options):
    source, frames = read(path, **options)
    np.testing.assert_array_equal(frames, FRAMES)
    assert list(source.classes) == ["DOWN", "FLAT", "UP"]
    assert list(source.labels) == list(np.repeat([0, 1, 2], 12))
    assert list(source.snrs) == list(np.tile(np.repeat([-10, 0, 10], 4), 3))


def python2_pickle(cells):
    """Protocol 0 as Python 2 writes it, with the samples in byte strings."""
    text = "(dp0\n"
    for (name, snr), array in cells.items():
        shape = "".join(f"I{n}\n" for n in array.shape)
        text += (
            f"(S'{name}'\nI{snr}\ntcnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\n(I0\ntS'b'\ntR"
            f"(I1\n({shape}tcnumpy\ndtype\n(S'f4'\nI0\nI1\ntR(I3\nS'<'\nNNNI-1\nI-1\nI0\ntbI00\n"
            f"S{repr(array.tobytes())[1:]}\ntbs"
        )
    return f"{text}.".encode()


def write_2018(path, columns=(0, 3, 23), **changes):
    arrays = {"X": LONG.swapaxes(1, 2), "Y": np.eye(24, dtype=int)[np.repeat(columns, 12)]}
    with h5py.File(path, "w") as file:
        for name, value in (arrays | {"Z": np.arange(36)[:, None]} | changes).items():
            file[name] = value
    return path


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize(
    "resave",
    [
        lambda name, snr, x: ((name, snr), x),
        lambda name, snr, x: ((name.encode(), float(snr)), x.astype(">f8")),
        lambda name, snr, x: ((np.str_(name), np.int64(snr)), np.asfortranarray(x)),
        lambda name, snr, x: ((name, snr), x.swapaxes(1, 2)),
    ],
)
def test_pickles_however_they_were_saved(protocol, resave, tmp_path):
    cells = dict(resave(*key, CELLS[key]) for key in reversed(CELLS))
    assert_is_the_toy_set(write_pickle(tmp_path / "any name", cells, protocol))


@pytest.mark.parametrize(
    "content",
    [
        python2_pickle(CELLS),
        tar({"LICENSE.TXT": b"Attribution", "RML2016.10a_dict.pkl": python2_pickle(CELLS)}),
        tar({"./set/._a.pkl": b"\0\5\26\7", "./set/a.pkl": PICKLE}, "w"),
        zipped({"folder/": b"", "folder/a.dat": PICKLE}),
    ],
    ids=["python 2", "tar.bz2", "tar", "zip"],
)
def test_downloads(content, tmp_path):
    (tmp_path / "download").write_bytes(content)
    assert_is_the_toy_set(tmp_path / "download")


def test_2018_has_the_right_class_order_whatever_classes_txt_says(tmp_path):
    members = {"classes.txt": b"classes = ['32PSK', '16APSK']", "GOLD.hdf5": write_2018(tmp_path / "a").read_bytes()}
    (tmp_path / "2018.tar.gz").write_bytes(tar(members, "w:gz"))
    source, frames = read(tmp_path / "2018.tar.gz")
    assert list(source.classes) == ["OOK", "BPSK", "OQPSK"]
    np.testing.assert_array_equal(frames, LONG)
    assert list(source.snrs) == list(range(36))


def test_a_pickle_never_runs_what_it_names(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(UserError, match="mkdir, which was refused"):
        read(write_pickle(tmp_path / "bad.pkl", CELLS | {("UP", 20): Payload()}))
    assert not (tmp_path / "ran").exists()


BAD = {
    "empty": b"",
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n",
    "web page": b"\n<!DOCTYPE html><title>403</title>",
    "pickle is truncated": PICKLE[:-500],
    "truncated or damaged": tar({"a.pkl": PICKLE}, "w:gz")[:-500],
    "archive is truncated": zipped({"a.pkl": PICKLE})[:-500],
    "points outside": tar({"../a.pkl": PICKLE}),
    "a.pkl, b.pkl. Choose one with --member": zipped({"a.pkl": PICKLE, "b.pkl": PICKLE}),
    "holds no dataset": zipped({"README": b"hello"}),
    "expands": tar({"zeros": bytes(2**26 + 1)}),
    "differ in length": pickle.dumps(CELLS | {("UP", 20): np.ones((4, 2, 64), "f")}),
    "class NONE has no frames": pickle.dumps(CELLS | {("NONE", 0): np.ones((0, 2, 32), "f")}),
    "no array of frames. It holds: .A, 0": pickle.dumps({("A", 0): np.array([None])}),
    "no array of frames": pickle.dumps([1, 2]),
    "labels were not found": pickle.dumps({"BPSK": FRAMES}),
    "limits are 16": pickle.dumps({(name, 0): np.ones((4, 2, 8), "f") for name in "AB"}),
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_files_name_their_cause(cause, tmp_path):
    (tmp_path / "file").write_bytes(BAD[cause])
    with pytest.raises(UserError, match=cause):
        read(tmp_path / "file")


def test_bad_hdf5_files_name_their_cause(tmp_path):
    whole = write_2018(tmp_path / "whole.h5")
    with pytest.raises(UserError, match="link"):
        read(write_2018(tmp_path / "linked.h5", X=h5py.ExternalLink(str(whole), "X")))
    with pytest.raises(UserError, match="one-hot"):
        read(write_2018(tmp_path / "cold.h5", Y=np.zeros((36, 24))))
    whole.write_bytes(whole.read_bytes()[:-999])
    with pytest.raises(UserError, match="truncated"):
        read(whole)


@quick
@given(st.sampled_from([PICKLE, python2_pickle(CELLS), tar({"a": PICKLE}, "w:gz")]), st.floats(0, 0.99))
def test_a_file_cut_anywhere_is_refused(tmp_path_factory, content, share):
    path = tmp_path_factory.mktemp("cut") / "file"
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(UserError):
        read(path)
