"""Frames that share samples or a clean signal stay on one side, and nothing else is grouped."""

import json

import numpy as np
import pytest
from helpers import quick
from hypothesis import given, settings
from hypothesis import strategies as st
from signals import ORDERS, dataset_of, noisy, qam, sides_of

import amc
from amc.data.index import check_sound
from amc.data.splits import Split
from amc.errors import UserError

few = settings(quick, max_examples=8)
seeds = st.integers(0, 2**32 - 1)


def shuffled(rng, rows, tags):
    order = rng.permutation(len(rows))
    return [rows[n] for n in order], np.array(tags)[order]


def assert_together(sides, origins):
    assert all(len(set(sides[origins == origin]) - {-1}) == 1 for origin in np.unique(origins))
    assert np.bincount(sides[sides >= 0]) / len(sides) == pytest.approx([0.6, 0.2, 0.2], abs=0.07)


@few
@given(seeds, st.booleans())
def test_a_clean_frame_under_several_noises_stays_on_one_side(tmp_path_factory, seed, turned):
    rng, rows, origins = np.random.default_rng(seed), [], []
    for origin, (name, order) in enumerate(list(ORDERS.items()) * 40):
        clean = qam(rng, order)
        for snr in range(4, 20, 3):
            rows.append((noisy(rng, clean * np.exp(2j * np.pi * rng.random() * turned), snr), name, snr))
            origins.append(origin)
    rows, origins = shuffled(rng, rows, origins)
    dataset = dataset_of(tmp_path_factory.mktemp("set"), rows)
    assert dataset.info()["grouped_by"] == ["noisy copies"]
    assert_together(sides_of(dataset, Split(seed=seed)), origins)


@few
@given(seeds)
def test_copies_with_another_gain_and_phase_stay_on_one_side(tmp_path_factory, seed):
    rng, rows, origins = np.random.default_rng(seed), [], []
    for origin, (name, order) in enumerate(list(ORDERS.items()) * 50):
        frame = noisy(rng, qam(rng, order), -5)
        rows += [((frame * gain).astype(np.complex64), name, -5) for gain in (1, 0.01, 3j, rng.random() - 1j)]
        origins += [origin] * 4
    rows, origins = shuffled(rng, rows, origins)
    assert_together(sides_of(dataset_of(tmp_path_factory.mktemp("set"), rows), Split(seed=seed)), origins)


@settings(few, max_examples=12)
@given(seeds, st.sampled_from([None, 8, 32, 64, 100, 120]))
def test_frames_that_overlap_by_any_amount_and_in_any_order_share_no_sample_across_sides(tmp_path_factory, seed, hop):
    rng, rows, places = np.random.default_rng(seed), [], []
    for label, (name, order) in enumerate(ORDERS.items()):
        starts = rng.integers(12_000, size=600) if hop is None else hop * np.arange(600)
        signal = noisy(rng, qam(rng, order, starts.max() + 128), 15)
        rows += [(signal[start : start + 128], name, 15) for start in starts]
        places += list(starts + 10**6 * label)
    rows, places = shuffled(rng, rows, places)
    sides = sides_of(dataset_of(tmp_path_factory.mktemp("set"), rows), Split(seed=seed))
    assert np.bincount(sides[sides >= 0]) / (sides >= 0).sum() == pytest.approx([0.6, 0.2, 0.2], abs=0.1)
    assert (sides >= 0).mean() > 0.7
    kept = np.flatnonzero(sides >= 0)
    apart = abs(places[kept, None] - places[kept])[sides[kept, None] != sides[kept]]
    assert apart.min() > 128 - 5


@few
@given(seeds)
def test_frames_that_resemble_each_other_by_chance_keep_the_split_of_independent_ones(tmp_path_factory, seed):
    rng = np.random.default_rng(seed)
    makers = {
        "BPSK": lambda: qam(rng, 2),
        "QPSK": lambda: qam(rng, 4),
        "silent AM": lambda: np.full(128, np.exp(2j * np.pi * rng.random())),
        "tone": lambda: np.exp(2j * np.pi * (rng.uniform(0.01, 0.02) * np.arange(128) + rng.random())),
    }
    rows = [(noisy(rng, make(), snr), name, snr) for name, make in makers.items() for snr in (0, 18) * 200]
    dataset = dataset_of(tmp_path_factory.mktemp("set"), rows)
    assert dataset.info()["grouped_by"] == [] and (dataset.leaders == np.arange(len(rows))).all()


def test_frames_of_zeros_do_not_bend_the_split(tmp_path):
    rng = np.random.default_rng(0)
    rows = [(noisy(rng, qam(rng, m), 10) * (n % 3 > 0), c, 10) for c, m in ORDERS.items() for n in range(150)]
    assert np.bincount(sides_of(dataset_of(tmp_path, rows), Split())).tolist() == [180, 60, 60]


def test_a_class_that_cannot_be_split_is_named_with_what_settles_it(tmp_path):
    rng = np.random.default_rng(0)
    preamble = qam(rng, 4)
    rows = [(noisy(rng, preamble, 10), "preamble", 10) for _ in range(60)]
    rows += [(noisy(rng, qam(rng, 4), 10), "QPSK", 10) for _ in range(60)]
    with pytest.raises(UserError, match=r"class preamble would have no .* 1 group of noisy copies.*--group none"):
        amc.train("lagnet", dataset_of(tmp_path, rows), tmp_path / "run")
    assert not (tmp_path / "run").exists()
    assert np.bincount(sides_of(dataset_of(tmp_path, rows, group="none"), Split())).tolist() == [72, 24, 24]


def test_a_leaky_dataset_of_format_version_1_opens_but_is_not_trained_on(tmp_path):
    rng = np.random.default_rng(0)
    clean = [(qam(rng, order), name) for name, order in list(ORDERS.items()) * 30]
    path = dataset_of(tmp_path, [(noisy(rng, x, s), c, s) for x, c in clean for s in (8, 12, 16)], group="none").path
    manifest = json.loads((path / "manifest.json").read_text())
    del manifest["checksums"]
    (path / "manifest.json").write_text(json.dumps(manifest | {"format_version": 1}))
    old = amc.open_dataset(path)
    assert len(old) == 180
    with pytest.raises(UserError, match=r"noisy copies that would leak\. Prepare it again"):
        check_sound(old)


@pytest.mark.parametrize("file", ["shard-00000.arrow", "index.arrow"])
def test_a_file_that_is_partly_zeroed_is_named(tmp_path, file):
    rng = np.random.default_rng(0)
    path = dataset_of(tmp_path, [(noisy(rng, qam(rng, m), 10), c, 10) for c, m in list(ORDERS.items()) * 100]).path
    content = bytearray((path / file).read_bytes())
    content[len(content) // 3 : len(content) // 3 + 512] = bytes(512)
    (path / file).write_bytes(content)
    with pytest.raises(UserError, match=f"{file} is missing or damaged"):
        amc.open_dataset(path)


@settings(few, max_examples=3)
@given(seeds)
def test_overlapping_frames_of_heavily_oversampled_signals_stay_on_one_side(tmp_path_factory, seed):
    rng, rows, origins = np.random.default_rng(seed), [], []
    for origin in range(60):
        band = abs(np.fft.fftfreq(1024)) < rng.uniform(0.01, 0.04)
        signal = np.fft.ifft(np.fft.fft(noisy(rng, np.zeros(1024), 0)) * band)
        rows += [(signal[start : start + 128], "ab"[origin % 2], 10) for start in range(0, 740, 37)]
        origins += [origin] * 20
    rows, origins = shuffled(rng, rows, origins)
    assert_together(sides_of(dataset_of(tmp_path_factory.mktemp("set"), rows), Split(seed=seed)), origins)
