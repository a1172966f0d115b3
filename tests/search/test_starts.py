"""Searches that start from trained weights, from earlier runs, or from several configurations."""

import shutil

import pytest
import torch
from helpers import TINY, summary_of, toy_cells, write_pickle

import amc
from amc.errors import UserError
from amc.models.classifier import Classifier
from tune import confirm, search

RECIPE = {"batch_size": 32}


@pytest.fixture(scope="module")
def earlier(toy, tmp_path_factory):
    return amc.train("ctgnet", toy, tmp_path_factory.mktemp("earlier"), epochs=5, settings=TINY | {"lr": 0.0123})


@pytest.mark.slow
def test_every_trial_starts_from_the_weights_and_every_output_says_so(earlier, toy, tmp_path):
    weights = shutil.copytree(earlier.folder.location, tmp_path / "weights")
    options = {"init": weights, "epochs": 1, "parallel": 1, "settings": RECIPE | {"lr": 1e-9}}
    run = search("ctgnet", toy, tmp_path / "run", trials=1, **options)
    assert run.summary["val_accuracy"] == pytest.approx(earlier.summary["val_accuracy"], abs=0.1)
    assert run.summary["init"] == str(weights) and "width" not in run.summary["searched"]["ctgnet"]
    assert "trained weights" in summary_of(run) and "trained weights" in (tmp_path / "run/report.html").read_text()
    torch.testing.assert_close(Classifier.load(tmp_path / "run/init").state_dict(), earlier.best.state_dict())

    shutil.rmtree(weights)
    run = search("ctgnet", toy, tmp_path / "run", trials=2, **options)
    assert list(run.trials.init) == [str(weights)] * 2 and set(run.trials.width) == {8}
    confirmed = confirm(tmp_path / "run", seeds=2, finalists=1, parallel=1)
    assert confirmed.tables["scores"].test_accuracy.min() > 0.6 and "trained weights" in confirmed.describe()


def test_weights_that_do_not_fit_the_search_are_refused(earlier, toy, tmp_path):
    weights = earlier.folder.location
    with pytest.raises(UserError, match="ctgnet"):
        search("lagnet", toy, tmp_path / "run", init=weights)
    with pytest.raises(UserError, match="width=8"):
        search("ctgnet", toy, tmp_path / "run", init=weights, settings={"width": 16})
    with pytest.raises(UserError, match="no complete trial of lagnet"):
        search("lagnet", toy, tmp_path / "run", start_from=weights)
    assert not (tmp_path / "run").exists()


def test_an_earlier_winner_and_then_the_listed_starts_come_first_on_other_data(earlier, ray_up, tmp_path):
    source = write_pickle(tmp_path / "other.pkl", toy_cells(20, length=64, seed=1))
    (tmp_path / "space.toml").write_text(
        "search_recipe = false\nlr = { low = 1e-3, high = 1e-2 }\n[[start]]\nlr = 2e-3\n[[start]]\nlr = 4e-3"
    )
    options = {"space": tmp_path / "space.toml", "settings": TINY, "epochs": 1, "parallel": 1}
    run = search("ctgnet", source, tmp_path / "run", start_from=[earlier.folder.location], trials=4, **options)
    assert list(run.trials.lr) == [1e-3, 0.0123, 2e-3, 4e-3] and run.trials.init.isna().all()
    assert f"--from={earlier.folder}" in run.summary["command"]
