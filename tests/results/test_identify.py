"""Naming the signals of a capture with the shipped model, and robustness to real radios."""

import numpy as np
import pandas as pd
import pytest
import sigmf
import soundfile
from helpers import TINY, run, summary_of

import amc
from amc.deploy.novelty import Exemplars
from amc.errors import UserError
from amc.storage import Folder
from bench.identify import example
from bench.scenes import noise


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    example(path := tmp_path_factory.mktemp("captures") / "=five.cs8")
    return path


def test_one_command_lists_boxes_and_annotates_each_signal(capture, tmp_path):
    outputs = ["--out", tmp_path / "a.csv", "--plot", tmp_path / "a.png", "--annotations", tmp_path / "a.sigmf-meta"]
    shown = run("amc", "identify", capture, *outputs).stdout
    table = pd.read_csv(tmp_path / "a.csv")
    assert list(table.family) == ["PSK", "FSK", "OFDM", "OOK", "PSK"] and set(table.recording) == {"'=five.cs8"}
    assert list(table.centre) == pytest.approx([-0.3, 0.05, 0.32, -0.08, 0.12], abs=0.01)
    assert list(table.predicted[[0, 4]]) == ["QPSK", "BPSK"] and table.centre_hz.isna().all()
    assert len(shown.splitlines()) == 6 and (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    written = sigmf.sigmffile.fromfile(tmp_path / "a.sigmf-meta")
    written.validate()
    assert [note["core:label"] for note in written.get_annotations()] == list(table.predicted)


def test_places_are_in_hertz_where_the_capture_has_a_rate(capture, tmp_path):
    name = tmp_path / "SDRSharp_1Z_433920000Hz_IQ.wav"
    soundfile.write(name, np.fromfile(capture, np.int8).reshape(-1, 2) / 128, 250_000)
    table = amc.identify(name, annotations=tmp_path / "a.sigmf-meta")
    assert list(table.centre_hz) == pytest.approx(list(433.92e6 + 250e3 * table.centre), abs=1)
    first = sigmf.sigmffile.fromfile(tmp_path / "a.sigmf-meta").get_annotations()[0]
    assert first["core:freq_upper_edge"] - first["core:freq_lower_edge"] == pytest.approx(table.bandwidth_hz[0])


@pytest.mark.parametrize("gain", [0, 1])
def test_silence_gives_no_signal_and_no_frame_of_it_a_class(gain, tmp_path):
    (gain * noise(np.random.default_rng(0), 2**15, "spike")).tofile(path := tmp_path / "a.cf32")
    assert amc.identify(path, out=tmp_path / "a.parquet").empty and "snr" in pd.read_parquet(tmp_path / "a.parquet")
    assert set(amc.predict("general", path).predicted) == {"none"}


def test_a_capture_that_is_too_short_or_damaged_is_named_and_nothing_is_written(tmp_path):
    for samples, cause in (
        (np.ones(4000), "Too short"),
        (np.r_[np.ones(5000), np.nan, np.ones(5000)], "5,000 of a.cf32"),
    ):
        samples.astype(np.complex64).tofile(tmp_path / "a.cf32")
        with pytest.raises(UserError, match=cause):
            amc.identify(tmp_path / "a.cf32", out=tmp_path / "a.csv")
    assert not (tmp_path / "a.csv").exists()


def test_a_run_shows_its_robustness_and_can_be_validated_for_the_field(toy, tmp_path):
    plain = amc.train("ctgnet", toy, tmp_path / "plain", epochs=3, settings=TINY | {"lr": 0.01})
    offsets = plain.robustness.query("fault == 'carrier_offset'").accuracy
    assert offsets.iloc[0] > 0.9 and offsets.iloc[0] >= offsets.iloc[-1]
    assert "against carrier offset" in (tmp_path / "plain" / "report.html").read_text()
    field = amc.train("ctgnet", toy, tmp_path / "field", epochs=1, settings=TINY, impair=True)
    assert field.summary["config"]["carrier_offset"] == 0.02 and "Validation frames were impaired" in summary_of(field)


def test_impaired_validation_frames_are_the_same_for_any_batch_size(feed, monkeypatch):
    from helpers import build

    from amc.training import validation

    classifier, ids, seen = build("lagnet", 32, 3, impair_validation=True), np.arange(700), []
    for size in (50, 300):
        monkeypatch.setattr(validation, "scoring_batch", lambda *_, size=size: size)
        seen.append(np.concatenate(list(validation.Validation(classifier, feed, ids, bfloat16=False).batches())))
    np.testing.assert_array_equal(*seen)
    assert 0.1 < np.mean((seen[0] - feed.dataset.frames(ids)) ** 2) / np.mean(seen[0] ** 2) < 2


def test_signals_that_lie_where_no_exemplar_does_are_unknown_and_few_others(tmp_path):
    rng, labels = np.random.default_rng(0), np.arange(2000) % 4
    centres, spreads = 8 * np.eye(6), np.array([0.5, 0.5, 1, 1])
    known, fresh = centres[labels] + spreads[labels, None] * rng.normal(size=(2, 2000, 6))
    Exemplars.fit(known, labels).save(Folder.at(tmp_path))
    stored = Exemplars.load(Folder.at(tmp_path))
    assert 0.02 < stored.unknown(fresh).mean() < 0.06
    assert stored.unknown(centres[:2].mean(0) + 0.5 * rng.normal(size=(200, 6))).mean() > 0.95
    assert Exemplars.load(Folder.at(tmp_path / "other")) is None
