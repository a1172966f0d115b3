import numpy as np
import pytest
from helpers import quick, toy_cells, write_pickle
from hypothesis import given
from hypothesis import strategies as st
from signals import ORDERS, dataset_of, noisy, qam, sides_of

import amc
from amc.data.options import Selection
from amc.data.selection import choose
from amc.data.splits import Split, shuffle_within_cells, thin
from amc.errors import UserError


def test_parts_are_disjoint_complete_and_stratified(toy):
    ids = Split().ids(toy)
    assert sorted(np.concatenate(list(ids.values()))) == list(range(len(toy)))
    assert [set(np.bincount(toy.cells[part])) for part in ids.values()] == [{48}, {16}, {16}]
    assert not np.array_equal(ids["test"], Split(seed=1).ids(toy)["test"])


@quick
@given(st.lists(st.integers(1, 40), min_size=1, max_size=30), st.integers(0, 2**40))
def test_every_cell_is_within_one_frame_of_its_share(sizes, seed):
    cells = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    parts = Split(seed=seed).assign(np.arange(len(cells)), cells)
    for part, share in enumerate((0.6, 0.2, 0.2)):
        assert (abs(np.bincount(cells[parts == part], minlength=len(sizes)) - share * np.array(sizes)) <= 1).all()


def test_cells_of_one_frame_still_give_the_shares():
    parts = Split().assign(np.arange(500), np.arange(500))
    assert np.bincount(parts) == pytest.approx([300, 100, 100], abs=3)


def test_a_stored_split_never_changes():
    assert "".join(map(str, Split().assign(np.arange(20), np.zeros(20, int)))) == "20020001020100100102"


def test_identical_frames_stay_together_even_across_classes(ray_up, tmp_path):
    cells = toy_cells(20)
    cells["UP", 0][:, 0, 0] = 0.0
    cells["FLAT", 10] = cells["UP", 0].copy()
    cells["FLAT", 10][:, 0, 0] = -0.0
    dataset = amc.open_dataset(write_pickle(tmp_path / "twins.pkl", cells))
    seen = [{frame.tobytes() for frame in dataset.frames(ids)} for ids in Split().ids(dataset).values()]
    assert sum(map(len, seen)) == len(set.union(*seen)) == 160
    assert dataset.info()["duplicates"] == 20


def test_thinning_keeps_the_proportions(toy):
    val = Split().ids(toy)["val"]
    fewer = thin(val, 36)
    assert set(fewer) < set(val) and set(np.bincount(toy.cells[fewer])) == {4}


@pytest.mark.parametrize("text", ["80/20", "80/0/20", "50/20/20", "paper"])
def test_a_split_needs_three_parts(text):
    with pytest.raises(UserError, match="60/20/20"):
        Split.parse(text)


def test_a_small_fraction_keeps_the_shares_of_the_split():
    cells = np.repeat(np.arange(600), 30)
    places = np.arange(len(cells))
    chosen = choose(
        Selection(fraction=0.1), ["a", "b"], cells // 300, cells % 300.0, shuffle_within_cells(places, places, cells, 0)
    )
    assert set(np.bincount(cells[chosen])) == {3}
    assert np.bincount(Split((70, 10, 20)).assign(places, cells)[chosen]) / 1800 == pytest.approx(
        [0.7, 0.1, 0.2], abs=0.02
    )


@quick
@given(st.lists(st.lists(st.integers(1, 300), min_size=3, max_size=12), min_size=2, max_size=5), st.integers(0, 2**32))
def test_groups_of_any_sizes_stay_whole_and_put_every_class_on_every_side(classes, seed):
    sizes = np.concatenate(classes)
    leaders, labels = np.repeat(sizes.cumsum() - sizes, sizes), np.repeat(range(len(classes)), list(map(sum, classes)))
    parts = Split(seed=seed).assign(leaders, labels, labels)
    assert (parts == parts[leaders]).all()
    for label, each in enumerate(classes):
        shares = np.bincount(parts[labels == label], minlength=3) / sum(each)
        assert shares.all() and abs(shares - [0.6, 0.2, 0.2]).max() <= 0.1 + max(each) / sum(each)


@quick
@given(st.integers(0, 2**32), st.booleans())
def test_a_given_split_is_kept_and_validation_comes_from_its_training_part(seed, with_validation):
    rng = np.random.default_rng(seed)
    labels, sides = np.repeat([0, 1], 200), rng.choice([0, 0, 2, with_validation * 1], 400).astype(np.int8)
    parts = Split(seed=seed).assign(np.arange(400), labels, labels, sides)
    assert ((parts == 2) == (sides == 2)).all()
    if with_validation:
        assert (parts == sides).all()
    else:
        assert (parts == 1).sum() == pytest.approx((sides == 0).sum() / 4, abs=2)


def test_continuous_snrs_are_binned_so_that_seeds_and_fractions_work(tmp_path):
    rng = np.random.default_rng(0)
    rows = [(noisy(rng, qam(rng, m), s), c, s) for c, m in ORDERS.items() for s in rng.uniform(-5, 20, 400)]
    dataset = dataset_of(tmp_path, rows)
    assert 5 <= len(dataset.snr_levels) <= 30 and len(np.unique(dataset.snrs)) == 800
    assert 0.4 < (sides_of(dataset, Split()) != sides_of(dataset, Split(seed=1))).mean() < 0.7
    assert len(dataset.select(Selection(fraction=0.25)).ids) == pytest.approx(200, abs=15)
    run = amc.train("lagnet", dataset, tmp_path / "run", epochs=1)
    assert set(run.by_snr.snr) <= set(dataset.snr_levels) and run.by_snr.frames.sum() == run.summary["test_frames"]
