"""Augmentation keeps the labels, and classes weigh equally."""

import numpy as np
import pytest
from helpers import quick, summary_of
from hypothesis import given
from hypothesis import strategies as st
from signals import dataset_of, noisy, qam

import amc
from amc.data.splits import Split
from amc.data.splits.balance import equalised, thin_evenly
from amc.training.harmless import merging_transforms
from tune import search

TIME = np.arange(128)
MERGED = {
    "flip": lambda rng, way: np.exp(
        1j * (way * rng.uniform(0.003, 0.007) * (TIME - rng.uniform(50, 78)) ** 2 + 7 * rng.random())
    ),
    "rotate": lambda rng, way: rng.choice([-1, 1], 16).repeat(8) * (1 if way > 0 else 1j),
    "shift": lambda rng, way: qam(rng, 4) * ((abs(TIME - 64) < 32) == (way > 0)),
}


def two_ways(folder, transform):
    rng = np.random.default_rng(0)
    ways = [("one", 1), ("other", -1)] * 200
    return dataset_of(folder, [(noisy(rng, MERGED[transform](rng, way), 12), name, 12) for name, way in ways])


@pytest.mark.parametrize("transform", MERGED)
def test_only_the_transform_that_merges_two_classes_is_found(transform, tmp_path):
    dataset = two_ways(tmp_path, transform)
    also = ["carrier_offset"] if transform == "rotate" else []  # It turns the phase too.
    assert merging_transforms(dataset, Split().ids(dataset)["train"]) == {
        name: ["one", "other"] for name in (transform, *also)
    }


@pytest.mark.parametrize("seed", range(4))
def test_none_is_found_among_modulations_even_where_few_frames_are_independent(seed, tmp_path):
    rng, rows = np.random.default_rng(seed), []
    for name, order in {"16QAM": 16, "64QAM": 64}.items():
        signal = noisy(rng, qam(rng, order, 16_128), 18)
        rows += [(signal[start : start + 128], name, 18) for start in rng.integers(16_000, size=1000)]
    dataset = dataset_of(tmp_path, rows)
    assert merging_transforms(dataset, Split().ids(dataset)["train"]) == {}


@pytest.mark.slow
def test_up_and_down_chirps_are_told_apart_by_default_and_in_every_trial(ray_up, tmp_path):
    dataset, said = two_ways(tmp_path, "flip"), "flip is left out, since it would make frames of one and other alike"
    run = amc.train("lagnet", dataset, tmp_path / "training")
    assert run.summary["test_accuracy"] > 0.97 and said in summary_of(run)
    run = search("lagnet", dataset, tmp_path / "search", trials=3, parallel=1)
    assert not run.trials.flip.any() and run.trials.val_accuracy[:2].min() > 0.97 and said in summary_of(run)


def test_a_rare_class_is_learned_and_every_recall_is_shown(tmp_path):
    rng = np.random.default_rng(0)
    rows = [(noisy(rng, qam(rng, m), 10), c, 10) for c, m, n in (("QPSK", 4, 950), ("BPSK", 2, 50)) for _ in range(n)]
    dataset = dataset_of(tmp_path, rows)
    run = amc.train("lagnet", dataset, tmp_path / "run", epochs=6)
    assert run.by_class.recall.min() >= 0.9 and not run.summary["warnings"]
    assert "Always answering QPSK would score 95.00%" in summary_of(run) and "Recall: " in summary_of(run)
    scores = amc.evaluate(tmp_path / "run", dataset)
    assert scores["majority"] == 0.95 and list(scores["by_class"].values()) == list(run.by_class.recall)

    (tmp_path / "alike").mkdir()
    alike = dataset_of(tmp_path / "alike", [(noisy(rng, qam(rng, 4), 10), name, 10) for _, name, _ in rows])
    idle = amc.train("lagnet", alike, tmp_path / "idle", epochs=1)
    assert idle.summary["val_accuracy"] < 0.8 and "which is 50.0% here" in idle.summary["warnings"][0]


@quick
@given(st.lists(st.integers(1, 3000), min_size=2, max_size=8), st.integers(16, 500))
def test_classes_get_equal_weight_and_a_sample_keeps_the_rare_ones(counts, sample):
    labels = np.repeat(range(len(counts)), counts)
    ids = np.arange(len(labels))
    pool, weights = equalised(ids, labels)
    if max(counts) <= 1.1 * min(counts) + 3:
        assert pool is ids and weights is None
    else:
        assert np.bincount(labels[pool]) * weights == pytest.approx(len(pool) / len(counts), rel=1e-5)
        assert set(pool) == set(ids) and len(pool) <= 2 * len(ids)
        fewer = np.bincount(labels[thin_evenly(ids, sample, labels)])
        assert fewer.sum() <= sample and (fewer >= np.minimum(counts, sample // len(counts))).all()
