"""The user's own recordings, and frames that overlap."""

import gzip
import itertools
import json
import lzma

import numpy as np
import pandas as pd
import pytest
import soundfile
from helpers import TINY, quick, write_pickle
from hypothesis import given
from hypothesis import strategies as st
from sources import advice, at, read, refusal, tar, zipped

import amc
from amc.data.formats import read_source
from amc.data.grouping import stretches
from amc.data.splits import Split
from amc.errors import UserError
from tune import search

VALUES = np.random.default_rng(0).integers(-127, 128, (8, 2 * 128 * 40))
BARE = {"front_end": ("none",)}


def write(path, content):
    at(path).write_bytes(content)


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
        (".cu16", lambda v: (256 * (v + 128)).astype("<u2"), 0.5 / 256),
        (".complex32u", lambda v: (256 * (v + 128)).astype("<u2"), 0.5 / 256),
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


@pytest.mark.parametrize(
    ("recordings", "fingerprint"), [(2, "03e37948c4f4c2a5834e739cbee49f43"), (8, "b4d1f92a5b90757fb29a45c0d09dee1a")]
)
def test_captures_keep_the_fingerprints_of_the_first_release(recordings, fingerprint, tmp_path):
    for n in range(recordings):
        write(tmp_path / "set" / "AB"[n % 2] / f"{5 * n}.cs16", VALUES[n].astype("<i2").tobytes())
    assert amc.open_dataset(tmp_path / "set").fingerprint == fingerprint


def written(folder, names):
    """Each capture's samples are its own. Returns them all as frames, in the order of the names."""
    values = np.random.default_rng(0).integers(-127, 128, (len(names), 2 * 128))
    for name, each in zip(sorted(names), values, strict=True):
        write(folder / name, (each / 128).astype("<f4").tobytes())
    return as_frames(values)


def facts(source):
    return np.array(source.classes)[source.labels].tolist(), source.snrs.tolist()


@pytest.mark.parametrize(
    "pattern",
    [
        "{side}/{name}/snr_{snr}/{n}.cf32",
        "data/snr_{snr}/{name}/{side}/{n}.cf32",
        "{name}/{snr:+}dB/{side}_{n}.cf32",
        "{side}ing set/SNR={snr}/{name}/day{n}/capture.cfile",
        "rml_{side}/{name}/capture{n}_snr{snr}dB.cf32",
    ],
)
@pytest.mark.parametrize("classes", [("BPSK", "QAM64"), ("wifi", "zigbee")])
def test_folders_give_classes_snrs_and_sides_in_any_order(pattern, classes, tmp_path):
    every = itertools.product(classes, (-10, 0, 10), ("train", "test"), range(2))
    truth = {pattern.format(name=c, snr=snr, side=side, n=n): (c, snr, side) for c, snr, side, n in every}
    expected = written(tmp_path / "set", truth)
    source, frames = read(tmp_path / "set")
    np.testing.assert_array_equal(frames, expected)
    sides = np.array(["train", "val", "test"])[source.sides]
    assert list(zip(*facts(source), sides, strict=True)) == [truth[name] for name in sorted(truth)]


@pytest.mark.parametrize(
    "pattern",
    ["{name}_{n}.cf32", "day{n}/{name}/a.cf32", "rx{n}/capture-{name}-433MHz.cf32", "digital/{name}/{n}.cf32"],
)
def test_a_modulation_is_found_anywhere_in_a_path(pattern, tmp_path):
    truth = {pattern.format(name=name, n=n): name for name in ("16QAM", "BPSK", "GFSK") for n in range(3)}
    truth |= {f"analogue/FM/{n}.cf32": "FM" for n in range(3) if pattern.startswith("digital")}
    written(tmp_path / "set", truth)
    assert facts(read(tmp_path / "set")[0])[0] == [truth[name] for name in sorted(truth)]


@pytest.mark.parametrize("outer", [("hackrf", "usrp"), ("day1", "day2"), ("clean", "snr_0"), ("0", "10")])
def test_two_levels_that_could_be_the_class_are_each_offered(outer, tmp_path):
    names = sorted(f"all/{a}/{b}/{n}.cf32" for a in outer for b in ("wifi", "zigbee") for n in range(3))
    written(tmp_path / "set", names)
    for depth, options in zip((1, 2), advice(refusal(tmp_path / "set")), strict=True):
        assert facts(read(tmp_path / "set", **options)[0])[0] == [name.split("/")[depth] for name in names]


def test_a_hyphen_that_may_be_a_minus_sign_is_asked_about(tmp_path):
    written(tmp_path / "set", [f"{c}/snr-{snr}/{n}.cf32" for c in "AB" for snr in (10, 20) for n in range(2)])
    readings = [set(read(tmp_path / "set", **options)[0].snrs) for options in advice(refusal(tmp_path / "set"))]
    assert readings == [{-10, -20}, {10, 20}]


def test_a_capture_outside_the_classes_or_the_split_is_named(tmp_path):
    names = [f"all/{side}/{c}/{n}.cf32" for side in ("train", "test") for c in "AB" for n in range(3)]
    written(tmp_path / "set", [*names, "stray.cf32"])
    assert "stray.cf32 has no class" in refusal(tmp_path / "set") and "--member" in refusal(tmp_path / "set")
    assert len(read(tmp_path / "set", member="all")[1]) == 12
    written(tmp_path / "set", ["all/extra/A/0.cf32"])
    (options,) = advice(refusal(tmp_path / "set", member="all"))
    assert read(tmp_path / "set", member="all", **options)[0].classes == ["A", "B"]


def wav(path, values, rate=48_000, **options):
    soundfile.write(at(path), values / 128, rate, **options)


@pytest.mark.parametrize(
    "options",
    [{"subtype": name} for name in ("PCM_U8", "PCM_16", "PCM_24", "FLOAT")] + [{"format": "RF64"}, {"format": "FLAC"}],
)
def test_wav_is_iq_and_no_option_reads_its_header(options, tmp_path):
    for n in range(6):
        wav(tmp_path / "set" / "AB"[n // 3] / f"{n}.wav", VALUES[n].reshape(-1, 2), **options)
    for reading in ({}, {"sample_format": "cs16"}):
        source, frames = read(tmp_path / "set", **reading)
        np.testing.assert_array_equal(frames, as_frames(VALUES[:6]))
        assert source.sample_rate == 48_000


def test_one_channel_is_read_either_way_that_its_error_offers(tmp_path):
    phase = 2 * np.pi * 0.1 * np.arange(1280)
    for n in range(6):
        wav(tmp_path / "set" / "AB"[n // 3] / f"{n}.wav", 64 * np.cos(phase), subtype="FLOAT")
    real, interleaved = (read(tmp_path / "set", **options)[1] for options in advice(refusal(tmp_path / "set")))
    np.testing.assert_allclose(real[5], np.stack([np.cos(phase), np.sin(phase)])[:, 640:768] / 2, atol=1e-3)
    np.testing.assert_allclose(interleaved[:5], as_frames(64 * np.cos(phase)), atol=1e-6)


def test_two_equal_channels_are_not_taken_for_iq_unasked(tmp_path):
    for n in range(6):
        wav(tmp_path / "set" / "AB"[n // 3] / f"{n}.wav", np.stack([VALUES[n], VALUES[n]], 1))
    real, pairs = (read(tmp_path / "set", **BARE, **options)[1] for options in advice(refusal(tmp_path / "set")))
    np.testing.assert_array_equal(real[:, 0].ravel(), VALUES[:6].ravel() / 128)
    assert (pairs[:, 0] == pairs[:, 1]).all() and (real[:, 0] != real[:, 1]).any()


@pytest.mark.parametrize(
    "name",
    ["gqrx_20240201_10000{}_433920000_250000_fc.raw", "g00{}_433.92M_250k.cu8", "SDRSharp_{}Z_433920000Hz_IQ.wav"],
)
def test_receivers_name_their_files_with_the_rate_and_frequency(name, tmp_path):
    for n in range(6):
        path = tmp_path / "set" / "AB"[n // 3] / name.format(n)
        wav(path, VALUES[n].reshape(-1, 2), 250_000) if name.endswith("wav") else write(path, (VALUES[n] / 3).tobytes())
    source = read_source(
        tmp_path / "set", tmp_path, amc.Reading(sample_format="cf32" if "gqrx" in name else None, **BARE)
    )
    assert (source.sample_rate, source.frequency) == (250_000, 433_920_000)


def test_classes_at_different_rates_are_brought_to_the_lowest(tmp_path):
    for n, rate in enumerate([48_000] * 3 + [120_000] * 3):
        phase = 2 * np.pi * 3000 * np.arange(rate // 20) / rate
        wav(tmp_path / "set" / "AB"[n // 3] / f"{n}.wav", 64 * np.stack([np.cos(phase), np.sin(phase)], 1), rate)

    def tones(**options):
        source, frames = read(tmp_path / "set", **options)
        peaks = abs(np.fft.fft(frames[:, 0] + 1j * frames[:, 1])).argmax(1)
        return source.sample_rate, [set(peaks[source.labels == label]) for label in (0, 1)]

    assert tones() == (48_000, [{8}, {8}]) and "resampled to 48,000 Hz" in read(tmp_path / "set")[0].understood[1]
    assert tones(sample_rate=24_000) == (24_000, [{16}, {16}])
    assert tones(sample_rate=0) == (None, [{8}, {3}])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("record.grc", b"options: parameters: author\n" * 900),
        ("notes", ("实验室的录音\n" * 900).encode("utf-16")),
        ("journal", ("Запись в лаборатории\n" * 900).encode("cp1251")),
        ("plot.bin", b"\x89PNG\r\n\x1a\n" + VALUES[7].tobytes()),
        ("backup.bin", tar({"a": VALUES[7].tobytes()}, "w:gz")),
        ("old.bin", b"\x28\xb5\x2f\xfd" + VALUES[7].tobytes()),
    ],
)
def test_no_option_makes_samples_of_text_pictures_or_archives(name, content, tmp_path):
    expected = written(tmp_path / "set", [f"{c}/{n}.bin" for c in "AB" for n in range(3)])
    write(tmp_path / "set" / "A" / name, content)
    assert "--sample-format" in refusal(tmp_path / "set")
    source, frames = read(tmp_path / "set", sample_format="cf32")
    np.testing.assert_array_equal(frames, expected)
    assert source.understood[-1] == f"Left out: A/{name}."


@pytest.mark.parametrize(
    ("extension", "pack"),
    [
        (".sigmf.gz", lambda files: gzip.compress(tar(files, "w"))),
        (".sigmf.xz", lambda files: lzma.compress(tar(files, "w"))),
        (".sigmf.zip", zipped),
    ],
)
def test_compressed_sigmf_archives_need_no_option_and_mind_none(extension, pack, tmp_path):
    for n in range(6):
        write(
            tmp_path / "set" / "AB"[n // 3] / f"{n}{extension}",
            pack({f"r/r{k}": v for k, v in sigmf(VALUES[n]).items()}),
        )
    for options in ({}, {"sample_format": "cf32"}):
        source, frames = read(tmp_path / "set", **options)
        np.testing.assert_array_equal(frames, as_frames(VALUES[:6]))
        assert source.classes == ["A", "B"]


def test_a_collection_reads_the_recordings_that_it_lists(tmp_path):
    for n in range(7):
        for extension, content in sigmf(VALUES[n], (0.0, 256.0, "AB"[n % 2]), **{"core:sample_rate": 1e6}).items():
            write(tmp_path / f"r{n}{extension}", content)
    streams = [{"name": f"r{n}", "hash": ""} for n in range(6)]
    write(tmp_path / "all.sigmf-collection", json.dumps({"collection": {"core:streams": streams}}).encode())
    source, frames = read(tmp_path / "all.sigmf-collection")
    np.testing.assert_array_equal(frames, as_frames(VALUES[:6, :512]))
    assert source.sample_rate == 1e6 and facts(source)[0] == list("AABB" * 3)


def test_the_header_before_each_sigmf_capture_is_skipped(tmp_path):
    files = sigmf(VALUES[0], (0, 2560, "A"), (2560, 2560, "B"), **{"core:dataset": "r.dat"})
    meta, data = json.loads(files[".sigmf-meta"]), files[".sigmf-data"]
    meta["captures"] = [{"core:sample_start": n, "core:header_bytes": 6, "core:frequency": 4e8} for n in (0, 2560)]
    write(tmp_path / "r.sigmf-meta", json.dumps(meta).encode())
    write(tmp_path / "r.dat", b"header" + data[: 4 * 2560] + b"header" + data[4 * 2560 :])
    source, frames = read(tmp_path / "r.sigmf-meta")
    starts = {frame.tobytes(): n for n, frame in enumerate(as_frames(VALUES[0]).astype("f"))}
    assert [starts[frame.tobytes()] // 20 for frame in frames] == source.labels.tolist() and source.frequency == 4e8


def test_unsigned_samples_are_centred_alike_in_every_form(tmp_path):
    unsigned, labels = (VALUES[:6] + 128).astype("u1"), np.repeat(["A", "B"], 120)
    np.savez(tmp_path / "arrays.npz", X=unsigned.reshape(-1, 128, 2), y=labels)
    for n, values in enumerate(unsigned):
        name = f"{'AB'[n // 3]}/{n}"
        write(tmp_path / "raw" / f"{name}.cu8", values.tobytes())
        write(tmp_path / "sigmf" / f"{name}.sigmf-data", values.tobytes())
        write(tmp_path / "sigmf" / f"{name}.sigmf-meta", sigmf(VALUES[n], **{"core:datatype": "cu8"})[".sigmf-meta"])
    for name in ("arrays.npz", "raw", "sigmf"):
        np.testing.assert_array_equal(read(tmp_path / name)[1], as_frames(VALUES[:6] + 0.5))


@pytest.mark.parametrize("form", ["npy", "csv", "columns of other names"])
def test_long_signals_in_containers_are_cut_as_captures(form, tmp_path):
    for n in range(6):
        path, (i, q) = at(tmp_path / "set" / "AB"[n // 3] / f"{n}"), VALUES[n].reshape(-1, 2).T / 128
        if form == "npy":
            np.save(path, i + 1j * q)
        else:
            names = ("I", "Q") if form == "csv" else ("ch1", "ch2")
            table = pd.DataFrame({"time": np.arange(len(i)) / 1e6, names[0]: i, names[1]: q})
            table.to_csv(path.with_suffix(".csv"), index=False)
    options = {"iq_key": "ch1,ch2"} if form not in ("npy", "csv") else {}
    assert not options or "--iq-key" in refusal(tmp_path / "set")
    source, frames = read(tmp_path / "set", **options)
    np.testing.assert_array_equal(frames, as_frames(VALUES[:6]))
    assert len(set(source.groups)) == 6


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
    dataset = amc.open_dataset(source := amc.Data(tmp_path / "set", amc.Reading(**BARE)))
    places = [dataset.frames(ids)[:, :, 0] for ids in Split().ids(dataset).values()]
    assert sorted(sorted(set(part[:, 0]) - {3}) for part in places) == [[0], [1], [2]]
    times = [part[part[:, 0] == 3, 1] for part in places]
    assert min(abs(times[a][:, None] - times[b]).min() for a, b in ((0, 1), (0, 2), (1, 2))) == 256

    run = search("ctgnet", dataset, tmp_path / "run", trials=2, epochs=1, settings=TINY)
    assert "min_train_snr" not in run.summary["searched"] and run.by_snr.empty
    assert amc.evaluate(tmp_path / "run", dataset)["accuracy"] == run.summary["test_accuracy"]

    write(tmp_path / "set" / "B" / "new.cfile", (VALUES[0] / 128).astype("<f4").tobytes())
    assert len(amc.open_dataset(source)) > len(dataset)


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
