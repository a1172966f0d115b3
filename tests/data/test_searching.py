"""Captures pass through the front end on their way to a dataset, and a model is later fed alike."""

import json

import numpy as np
import pytest
from signals import qam
from sources import at, read, refusal

import amc
from bench.scenes import noise

ORDERS = {"BPSK": 2, "QPSK": 4}


def burst(rng, order, slower, centre, samples=2**16):
    """On the air in the second quarter, at 8 × `slower` samples per symbol."""
    from scipy.signal import resample_poly

    capture, on = 0.1 * noise(rng, samples), np.arange(samples // 4, samples // 2)
    capture[on] += resample_poly(qam(rng, order, len(on)), slower, 1)[: len(on)] * np.exp(2j * np.pi * centre * on)
    return capture


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("captures")
    for name, order in ORDERS.items():
        for number, slower in enumerate([1, 1, 3, 1, 2]):
            burst(rng, order, slower, rng.uniform(-0.4, 0.4)).tofile(at(folder / name / f"{number}.cf32"))
    noise(rng, 2**16).tofile(folder / "QPSK" / "empty.cf32")
    return folder


def test_silence_is_left_out_and_each_signal_is_centred_at_one_bandwidth(folder):
    source, frames = read(folder)
    assert source.front_end == ("gate", "centre", "resample") and "empty.cf32 (no signal)" in source.understood[-1]
    x = frames[:, 0] + 1j * frames[:, 1]
    assert np.mean(abs(x) ** 2, 1).min() > 0.3
    for group in np.unique(source.groups):
        turn = np.mean(x[source.groups == group, 2:] * x[source.groups == group, :-2].conj())
        assert abs(np.angle(turn)) < 0.06 and 0.75 < abs(turn) < 0.92


def test_each_step_can_be_turned_off(folder):
    bare, frames = read(folder, front_end=("none",))
    assert len(frames) == 11 * 512 and bare.front_end == ()
    gated = read(folder, front_end=("gate",))[1]
    assert len(gated) == pytest.approx(10 * 128, abs=20) and {*map(bytes, gated)} < {*map(bytes, frames)}
    assert "--front-end takes" in refusal(folder, front_end=("loud",))


def test_a_model_is_fed_as_it_was_trained_and_answers_none_in_silence(folder, tmp_path):
    amc.train("lagnet", folder, tmp_path / "run", epochs=12, settings={"batch_size": 32})
    burst(np.random.default_rng(1), 2, 4, 0.31).tofile(capture := tmp_path / "new.cf32")
    table = amc.predict(tmp_path / "run", capture)
    assert list(table.start) == list(range(0, 2**16, 128))
    on, off = table[table.start.between(17_000, 32_000)], table[~table.start.between(15_500, 33_500)]
    assert (on.predicted == "BPSK").mean() > 0.9 and set(off.predicted) == {"none"} and off.confidence.isna().all()
    assert "none" not in set(amc.predict(tmp_path / "run", capture, front_end="none").predicted)
    assert list(amc.identify(capture, model=tmp_path / "run").predicted) == ["BPSK"]


def test_annotations_with_frequency_edges_are_cut_out_of_their_bands(tmp_path):
    rng, time, places = np.random.default_rng(0), np.arange(2**14), {"BPSK": 0.3, "QPSK": -0.2}
    sent = {name: qam(rng, order, len(time)) for name, order in ORDERS.items()}
    sum(sent[c] * np.exp(2j * np.pi * f * time) for c, f in places.items()).astype("<c8").tofile(
        tmp_path / "a.sigmf-data"
    )
    notes = [
        {"core:sample_start": 0, "core:label": name}
        | {"core:freq_lower_edge": (99.9 + place) * 1e6, "core:freq_upper_edge": (100.1 + place) * 1e6}
        for name, place in places.items()
    ]
    meta = {
        "global": {"core:datatype": "cf32_le", "core:sample_rate": 1e6},
        "captures": [{"core:sample_start": 0, "core:frequency": 100e6}],
    }
    (tmp_path / "a.sigmf-meta").write_text(json.dumps(meta | {"annotations": notes}))
    source, frames = read(tmp_path / "a.sigmf-meta")
    for label, name in enumerate(source.classes):
        second = frames[source.labels == label][1]
        assert np.mean(abs(second[0] + 1j * second[1] - sent[name][128:256]) ** 2) < 0.01
    assert "overlap at sample 0" in refusal(tmp_path / "a.sigmf-meta", front_end=("none",))
