"""What the first release wrote still opens, scores the same, and can be reported on, confirmed and continued.

The archive was written by commit c90cde6 from `toy_cells(30)`: `amc prepare`, `amc train`, a finished
`tune.search auto`, and a `tune.search ctgnet` that got Ctrl-C in its second trial. Never write it again.
"""

import json
import tarfile
from pathlib import Path

import pandas as pd
import pytest
import torch
from helpers import table, timeless, toy_cells, write_pickle

import amc
from amc.errors import UserError
from tune import confirm, report, search

SMALL = {"width": 8, "heads": 2, "encoder_layers": 1, "sage_layers": 1, "batch_size": 32}


@pytest.fixture
def old(ray_up, tmp_path):
    with tarfile.open(Path(__file__).parent / "version-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def test_the_dataset_and_the_models_score_the_same(old):
    dataset = amc.open_dataset(old / "dataset")
    assert amc.open_dataset(write_pickle(old / "toy.pkl", toy_cells(30))).fingerprint == dataset.fingerprint
    for name in ("training", "auto"):
        run = amc.Run.open(old / name)
        assert amc.evaluate(old / name, dataset)["accuracy"] == run.summary["test_accuracy"]
        frames = torch.from_numpy(dataset.frames(run.predictions.id.to_numpy()))
        confidence = run.best(frames).softmax(1).amax(1).detach().numpy()
        assert confidence == pytest.approx(run.predictions.confidence.to_numpy(), abs=1e-4)


def test_a_training_is_the_same_one_although_its_model_has_gained_hyperparameters(old):
    before = json.loads((old / "training/summary.json").read_text())
    (old / "training/summary.json").unlink()
    options = {"epochs": 6, "settings": SMALL | {"lr": 0.01}}
    with pytest.raises(UserError, match="graph_layer was sage and is now gin"):
        amc.train(
            "ctgnet", old / "dataset", old / "training", epochs=6, settings=options["settings"] | {"graph_layer": "gin"}
        )
    assert (
        amc.train("ctgnet", old / "dataset", old / "training", **options).summary["test_accuracy"]
        == before["test_accuracy"]
    )


def test_a_trial_is_trained_again_as_its_options_would_train_it(old):
    again = amc.train(old / "training", old / "dataset")
    by_hand = amc.train("ctgnet", old / "dataset", old / "new", epochs=6, settings=SMALL | {"lr": 0.01})
    assert again.history.train_loss.equals(by_hand.history.train_loss)
    for trial in (0, 7):  # One of each model, with the other's columns empty.
        summary = amc.train(old / "auto", old / "dataset", trial=trial, epochs=1).summary
        assert summary["parameters"] == table(old / "auto").parameters[trial]


@pytest.mark.slow
def test_the_finished_auto_run_is_reported_on_confirmed_and_extended(old):
    before = table(old / "auto")
    assert list(
        report(old / "auto", old / "training", old / "interrupted", out=old / "all").tables["comparison"].trials
    ) == [8, 1, 2]
    assert "its start" in report(old / "auto").describe()
    scores = confirm(old / "auto", data=old / "dataset", seeds=2, finalists=1, parallel=1).tables["scores"]
    assert scores.configuration.iloc[-1] == "trial 7 (start)" and (scores.seeds == 2).all()
    options = {"space": old / "space.toml", "epochs": 8, "settings": SMALL | {"filters": 4, "blocks": 1}, "parallel": 1}
    after = search("auto", old / "dataset", old / "auto", trials=10, **options).trials
    assert len(after) == 10
    pd.testing.assert_frame_equal(timeless(after[:8][before.columns]), timeless(before), check_dtype=False)


@pytest.mark.slow
def test_the_interrupted_search_continues_in_the_space_that_it_began_with(old):
    before = table(old / "interrupted", "history")
    for trials in (3, 4):  # The second time, the space comes from the journal.
        run = search(
            "ctgnet", old / "dataset", old / "interrupted", trials=trials, epochs=40, settings=SMALL, parallel=1
        )
        assert len(run.trials) == trials and list(run.trials.status[:2]) == ["complete"] * 2
        assert "graph_layer" not in run.summary["searched"]["ctgnet"] and set(run.trials.graph_layer) == {"sage"}
    # Its timings too: no epoch was trained again.
    pd.testing.assert_frame_equal(run.history[: len(before)][before.columns], before)
    assert (run.history.frames == 162 * run.history.epoch)[:40].all()
