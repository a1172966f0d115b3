"""Using a trained model: on captures, on other datasets, and as ONNX."""

import json
import shutil
import tarfile
import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import sigmf
import soundfile
import torch
from helpers import quick, toy_cells, write_pickle
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import resample_poly

import amc
from amc.data.formats.captures.recording import Recording
from amc.deploy import framing
from amc.deploy.predict import tally
from amc.dsp.front_end import finding
from amc.dsp.front_end.feeding import Feeding
from amc.errors import UserError
from amc.evaluation.temperature import fit_temperature
from amc.models.class_names import match_classes
from amc.options import PredictOptions

SETTINGS = {"width": 8, "filters": 4, "blocks": 0, "batch_size": 32}


@pytest.fixture(scope="module")
def model(toy, tmp_path_factory):
    return amc.train("lagnet", toy, tmp_path_factory.mktemp("run"), epochs=6, settings=SETTINGS).folder.location


def tones(*frequencies, samples=320):
    signal = np.concatenate([np.exp(2j * np.pi * f * np.arange(samples)) for f in frequencies])
    noise = np.random.default_rng(0).normal(0, 0.2, (len(signal), 2)) @ [1, 1j]
    return (signal + noise).astype(np.complex64)


def predicted(model, capture, tmp_path, **options):
    amc.predict(model, capture, tmp_path / "out.parquet", **options)
    return pd.read_parquet(tmp_path / "out.parquet")


def write_sigmf(stem, samples, captures=(0,), annotations=()):
    samples.tofile(f"{stem}.sigmf-data")
    meta = {
        "global": {"core:datatype": "cf32_le", "core:version": "1.2.0", "core:sample_rate": 1e6},
        "captures": [{"core:sample_start": start} for start in captures],
        "annotations": list(annotations),
    }
    stem.with_suffix(".sigmf-meta").write_text(json.dumps(meta))
    return stem.with_suffix(".sigmf-meta")


def test_frames_are_named_at_any_gain_and_in_any_format(model, tmp_path):
    signal = tones(-0.15, 0.15)[:-5]
    signal.tofile(tmp_path / "a.cf32")
    table = predicted(model, tmp_path / "a.cf32", tmp_path)
    assert list(table) == ["start", "predicted", "confidence"]
    assert list(table.start) == list(range(0, 608, 32))
    assert list(table.predicted) == ["DOWN"] * 10 + ["UP"] * 9
    (signal * 1e-12).tofile(tmp_path / "weak.cfile")
    (signal.view(np.float32) * 9000).astype("<i2").tofile(tmp_path / "b.bin")
    for name, options in {"weak.cfile": {}, "b.bin": {"sample_format": "cs16"}}.items():
        pd.testing.assert_frame_equal(predicted(model, tmp_path / name, tmp_path, **options), table, atol=1e-3)
    pd.testing.assert_frame_equal(amc.predict(model, tmp_path / "a.cf32", tmp_path / "out.csv"), table)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv"), table, check_dtype=False)


def test_a_model_of_raw_frames_gets_them_at_the_level_it_knows(toy, tmp_path):
    amc.train("lagnet", toy, tmp_path / "run", epochs=2, settings=SETTINGS | {"normalize": False})
    tables = []
    for gain in (1, 1e-6):
        (gain * tones(0.15)).tofile(tmp_path / "a.cf32")
        tables.append(predicted(tmp_path / "run", tmp_path / "a.cf32", tmp_path))
    pd.testing.assert_frame_equal(*tables, atol=1e-4)


def test_resampling_restores_the_rate_that_the_model_knows(model, tmp_path):
    tones(0.015, samples=3200).tofile(tmp_path / "a.cf32")
    assert set(predicted(model, tmp_path / "a.cf32", tmp_path).predicted) == {"FLAT"}
    table = predicted(model, tmp_path / "a.cf32", tmp_path, resample="8/80")
    assert set(table.predicted) == {"UP"} and list(table.start) == list(range(0, 3200, 320))


@quick
@given(st.integers(1, 9), st.integers(1, 30), st.integers(1, 40), st.integers(20, 300))
def test_pieces_hold_the_frames_of_the_whole_resampled_capture(up, down, hop, piece):
    signal, ratio = tones(0.01, samples=700), Fraction(up, down)
    whole = Recording(name="", data=None, edges=[0, 700], read=lambda at, n: signal[at : at + n], metadata={})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(framing, "PIECE_SAMPLES", piece)
        frames = np.concatenate([each.frames() for each in framing.pieces(whole, 16, hop, ratio, Feeding(), ())])
    expected = resample_poly(signal, up, down)[: 700 * up // down]
    expected = np.lib.stride_tricks.sliding_window_view(expected, 16)[::hop]
    np.testing.assert_allclose(frames[:, 0] + 1j * frames[:, 1], expected, atol=1e-5)


def test_memory_does_not_grow_with_the_capture(model, tmp_path, monkeypatch):
    monkeypatch.setattr(framing, "PIECE_SAMPLES", 2**14)
    monkeypatch.setattr(finding, "_BLOCK_ROWS", 16)
    tones(0.15, samples=2**19).tofile(tmp_path / "a.cf32")
    tracemalloc.start()
    counts = tally(PredictOptions(model_dir=model, recording=tmp_path / "a.cf32", out=tmp_path / "out.parquet"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert counts.frames.UP == 2**14 and peak < 2**21


def test_annotations_go_to_a_new_valid_recording_and_no_frame_spans_a_break(model, tmp_path):
    theirs = {"core:sample_start": 5, "core:sample_count": 10, "core:label": "theirs"}
    meta = write_sigmf(tmp_path / "a", tones(-0.15, 0.15, samples=330), (0, 330), [theirs])
    before, new = meta.read_bytes(), tmp_path / "labelled" / "b.sigmf-meta"
    table = predicted(model, meta, tmp_path, annotations=new)
    assert list(table.start) == [*range(0, 320, 32), *range(330, 650, 32)]
    written = sigmf.sigmffile.fromfile(new)
    written.validate()
    notes = [(n["core:sample_start"], n["core:sample_count"], n["core:label"]) for n in written.get_annotations()]
    assert notes == [(0, 320, "DOWN"), (5, 10, "theirs"), (330, 320, "UP")]
    assert len(written.read_samples()) == 660
    for taken in (meta, new):
        with pytest.raises(UserError, match="exists"):
            predicted(model, meta, tmp_path, annotations=taken)
    assert meta.read_bytes() == before


@pytest.mark.parametrize("large", [False, True])
def test_a_folder_gives_what_its_captures_give_and_only_a_large_one_uses_ray(large, model, tmp_path, monkeypatch):
    connections, connect = [], amc.cluster.connect
    monkeypatch.setattr(amc.cluster, "connect", lambda: connections.append(1) or connect())
    if large:
        monkeypatch.setattr("amc.deploy.predict.RAY_SAMPLES", 0)
    folder = tmp_path / "captures"
    (folder / "day 2").mkdir(parents=True)
    tones(0.15, 0).tofile(folder / "=1+1.cf32")
    tones(0, samples=5).tofile(folder / "short.cf32")
    (folder / "notes.txt").write_text("at noon")
    write_sigmf(folder / "day 2" / "b", tones(-0.15))
    with tarfile.open(folder / "c.sigmf", "w") as archive:
        archive.add(folder / "day 2", "c")
    amc.predict(model, folder, tmp_path / "all.csv", annotations=tmp_path / "labelled")
    tables = dict(list(pd.read_csv(tmp_path / "all.csv").groupby("recording", sort=False)))
    assert list(tables) == ["'=1+1.cf32", "c.sigmf/c/b.sigmf-meta", "day 2/b.sigmf-meta"]
    for rows, file in zip(tables.values(), ("=1+1.cf32", "c.sigmf", "day 2/b.sigmf-data"), strict=True):
        alone = predicted(model, folder / file, tmp_path)
        pd.testing.assert_frame_equal(rows[list(alone)].reset_index(drop=True), alone, check_dtype=False, atol=1e-5)
    counts = [len(sigmf.sigmffile.fromfile(m).read_samples()) for m in sorted(tmp_path.glob("labelled/**/*-meta"))]
    assert counts == [640, 320, 320] and len(connections) == large


def test_a_wav_file_is_classified_and_annotated_with_its_rate(model, tmp_path):
    signal = tones(-0.15, 0.15) / 2
    soundfile.write(tmp_path / "a.wav", signal.view(np.float32).reshape(-1, 2), 48_000, "FLOAT")
    table = predicted(model, tmp_path / "a.wav", tmp_path, annotations=tmp_path / "b.sigmf-meta")
    assert list(table.predicted) == ["DOWN"] * 10 + ["UP"] * 10
    written = sigmf.sigmffile.fromfile(tmp_path / "b.sigmf-meta")
    np.testing.assert_array_equal(written.read_samples(), signal)
    assert written.get_global_field("core:sample_rate") == 48_000

    soundfile.write(tmp_path / "mono.wav", tones(0.15).real / 2, 48_000)
    with pytest.raises(UserError, match="--layout real"):
        predicted(model, tmp_path / "mono.wav", tmp_path)
    assert set(predicted(model, tmp_path / "mono.wav", tmp_path, layout="real").predicted) == {"UP"}


@pytest.mark.parametrize(
    ("name", "samples", "options", "cause"),
    [
        ("a.cf32", tones(0, samples=31), {}, "Shorter than one frame"),
        ("a.cf32", np.append(tones(0), np.full(32, np.nan, np.complex64)), {}, "Sample 320 of a.cf32 is NaN"),
        ("a.bin", tones(0), {}, "--sample-format"),
        ("a.sigmf-data", tones(0), {}, "a.sigmf-meta, which describes"),
        ("a.cf32", tones(0), {"resample": "fast"}, "8/100"),
    ],
)
def test_a_bad_capture_is_named_and_an_earlier_table_stays(name, samples, options, cause, model, tmp_path):
    samples.tofile(tmp_path / name)
    (tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(UserError, match=cause):
        amc.predict(model, tmp_path / name, tmp_path / "out.csv", **options)
    assert (tmp_path / "out.csv").read_text() == "earlier" and len(list(tmp_path.iterdir())) == 2


def test_the_temperature_undoes_overconfidence_and_is_stored(model):
    torch.manual_seed(0)
    logits = 2 * torch.randn(5000, 4)
    labels = torch.multinomial(logits.softmax(1), 1).squeeze(1)
    assert fit_temperature(3 * logits, labels) == pytest.approx(3, rel=0.1)
    run = amc.Run.open(model)
    test = run.predictions
    assert run.best.temperature != 1
    assert test.confidence.mean() == pytest.approx((test.true == test.predicted).mean(), abs=0.08)


def test_classes_are_matched_by_name(model, tmp_path):
    theirs, ours = ["16QAM", "psk-8", "AM-DSB-SC", "2PSK"], ["QAM16", "8PSK", "AM-DSB", "BPSK"]
    assert match_classes(theirs, ours) == {"16QAM": "QAM16", "psk-8": "8PSK", "2PSK": "BPSK"}
    names = {"DOWN": "d-own", "FLAT": "A", "UP": "up"}
    cells = {(names[name], snr): frames for (name, snr), frames in toy_cells(seed=1).items() if snr == 10}
    scores = amc.evaluate(model, write_pickle(tmp_path / "other.pkl", cells), split="all")
    assert (scores["unmatched"], scores["frames"]) == (["A"], 160) and scores["accuracy"] > 0.95


def test_loading_a_model_runs_no_code_from_its_folder(model, tmp_path):
    folder = shutil.copytree(f"{model}/best", tmp_path / "best")
    (folder / "net.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    described = json.loads((folder / "model.json").read_text())
    for name in ("net.py:Net@0123456789abcdef", f"{folder}/net.py:Net"):
        (folder / "model.json").write_text(json.dumps(described | {"model": name}))
        with pytest.raises(UserError, match=r"--code|no model named"):
            amc.Classifier.load(folder)
    assert not (tmp_path / "ran").exists()
