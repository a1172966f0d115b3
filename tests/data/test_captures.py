"""The user's own recordings, and frames that overlap."""

import json

import numpy as np
import pytest
from helpers import TINY, quick, write_pickle
from hypothesis import given
from hypothesis import strategies as st
from test_formats import read, tar

import amc
from amc.data.grouping import stretches
from amc.data.splits import Split
from amc.errors import UserError
from tune import search

VALUES = np.random.default_rng(0).integers(-127, 128, (8, 2 * 128 * 40))


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def sigmf(values, *annotations, **fields):
    notes = [{"core:sample_start": s, "core:sample_count": n, "core:label": label} for s, n, label in annotations]
    meta = {"global": {"core:datatype": "ci16_le", "core:version": "1.2.0", **fields}, "annotations": notes}
    meta["captures"] = [{"core:sample_start": 0}]
    return {".sigmf-meta": json.dumps(meta).encode(), ".sigmf-data": (256 * values).astype("<i2").tobytes()}


def as_frames(values):
    return (values / 128).reshape(-1, 128, 2).swapaxes(1, 2)


@pytest.mark.parametrize(
    ("extension", "encode", "shift"),
    [
        (".cf32", lambda v: (v / 128).astype("<f4"), 0),
        (".complex32s", lambda v: (256 * v).astype("<i2"), 0),
        (".complex16s", lambda v: v.astype("i1"), 0),
        (".cu8", lambda v: (v + 128).astype("u1"), 0.5),
    ],
)
def test_raw_formats(extension, encode, shift, tmp_path):
    for n in range(6):
        write(tmp_path / "set" / "AB"[n // 3] / f"{n}{extension}", encode(VALUES[n]).tobytes() + b"\0")
    write(tmp_path / "set" / "A" / "notes.txt", b"")
    source, frames = read(tmp_path / "set")
    np.testing.assert_array_equal(frames, as_frames(VALUES[:6] + shift))
    assert source.classes == ["A", "B"] and len(set(source.groups)) == 6


@pytest.mark.parametrize("packed", [False, True])
def test_sigmf_labels_come_from_annotations(packed, tmp_path):
    for n in range(3):
        files = sigmf(VALUES[n], (128, 300, "A"), (1280, 128, "B"))
        files = {".sigmf": tar({f"r/r{k}": v for k, v in files.items()}, "w")} if packed else files
        for extension, content in files.items():
            write(tmp_path / "set" / f"{n}{extension}", content)
    source, frames = read(tmp_path / "set")
    np.testing.assert_array_equal(frames, np.concatenate([as_frames(v)[[1, 2, 10]] for v in VALUES[:3]]))
    assert list(source.labels) == [0, 0, 1] * 3 and len(set(source.groups)) == 3


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (sigmf(VALUES[0]), "has no class"),
        (sigmf(VALUES[0], (0, 500, "A"), (400, 500, "B")), "overlap at sample 400"),
        (sigmf(VALUES[0], (0, 10**6, "A")), "truncated"),
        (sigmf(VALUES[0], (0, 500, "A"), (500, 100, "B")), "--frame-length"),
        (sigmf(VALUES[0], **{"core:dataset": "../elsewhere"}), "must lie beside it"),
        (sigmf(VALUES[0], **{"core:sha512": "0" * 128}), "damaged"),
    ],
)
def test_bad_recordings(files, message, tmp_path):
    for extension, content in files.items():
        write(tmp_path / f"r{extension}", content)
    with pytest.raises(UserError, match=message):
        read(tmp_path / "r.sigmf-meta")


@quick
@given(st.integers(1, 300), st.integers(1, 2))
def test_stretches_never_touch(frames, gap):
    number = stretches(frames, gap=gap)
    kept = np.flatnonzero(number >= 0)
    assert len(kept) and (np.diff(kept)[np.diff(number[kept]) != 0] > gap).all()


def test_captures_are_split_by_recording_or_by_time_and_searched_without_snr(ray_up, tmp_path):
    for n, label in enumerate("AAAB"):
        samples = np.stack([np.full(128 * 60, n), np.arange(128 * 60)], 1)
        write(tmp_path / "set" / label / f"{n}.cfile", samples.astype("<f4").tobytes())
    dataset = amc.open_dataset(tmp_path / "set")
    places = [dataset.frames(ids)[:, :, 0] for ids in Split().ids(dataset).values()]
    assert sorted(sorted(set(part[:, 0]) - {3}) for part in places) == [[0], [1], [2]]
    times = [part[part[:, 0] == 3, 1] for part in places]
    assert min(abs(times[a][:, None] - times[b]).min() for a, b in ((0, 1), (0, 2), (1, 2))) == 256

    run = search("ctgnet", dataset, tmp_path / "run", trials=2, epochs=1, settings=TINY)
    assert "min_train_snr" not in run.summary["searched"] and run.by_snr.empty
    assert amc.evaluate(tmp_path / "run", dataset)["accuracy"] == run.summary["test_accuracy"]

    write(tmp_path / "set" / "B" / "new.cfile", (VALUES[0] / 128).astype("<f4").tobytes())
    assert len(amc.open_dataset(tmp_path / "set")) > len(dataset)


def test_frames_that_overlap_by_half_share_no_sample_across_a_split(ray_up, tmp_path):
    rng, cells, starts = np.random.default_rng(0), {}, []
    for number, name in enumerate("AB"):
        signal, order = 1 + 0.01 * rng.standard_normal((2, 64 * 301)), rng.permutation(300)
        cells[name, 18] = np.stack([signal[:, 64 * n : 64 * n + 128] * rng.uniform(0.1, 9) for n in order]).astype("f")
        starts.append(10**6 * number + 64 * order)
    dataset = amc.open_dataset(write_pickle(tmp_path / "04c.pkl", cells))
    parts = [np.concatenate(starts)[ids] for ids in Split().ids(dataset).values()]
    assert min(abs(parts[a][:, None] - parts[b]).min() for a, b in ((0, 1), (0, 2), (1, 2))) > 128
    assert [len(part) for part in parts] == pytest.approx([338, 113, 113], abs=4)
    assert dataset.info()["set_aside"] == 36
