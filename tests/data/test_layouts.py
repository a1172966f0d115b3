"""One set of frames, saved in the many ways that people save them."""

import collections
import gzip
import pickle
import re

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import quick
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat
from signals import noisy, qam
from sources import advice, at, hdf5, matlab_73, read, refusal, tar, zipped

from amc.errors import UserError

ORDERS = {"BPSK": 2, "QAM64": 64, "QPSK": 4}
NAMES, LEVELS = list(ORDERS), [-20, 0, 18]
NUMBERS, SNRS = np.repeat([0, 1, 2], 60), np.tile(np.repeat(LEVELS, 20), 3)
LABELS = np.array(NAMES)[NUMBERS]
_rng = np.random.default_rng(0)
C = np.array([noisy(_rng, qam(_rng, ORDERS[name], 64), snr) for name, snr in zip(LABELS, SNRS, strict=True)])
X = np.stack([C.real, C.imag], 1)
PLANAR, INTERLEAVED = X.reshape(180, -1), C.view(np.float32)
CELLS = {(name, snr): X[(name == LABELS) & (snr == SNRS)] for name in NAMES for snr in LEVELS}
CLASSES = {name: X[name == LABELS] for name in NAMES}
TEST = np.arange(180) % 4 == 0
SIDES = {"train": ~TEST, "test": TEST}
SPLIT = np.where(TEST, "test", "train")


def assert_clean(path, lacks=(), **options):
    """Each frame is there once, with its class and SNR. Unless it `lacks` them, those have their names and values."""
    source, frames = read(path, **options)
    place = {frame.tobytes(): number for number, frame in enumerate(X)}
    places = np.array([place.get(frame.astype(np.float32).tobytes(), -1) for frame in frames])
    assert sorted(places) == list(range(len(X)))
    expected = NUMBERS.astype(str) if "names" in lacks else LABELS
    assert np.array(source.classes)[source.labels].tolist() == expected[places].tolist()
    np.testing.assert_array_equal(source.snrs, np.nan if "snr" in lacks else SNRS[places])
    return source, places


def npz(path, arrays):
    np.savez(at(path), **arrays)


def npy(folder, arrays):
    for name, values in arrays.items():
        np.save(at(folder / f"{name}.npy"), values)


def mat(path, arrays):
    savemat(at(path), arrays)


def pkl(path, content):
    at(path).write_bytes(pickle.dumps(content))


def pt(path, content):
    torch.save(content, at(path))


def csv(path, frame, **options):
    frame.to_csv(at(path), **{"index": False} | options)


def wide(values=PLANAR, name="s{}".format, **columns):
    table = pd.DataFrame(values, columns=[name(n) for n in range(values.shape[1])])
    return pd.concat([table, pd.DataFrame(columns)], axis=1)


def cell_array(values):
    return np.fromiter(values, object)


def each(write, files):
    for path, content in files.items():
        write(path, content)


def with_attributes(path):
    with h5py.File(path, "w") as file:
        for number, ((name, snr), frames) in enumerate(CELLS.items()):
            file.create_dataset(f"block{number}", data=frames).attrs.update(modulation=name, snr_db=snr)


# fmt: off
WHOLE = {
    "a group for each class and SNR": lambda p: hdf5(p / "a.h5", {f"{c}/{s}": x for (c, s), x in CELLS.items()}),
    "SNR above class": lambda p: hdf5(p / "a.h5", {f"snr_{s}/{c}/iq": x for (c, s), x in CELLS.items()}),
    "both in one key": lambda p: npz(p / "a.npz", {f"{c}_{s}dB": x for (c, s), x in CELLS.items()}),
    "keys with a bare number": lambda p: npz(p / "a.npz", {f"{c}_{s}": x for (c, s), x in CELLS.items()}),
    "keys that were tuples": lambda p: npz(p / "a.npz", {str(key): x for key, x in CELLS.items()}),
    "MATLAB's names": lambda p: mat(p / "a.mat", {f"{c}_snr_{s}".replace("-", "m"): x for (c, s), x in CELLS.items()}),
    "attributes": lambda p: with_attributes(p / "a.h5"),
    "a file for each cell": lambda p: npy(p, {f"{c}/SNR={s:+}": x for (c, s), x in CELLS.items()}),
    "files named for both": lambda p: npy(p, {f"mod_{c}_snr_{s}": x for (c, s), x in CELLS.items()}),
    "a scalar SNR": lambda p: each(mat, {p / c / f"{n}.mat": {"frames": x, "SNR": s}
                                         for n, ((c, s), x) in enumerate(CELLS.items())}),
    "a file for each frame": lambda p: each(mat, {p / f"frame{n:03}.mat": {"frame": C[n], "label": LABELS[n],
                                                                           "snr": SNRS[n]} for n in range(180)}),
    "a file for each SNR": lambda p: each(npz, {p / f"snr{s}.npz": {"X": X[s == SNRS], "y": LABELS[s == SNRS]}
                                                for s in LEVELS}),
    "shards": lambda p: each(npz, {p / f"part_{n}.npz": {"X": X[n::3], "y": LABELS[n::3], "snr": SNRS[n::3]}
                                   for n in range(3)}),
    "I and Q": lambda p: hdf5(p / "a.h5", {"I": X[:, 0], "Q": X[:, 1], "Y": LABELS.astype("S"), "Z": SNRS}),
    "a folder for I and one for Q": lambda p: npy(p, {f"{k}/{c}/{s}dB": x[:, n] for (c, s), x in CELLS.items()
                                                      for n, k in enumerate("IQ")}),
    "a file for I and one for Q": lambda p: npy(p, {f"{c}_{s}dB_{k}": x[:, n] for (c, s), x in CELLS.items()
                                                    for n, k in enumerate("IQ")}),
    "a table of classes": lambda p: (npy(p, {"X": X, "y": NUMBERS, "snr": SNRS}), csv(p / "classes.csv", pd.DataFrame(
        {"id": [2, 0, 1], "name": ["QPSK", "BPSK", "QAM64"]}))),
    "real and imaginary": lambda p: npz(p / "a.npz", {"x_real": X[:, 0], "x_imag": X[:, 1], "mods": LABELS,
                                                      "snrs": SNRS}),
    "other spellings": lambda p: npz(p / "a.npz", {"IQ_Data": X, "ModType": LABELS, "SNR_dB": SNRS}),
    "unknown frames": lambda p: npz(p / "a.npz", {"bursts": C, "Labels": LABELS, "SNR (dB)": SNRS}),
    "unnamed arrays": lambda p: np.savez(p / "a.npz", X, LABELS, SNRS),
    "records": lambda p: np.save(p / "a.npy", np.rec.fromarrays([C, LABELS, SNRS], dtype=[
        ("iq", "c8", 64), ("label", "U8"), ("snr", "i4")])),
    "a dict in an .npy": lambda p: np.save(p / "a.npy", {"X": X, "y": LABELS, "snr": SNRS}),
    "a struct": lambda p: mat(p / "a.mat", {"dataset": {"X": X, "Y": LABELS.astype(object), "snr": SNRS}}),
    "a struct array": lambda p: mat(p / "a.mat", {"s": np.rec.fromarrays(
        [cell_array(C), LABELS.astype(object), SNRS], names="signal,label,snr")}),
    "a cell array": lambda p: mat(p / "a.mat", {"data": cell_array(C), "labels": LABELS.astype(object), "snr": SNRS}),
    "a cell array in 7.3": lambda p: matlab_73(p / "a.mat", {"data": cell_array(C), "labels": LABELS, "snr": SNRS}),
    "a cell for each class": lambda p: mat(p / "a.mat", {
        "data": cell_array([C[c == LABELS] for c in NAMES]), "mods": np.array(NAMES, object),
        "snr": cell_array([SNRS[c == LABELS] for c in NAMES])}),
    "a cell for each class and SNR": lambda p: mat(p / "a.mat", {
        "data": cell_array(half for x in CELLS.values() for half in (x[:10], x[10:])).reshape(3, 6),
        "classes": np.array(NAMES, object), "snrs": np.repeat(LEVELS, 2)}),
    "frames in columns": lambda p: each(mat, {p / f"{c}_{s}dB.mat": {"rx": (x[:, 0] + 1j * x[:, 1]).T}
                                              for (c, s), x in CELLS.items()}),
    "labels by number and by name": lambda p: npz(p / "a.npz", {"X": X, "y": NUMBERS, "mod": LABELS, "snr": SNRS}),
    "a character matrix": lambda p: matlab_73(p / "a.mat", {"X": X, "y": NUMBERS + 1, "snr": SNRS, "classes": NAMES}),
    "labels as characters": lambda p: matlab_73(p / "a.mat", {"X": X, "y": LABELS.tolist(), "snr": SNRS}),
    "a tuple": lambda p: pkl(p / "a.pkl", (X, LABELS, SNRS)),
    "a dict": lambda p: pkl(p / "a.pkl", {"X": X, "y": LABELS.tolist(), "snr": SNRS}),
    "a defaultdict": lambda p: pkl(p / "a.pkl", collections.defaultdict(list, CELLS)),
    "lists of frames": lambda p: pkl(p / "a.pkl", {key: list(x) for key, x in CELLS.items()}),
    "nested dicts": lambda p: pkl(p / "a.pkl", {c: {s: CELLS[c, s] for s in LEVELS} for c in NAMES}),
    "a list of tuples": lambda p: pkl(p / "a.pkl", list(zip(X, LABELS.tolist(), SNRS.tolist(), strict=True))),
    "a list of dicts": lambda p: pkl(p / "a.pkl", [{"iq": C[n], "mod": LABELS[n], "snr": SNRS[n]} for n in range(180)]),
    "lbl, as RadioML's notebook has it": lambda p: pkl(p / "a.pkl", {
        "X": X, "lbl": list(zip(LABELS.tolist(), SNRS.tolist(), strict=True))}),
    "a trailing space": lambda p: pkl(p / "a.pkl", {(c + " " * (s == 0), s): x for (c, s), x in CELLS.items()}),
    "mixed case": lambda p: npz(p / "a.npz", {"X": X, "y": np.where(TEST, np.char.lower(LABELS), LABELS), "snr": SNRS}),
    "full-width letters": lambda p: npz(p / "a.npz", {"X": X, "y": ["ＢＰＳＫ", "BPSK.", *LABELS[2:]], "snr": SNRS}),
    "torch": lambda p: pt(p / "a.pt", {"X": torch.tensor(X), "y": torch.tensor(NUMBERS), "snr": torch.tensor(SNRS),
                                       "class_to_idx": {name: n for n, name in enumerate(NAMES)}}),
    "a wide table": lambda p: csv(p / "train_data.csv", wide(label=LABELS, snr=SNRS)),
    "an index column": lambda p: csv(p / "a.csv", wide(INTERLEAVED, int, Modulation=LABELS, SNR=SNRS), index=True),
    "columns for I and for Q": lambda p: csv(p / "a.csv", wide(INTERLEAVED, lambda n: f"{'IQ'[n % 2]}_{n // 2}",
                                                               mod=LABELS, snr=SNRS), sep=";", decimal=","),
    "complex text": lambda p: csv(p / "a.tsv", wide(C, label=LABELS, snr=SNRS), sep="\t"),
    "no header": lambda p: csv(p / "a.csv", wide(label=LABELS, snr=SNRS), header=False),
    "a compressed table": lambda p: csv(p / "a.csv.gz", wide(label=LABELS, snr=SNRS)),
    "wide Parquet": lambda p: wide(label=LABELS, snr=SNRS).to_parquet(p / "a.parquet"),
    "partitioned Parquet": lambda p: pd.DataFrame({"iq": X.tolist(), "label": LABELS, "snr": SNRS}).to_parquet(
        p / "set", partition_cols=["label", "snr"]),
    "labels in a table beside": lambda p: (npy(p, {"signals": X}), csv(p / "meta.csv", pd.DataFrame(
        {"id": range(180), "modulation": LABELS, "snr_db": SNRS}))),
    "a compressed pickle": lambda p: (p / "a.pkl.gz").write_bytes(gzip.compress(pickle.dumps(CELLS))),
    "an archive in an archive": lambda p: (p / "a.zip").write_bytes(zipped({"a.tgz": tar({"a": pickle.dumps(CELLS)})})),
}
IN_PART = {
    "a file for each class": (["snr"], lambda p: npy(p, CLASSES)),
    "a key for each class": (["snr"], lambda p: npz(p / "a.npz", {f"X_{c}": x for c, x in CLASSES.items()})),
    "a folder for each class": (["snr"], lambda p: npy(p, {f"{c}/{n}": C[n] for n, c in enumerate(LABELS)})),
    "a table for each class": (["snr"], lambda p: each(csv, {p / f"{c}.csv": wide(PLANAR[c == LABELS])
                                                             for c in NAMES})),
    "tensors": (["names"], lambda p: pt(p / "a.pt", {"X": torch.tensor(X), "y": torch.tensor(NUMBERS), "snr": SNRS})),
    "a TensorDataset": (["names", "snr"], lambda p: pt(p / "a.pt", torch.utils.data.TensorDataset(
        torch.tensor(X), torch.tensor(NUMBERS)))),
    "among other arrays": (["names"], lambda p: npz(p / "a.npz", {
        "X": X, "y": NUMBERS, "snr": SNRS, "snr_est": SNRS + 0.1, "names": np.arange(180).astype(str),
        "features": PLANAR, "fold": NUMBERS, "num_classes": 3})),
    "two pairs in a tuple": (["snr"], lambda p: pkl(p / "a.pkl", (X[~TEST], LABELS[~TEST], X[TEST], LABELS[TEST]))),
    "a signal named y": (["snr"], lambda p: each(mat, {p / f"{c}.mat": {"y": C[c == LABELS]} for c in NAMES})),
    "a model beside": (["snr"], lambda p: (npy(p, CLASSES), pt(p / "best.pt", torch.nn.Linear(128, 8).state_dict()))),
    "a tuple of numbers": (["names"], lambda p: pkl(p / "a.pkl", (X, NUMBERS, SNRS))),
    "numbered by pandas": (["names"], lambda p: csv(p / "a.csv", pd.DataFrame(np.c_[PLANAR, NUMBERS, SNRS]))),
    "a class in the last column": (["names", "snr"], lambda p: np.savetxt(p / "a.txt", np.c_[PLANAR, NUMBERS])),
}
GIVEN_SPLITS = {
    "arrays": lambda p: npz(p / "a.npz", {f"{k}_{side}": v[m] for side, m in SIDES.items()
                                          for k, v in {"X": X, "y": LABELS, "snr": SNRS}.items()}),
    "other spellings": lambda p: mat(p / "a.mat", {f"{side}{k}": v[m] for side, m in SIDES.items()
                                                   for k, v in {"Data": X, "Labels": LABELS, "SNR": SNRS}.items()}),
    "groups": lambda p: hdf5(p / "a.h5", {f"{side}/{k}": v[m] for side, m in SIDES.items()
                                          for k, v in {"X": X, "y": LABELS, "snr": SNRS}.items()}),
    "files": lambda p: each(npz, {p / f"rml_{side}.npz": {"X": X[m], "y": LABELS[m], "snr": SNRS[m]}
                                  for side, m in SIDES.items()}),
    "a file for each array": lambda p: npy(p, {f"{k}_{side}": v[m] for side, m in SIDES.items()
                                               for k, v in {"X": X, "Y": LABELS, "Z": SNRS}.items()}),
    "folders": lambda p: npy(p, {f"{side.title()}ing/{c}/{s}dB": X[m & (c == LABELS) & (s == SNRS)]
                                 for side, m in SIDES.items() for c, s in CELLS}),
    "tables": lambda p: each(csv, {p / f"{side}.csv": wide(label=LABELS, snr=SNRS)[m] for side, m in SIDES.items()}),
    "X beside X_test": lambda p: npz(p / "a.npz", {f"{k}{end}": v[m] for end, m in (("", ~TEST), ("_test", TEST))
                                                   for k, v in {"X": X, "y": LABELS, "snr": SNRS}.items()}),
    "a column": lambda p: npz(p / "a.npz", {"X": X, "y": LABELS, "snr": SNRS, "split": SPLIT}),
    "a column named set": lambda p: csv(p / "a.csv", wide(label=LABELS, snr=SNRS, Set=np.char.upper(SPLIT))),
    "a column of numbers": lambda p: npz(p / "a.npz", {"X": X, "y": LABELS, "snr": SNRS, "split": 1 * TEST}),
    "a mask": lambda p: npz(p / "a.npz", {"X": X, "y": LABELS, "snr": SNRS, "is_train": ~TEST}),
    "indices": lambda p: npz(p / "a.npz", {"X": X, "y": LABELS, "snr": SNRS}
                             | {f"{side}_idx": np.flatnonzero(m) for side, m in SIDES.items()}),
    "Keras's tuples": lambda p: pkl(p / "a.pkl", {side: (X[m], LABELS[m], SNRS[m]) for side, m in SIDES.items()}),
}
AMBIGUOUS = {
    "I and Q by other names": lambda p: npz(p / "a.npz", {"ch0": X[:, 0], "ch1": X[:, 1], "y": LABELS, "snr": SNRS}),
    "a split of unknown words": lambda p: npz(p / "a.npz", {"X": X, "y": LABELS, "snr": SNRS, "split": LABELS}),
    "sides that overlap": lambda p: npz(p / "a.npz", {"X": X, "y": LABELS, "snr": SNRS, "train_idx": np.arange(99),
                                                      "test_idx": np.arange(90, 180)}),
    "frames at either end": lambda p: each(npz, {p / f"part{n}.npz": {"X": C[m], "y": LABELS[m], "snr": SNRS[m]}
                                                 for n, m in enumerate(np.split(np.arange(180), [64, 128]))}),
    "two datasets": lambda p: each(npz, {p / f"{name}.npz": {"X": X[m], "y": LABELS[m], "snr": SNRS[m]}
                                         for name, m in (("lab", TEST), ("field", ~TEST))}),
}
UNREADABLE = {
    "could name the rows or the columns": lambda p: mat(p / "a.mat", {
        "data": cell_array(CELLS.values()).reshape(3, 3), "mods": np.array(NAMES, object), "snrs": LEVELS}),
    "s5 is not followed by number 6": lambda p: csv(p / "a.csv", wide(label=LABELS).drop(columns="s6")),
    "a whole frame in each row": lambda p: csv(p / "a.csv", pd.DataFrame(
        {"I": C.real.ravel(), "Q": C.imag.ravel(), "label": LABELS.repeat(64)})),
    "a header that names the columns I and Q": lambda p: np.savetxt(p / "a.csv", PLANAR.reshape(-1, 3), delimiter=","),
    "lists as text": lambda p: csv(p / "a.csv", pd.DataFrame({"iq": X.tolist(), "label": LABELS})),
    "128 samples and 1 more": lambda p: np.save(p / "a.npy", np.c_[PLANAR, NUMBERS]),
    "128 samples and 2 more": lambda p: np.savetxt(p / "a.csv", np.c_[NUMBERS, 99 * PLANAR, SNRS], "%d", ","),
    "Line 9 of a.csv has 'oops'": lambda p: csv(p / "a.csv", wide(label=LABELS).astype(object).replace(
        {"s3": {PLANAR[7, 3]: "oops"}})),
    "has '#DIV/0!' where a sample": lambda p: csv(p / "a.csv", wide(label=LABELS).astype(object).replace(
        {"s0": {PLANAR[7, 0]: "#DIV/0!"}})),
    "SNR '(20)' is not a number": lambda p: csv(p / "a.csv", wide(label=LABELS, snr=["(20)"] * 180)),
    "All its labels are empty": lambda p: csv(p / "a.csv", wide(label=[""] * 180, snr=SNRS)),
    "meta.csv/label, have the shape (181,)": lambda p: (npy(p, {"X": X}), csv(p / "meta.csv", pd.DataFrame(
        {"id": range(181), "label": [*LABELS, "total"]}))),
    "Name their array with --label-key": lambda p: npz(p / "a.npz", {"rx": X, "tx": -X, "kind": LABELS}),
}
# fmt: on


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "set").mkdir()
    return tmp_path / "set"


def only(folder):
    """The one file in it, or else the folder."""
    first, *others = folder.iterdir()
    return folder if others else first


@pytest.mark.parametrize("layout", WHOLE)
def test_a_layout_gives_the_clean_frames(layout, folder):
    WHOLE[layout](folder)
    assert assert_clean(only(folder))[0].sides is None
    assert_clean(folder)


@pytest.mark.parametrize("layout", IN_PART)
def test_a_layout_without_snrs_or_names_gives_the_rest(layout, folder):
    lacks, write = IN_PART[layout]
    write(folder)
    assert_clean(only(folder), lacks)


@pytest.mark.parametrize("layout", GIVEN_SPLITS)
def test_a_given_split_is_read_unless_it_is_declined(layout, folder):
    GIVEN_SPLITS[layout](folder)
    source, places = assert_clean(only(folder))
    assert (source.sides == 2 * TEST[places]).all() and "split from" in source.understood[0]
    assert assert_clean(only(folder), split_key="none")[0].sides is None


@pytest.mark.parametrize("layout", AMBIGUOUS)
def test_following_the_first_advice_gives_the_clean_frames(layout, folder):
    AMBIGUOUS[layout](folder)
    assert_clean(only(folder), **advice(refusal(only(folder)))[0])


@pytest.mark.parametrize("cause", UNREADABLE)
def test_what_cannot_be_read_is_named_whatever_the_layout(cause, folder):
    UNREADABLE[cause](folder)
    for layout in (None, "planar", "real"):
        assert cause in refusal(only(folder), layout=layout)


@pytest.mark.parametrize(("table", "line"), [(wide(), "df.to_parquet"), (pd.DataFrame({"iq": list(C)}), "np.savez")])
def test_a_pickled_dataframe_is_read_once_saved_as_its_error_says(table, line, folder, monkeypatch):
    table = table.assign(label=LABELS, snr=SNRS)
    table.to_pickle(folder.parent / "a.pkl")
    monkeypatch.chdir(folder)
    eval(re.search(rf"{line}\(.*?\)(?= or|\.$)", refusal(folder.parent / "a.pkl"))[0], {"df": table, "np": np})
    assert_clean(only(folder))


def test_one_of_several_datasets_is_chosen_as_advised(folder):
    clean, other = {"X": X, "y": LABELS, "snr": SNRS}, {"X": -X, "y": LABELS}
    each(npz, {folder / "files" / "lab.npz": clean, folder / "files" / "field.npz": other})
    assert "field.npz, lab.npz. Choose one with --member" in refusal(folder / "files")
    assert_clean(folder / "files", member="lab.npz")
    assert "nothing named lap.npz" in refusal(folder / "files", member="lap.npz")
    assert_clean(folder / "files", ["snr"], member="lab.npz", snr_key="none")

    hdf5(
        folder / "a.h5",
        {f"{group}/{k}": v for group, held in (("lab", clean), ("field", other)) for k, v in held.items()},
    )
    assert "field/X, lab/X. Choose one with --iq-key" in refusal(folder / "a.h5")
    assert_clean(folder / "a.h5", iq_key="lab/X")
    assert len(read(folder / "a.h5", iq_key="X", **advice(refusal(folder / "a.h5", iq_key="X"))[0])[1]) == 360


def test_columns_without_a_header_are_chosen_by_their_numbers(folder):
    np.savetxt(folder / "a.csv", np.c_[PLANAR, NUMBERS, SNRS + 20], delimiter=",")
    assert "Both column 129 and column 130 could be its labels" in refusal(folder)
    source, frames = read(folder, label_key="column 129")
    np.testing.assert_array_equal(frames, X)
    assert (list(source.labels), list(source.snrs)) == (list(NUMBERS), list(SNRS + 20))


def test_twelve_unsigned_bits_are_centred_on_half_of_their_own_range(folder):
    npz(folder / "a.npz", {"X": (50 * X + 2048).astype("u2"), "y": LABELS})
    np.testing.assert_allclose(read(folder)[1], 50 * X / 2048, atol=0.51 / 2048)


@pytest.mark.parametrize("key", ["I", "Q", "I,Q"])
def test_naming_one_of_i_and_q_reads_both(key, folder):
    WHOLE["I and Q"](folder)
    assert_clean(folder, iq_key=key, layout="planar")


def test_flat_rows_that_do_not_show_their_layout_are_read_as_each_advice_says(folder):
    noise = np.random.default_rng(0).standard_normal((180, 128), np.float32)
    npz(folder / "a.npz", {"X": noise, "y": LABELS})
    interleaved, planar, real = (read(folder, **options)[1] for options in advice(refusal(folder)))
    np.testing.assert_array_equal(interleaved, noise.reshape(-1, 64, 2).swapaxes(1, 2))
    np.testing.assert_array_equal(planar, noise.reshape(-1, 2, 64))
    np.testing.assert_allclose(real[:, 0], noise, atol=1e-5)


@quick
@given(st.integers(0, 2**32), st.floats(-0.5, 0.5), st.sampled_from(["planar", "interleaved", "real"]))
def test_the_layout_of_flat_rows_is_never_guessed_wrongly(tmp_path_factory, seed, carrier, layout):
    phases = carrier * np.arange(64) + np.random.default_rng(seed).random((180, 1)) * (seed % 2)
    x = (C * np.exp(2j * np.pi * phases)).astype(np.complex64)
    rows = {"planar": np.c_[x.real, x.imag], "interleaved": x.view(np.float32), "real": x.real}[layout]
    npz(path := tmp_path_factory.mktemp("flat") / "a.npz", {"X": rows, "y": LABELS})
    try:
        np.testing.assert_array_equal(read(path)[1], np.stack([x.real, x.imag], 1))
    except UserError as error:
        assert {"layout": layout} in advice(str(error))


@pytest.mark.parametrize(
    ("pattern", "classes"),
    [
        ("{}", ["noise", "signal"]),
        ("{}/{}", ["data", "video", "voice"]),
        ("{}_{}", ["OFDM_BPSK", "OFDM_QPSK", "SC_BPSK"]),
        ("{}_{}", ["AM-DSB", "AM-DSB-SC", "B-FM", "QAM16", "WiFi"]),
        ("{}", ["802.11b", "PSK_16", "PSK_4"]),
    ],
)
def test_classes_keep_their_whole_names(pattern, classes, folder):
    npy(folder, {pattern.format(name, n): X[:20] for name in classes for n in range(3)})
    assert read(folder)[0].classes == classes


def test_a_file_for_each_class_under_other_folders_is_read_as_advised(folder):
    names = {"BPSK": "wifi", "QAM64": "lte", "QPSK": "zigbee"}
    npy(folder, {f"{rx}/{names[c]}": x[n::2] for c, x in CLASSES.items() for n, rx in enumerate(("hackrf", "usrp"))})
    classes = [read(folder, **options)[0].classes for options in advice(refusal(folder))]
    assert classes == [["hackrf", "usrp"], ["lte", "wifi", "zigbee"]]


@pytest.mark.parametrize("labels", [np.where(TEST, -1, NUMBERS), np.where(TEST, np.nan, NUMBERS)])
def test_unlabelled_frames_are_left_out_and_counted(labels, folder):
    npz(folder / "a.npz", {"X": X, "y": labels, "snr": SNRS, "notes": np.arange(3)})
    source, frames = read(folder)
    np.testing.assert_array_equal(frames, X[~TEST])
    assert (source.classes, list(source.labels)) == (["0", "1", "2"], list(NUMBERS[~TEST]))
    assert source.understood == [
        "Frames from X; labels from y; SNRs from snr.",
        "Left out: 45 unlabelled frames; notes.",
    ]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace(",", "\t").encode("utf-16"),
        lambda text: f"Recorded in the lab\n\n{text}\n,,,\n".encode(),
        lambda text: text.replace(",", " , ").replace("-", "−").encode(),
        lambda text: "".join((lines := text.splitlines(True))[:90] + lines[:1] + lines[90:]).encode(),
    ],
    ids=["Windows", "UTF-16", "a title and empty rows", "typed", "joined"],
)
def test_a_table_as_spreadsheets_and_people_save_it(save, folder):
    (folder / "a.csv").write_bytes(save(wide(label=LABELS, snr=SNRS).to_csv(index=False)))
    assert_clean(folder)
