"""Datasets that others publish or generate: RadioML 2018's class names, HisarMod in MATLAB files, and TorchSig."""

import base64
import io
import json

import h5py
import numpy as np
import pytest
from sources import at, hdf5, matlab_73, read, refusal

from amc.data.catalog import RADIOML

RNG = np.random.default_rng(0)
SIGNALS = RNG.standard_normal((26, 2048), np.float32).view(np.complex64)
FRAMES = np.stack([SIGNALS.real, SIGNALS.imag], 1)
NAMES, SNRS = ["bpsk", "2fsk"] * 13, np.arange(26) / 2


def test_24_classes_are_radiomls_only_if_the_file_or_the_user_says_so(tmp_path):
    arrays = {"X": FRAMES.swapaxes(1, 2).astype(float), "Y": np.eye(24)[np.arange(26) % 24], "Z": np.zeros(26)}
    for name in ("mine.h5", "radioml_subset.h5"):
        hdf5(tmp_path / name, arrays)
    source, _ = read(tmp_path / "mine.h5")
    assert source.classes == list(map(str, range(24))) and "--class-names radioml2018" in source.understood[1]
    for source, _ in (read(tmp_path / "mine.h5", class_names=("radioml2018",)), read(tmp_path / "radioml_subset.h5")):
        assert tuple(source.classes) == RADIOML["2018"].classes


def test_hisarmod_as_matlab_files_keeps_its_split(tmp_path):
    for side, rows in {"train": np.arange(26), "test": np.arange(3)}.items():
        matlab_73(tmp_path / "set" / f"{side}.mat", {"data_save": FRAMES[rows].T})
        np.savetxt(tmp_path / "set" / f"{side}_labels1.csv", rows, "%d")
        np.savetxt(tmp_path / "set" / f"{side}_snr.csv", 2 * rows - 20, "%d")
    source, frames = read(tmp_path / "set")
    rows = np.r_[0:26, 0:3]
    np.testing.assert_array_equal(frames, FRAMES[rows])
    assert (list(source.labels), list(source.snrs)) == (list(rows), list(2 * rows - 20))
    assert source.classes[:2] == ["BPSK", "QPSK"] and list(source.sides) == [0] * 26 + [2] * 3


def objects(file, parts):
    """Each of these is as TorchSig 2.2 lays it out. `parts` has, for each sample, the numbers of its signals."""
    file.attrs["torchsig_version"] = "2.2.0"
    file["metadata/root/sample_rate"] = 1e7
    for number, signals in enumerate(parts):
        file[f"index/{number}"], file[f"data/{number}"] = str(number), SIGNALS[number]
        file[f"metadata/{number}/parent_metadata_id"] = "root"
        if signals:
            file[f"component_signals/{number}"] = [f"c{n}" for n in signals]
        for key, value in {"class_name": NAMES[number], "snr_db": SNRS[number], "parent_metadata_id": "root"}.items():
            file[f"metadata/c{number}/{key}"] = value


def encoded(**items):
    return json.dumps({"__torchsig_type__": "dict", "items": items})


def described(number, **more):
    np.save(snr := io.BytesIO(), SNRS[number])
    scalar = {"__torchsig_type__": "ndarray", "data": base64.b64encode(snr.getvalue()).decode()}
    return encoded(class_name=NAMES[number], snr_db=scalar, **more)


def packed(file, parts):
    file.attrs.update(format="torchsig-packed", complete=True)
    fields = "data_offset,data_length,dtype_id,shape_offset,shape_count,component_offset,component_count,parent_id"
    starts = np.cumsum([0, *map(len, parts)])
    samples = [(1024 * n, 1024, 0, 0, 1, starts[n], len(signals), 0) for n, signals in enumerate(parts)]
    file["records"] = np.rec.fromrecords(samples + [(0,) * 8] * 26, names=fields)
    file["index"], file["shapes"], file["data/0"] = np.arange(26), [1024], SIGNALS.ravel()
    file["components"] = [26 + n for signals in parts for n in signals]
    file["metadata"] = [encoded()] * 26 + list(map(described, range(26)))
    file["parent_metadata"] = [encoded(sample_rate=1e7)]
    file["parent_records"] = np.array([(2**64 - 1,)], [("parent_id", "u8")])


def homogeneous(file, parts):
    file.attrs.update(format="torchsig-homogeneous", complete=True)
    file["data"], file["metadata"] = SIGNALS, [encoded(sample_rate=1e7)] * 26
    file["component_metadata"] = [described(n, sample_rate=1e7) for signals in parts for n in signals]
    file["component_offsets"] = np.cumsum([0, *map(len, parts)])


@pytest.mark.parametrize("layout", [objects, packed, homogeneous])
def test_torchsig_with_one_signal_or_none_in_each_sample(layout, tmp_path):
    def create(first):
        with h5py.File(at(tmp_path / "set" / "data.h5"), "w") as file:
            layout(file, [first, *([n] for n in range(1, 26))])
        return tmp_path / "set"

    source, frames = read(create([]))
    np.testing.assert_array_equal(frames, FRAMES[1:])
    assert np.array(source.classes)[source.labels].tolist() == NAMES[1:] and list(source.snrs) == list(SNRS[1:])
    assert source.sample_rate == 1e7 and "1 unlabelled frame" in source.understood[1]
    assert "num_signals_max=1" in refusal(create([0, 1]))
