"""Arrays in every container and layout, and HisarMod."""

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.io import savemat
from sources import matlab_73, read, zipped
from test_formats import FRAMES, LONG, assert_is_the_toy_set

from amc.data.catalog import RADIOML
from amc.errors import UserError

CLASSES = np.array(["DOWN", "FLAT", "UP"])
NUMBERS, SNRS = np.repeat([0, 1, 2], 12), np.tile(np.repeat([-10, 0, 10], 4), 3)
COMPLEX = FRAMES[:, 0] + 1j * FRAMES[:, 1]


def npz(path, arrays):
    with path.open("wb") as file:
        np.savez_compressed(file, **arrays)


def npy_folder(path, arrays):
    path.mkdir()
    for name, values in arrays.items():
        np.save(path / name, values)


def hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file[f"set/{name}"] = values.astype(object) if values.dtype.kind == "U" else values


def matlab(path, arrays):
    savemat(path, arrays, appendmat=False, do_compression=True)


@pytest.mark.parametrize("save", [npz, npy_folder, hdf5, matlab, matlab_73])
@pytest.mark.parametrize(
    "arrays",
    [
        {"X": FRAMES, "Y": CLASSES[NUMBERS], "Z": SNRS},
        {"data": FRAMES.swapaxes(1, 2), "mod_label": NUMBERS, "snr_label": SNRS[:, None], "classes": CLASSES},
        {"x": COMPLEX, "y": np.eye(3)[NUMBERS], "snr": SNRS.astype(float), "classes": CLASSES},
        {"X": FRAMES.T.astype(float), "mod": NUMBERS + 1.0, "snr": SNRS, "classes": CLASSES},
    ],
    ids=["names", "channels last", "complex and one-hot", "frames last and from 1"],
)
def test_containers_and_layouts(save, arrays, tmp_path):
    save(tmp_path / "set", arrays)
    assert_is_the_toy_set(tmp_path / "set")


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"iq": pa.FixedShapeTensorArray.from_numpy_ndarray(FRAMES)}, {}),
        ({"X": FRAMES.swapaxes(1, 2).tolist()}, {}),
        ({"I": list(FRAMES[:, 0]), "Q": list(FRAMES[:, 1])}, {}),
        ({"data": list(FRAMES.reshape(36, -1))}, {"layout": "planar"}),
        ({"data": list(COMPLEX.view(np.float32))}, {"layout": "interleaved"}),
    ],
)
def test_parquet(columns, options, tmp_path):
    labels = pa.array(pd.Categorical(CLASSES[NUMBERS]))
    pq.write_table(pa.table(columns | {"label": labels, "snr": SNRS}), tmp_path / "set", row_group_size=10)
    assert_is_the_toy_set(tmp_path / "set", **options)


@pytest.mark.parametrize(
    ("changes", "message", "options"),
    [
        ({"X": FRAMES.reshape(36, -1)}, "--layout planar", {"layout": "planar"}),
        ({"mod": SNRS}, "--label-key", {"label_key": "Y"}),
        ({"X": None, "rx": FRAMES, "tx": 2 * FRAMES}, "Both rx and tx .* --iq-key", {"iq_key": "rx"}),
        ({"Z": None, "snr_db": SNRS, "snr_list": SNRS + 1}, "--snr-key", {"snr_key": "snr_db"}),
        ({"Y": NUMBERS, "classes": CLASSES[:1]}, "--class-names", {"class_names": tuple(CLASSES)}),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(changes, message, options, tmp_path):
    arrays = {"X": FRAMES, "Y": CLASSES[NUMBERS], "Z": SNRS} | changes
    npz(tmp_path / "set", {name: values for name, values in arrays.items() if values is not None})
    with pytest.raises(UserError, match=message):
        read(tmp_path / "set")
    assert_is_the_toy_set(tmp_path / "set", **options)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"Y": NUMBERS[1:]}, "36 frames, but its labels"),
        ({"Z": np.where(SNRS, SNRS, np.nan)}, "SNR of frame 4 is NaN"),
        ({"Y": np.array([print] * 36)}, "Python objects"),
        ({"Y": NUMBERS / 3}, "neither names nor whole numbers"),
        ({"X": COMPLEX[:32], "Y": NUMBERS[:32]}, "--layout frames-first"),
        ({"classes": np.array([*CLASSES, "MORE"])}, "class MORE has no frames"),
    ],
)
def test_bad_arrays(changes, message, tmp_path):
    npz(tmp_path / "set", {"X": FRAMES, "Y": NUMBERS, "Z": SNRS} | changes)
    with pytest.raises(UserError, match=message):
        read(tmp_path / "set")


@pytest.mark.parametrize("save", [npz, hdf5, matlab, lambda path, _: pq.write_table(pa.table({"x": SNRS}), path)])
def test_truncated_containers(save, tmp_path):
    save(tmp_path / "set", {"X": FRAMES, "Y": NUMBERS})
    content = (tmp_path / "set").read_bytes()
    (tmp_path / "set").write_bytes(content[: len(content) * 2 // 3])
    with pytest.raises(UserError, match="truncated"):
        read(tmp_path / "set")


def test_the_wrong_order_of_2018_is_not_believed_inside_a_file_either(tmp_path):
    start = ["32PSK", "16APSK", "32QAM", "FM"]
    wrong = start + [name for name in RADIOML["2018"].classes if name not in start]
    npz(tmp_path / "set", {"X": LONG, "Y": NUMBERS, "classes": np.array(wrong)})
    assert read(tmp_path / "set")[0].classes == ["OOK", "4ASK", "8ASK"]


def test_hisarmod(tmp_path):
    def rows(values):
        return "".join(f"{row}\r\n" for row in values).encode("utf-8-sig")

    files = {}
    for part, span in (("Train", slice(0, 30)), ("Test", slice(30, 36))):
        name = f"HisarMod2019.1/{part}/{part.lower()}"
        files[f"{name}_data.csv"] = rows(",".join(f"{v.real:.9g}{v.imag:+.9g}i" for v in x) for x in COMPLEX[span])
        files[f"{name}_labels.csv"] = rows(np.array([10, 32, 54])[NUMBERS[span]])
        files[f"{name}_snr.csv"] = rows(SNRS[span])
    (tmp_path / "set").write_bytes(zipped(files))
    source, frames = read(tmp_path / "set")
    np.testing.assert_array_equal(frames, FRAMES)
    assert (source.classes, list(source.labels), list(source.snrs)) == (
        ["QPSK", "16FSK", "PM"],
        list(NUMBERS),
        list(SNRS),
    )

    files[f"{name}_data.csv"] = files[f"{name}_data.csv"][:-200]
    (tmp_path / "set").write_bytes(zipped(files))
    with pytest.raises(UserError, match="truncated"):
        read(tmp_path / "set")
