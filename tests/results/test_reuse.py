"""What a finished search is good for afterwards, and what the screen says of it."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import quick, toy_cells, write_pickle
from hypothesis import given
from hypothesis import strategies as st

import amc
from amc.errors import UserError
from amc.runs import screen
from amc.runs.leaders import drop_leaders
from amc.storage import Folder
from tune import search

SETTINGS = {"width": 8, "rnn_layers": 1, "batch_size": 32}
OPTIONS = {"trials": 4, "epochs": 2, "settings": SETTINGS, "prune": False, "parallel": 1, "seed": 3, "split_seed": 5}


@pytest.fixture(scope="module")
def run(toy, tmp_path_factory):
    data = amc.Data(toy.path, selection=amc.Selection(classes=("DOWN", "UP")))
    return search("gru", data, tmp_path_factory.mktemp("reuse") / "run", objective_min_snr=0, **OPTIONS)


def curve(run, trial=0):
    return run.history.query(f"trial == {trial}")[["train_loss", "val_accuracy"]].to_numpy()


def test_the_winner_or_any_trial_is_trained_again_exactly(run):
    winner = amc.train(run.folder.location)
    assert winner.folder == run.folder / "again" / f"trial-{run.leader}"
    assert winner.summary["config"] == run.summary["config"]
    assert winner.predictions.predicted.equals(run.predictions.predicted)
    other = next(trial for trial in (3, 2) if trial != run.leader)
    assert curve(amc.train(run.folder.location, trial=other)) == pytest.approx(curve(run, other), abs=1e-6)


def test_options_override_those_of_the_trial(run, tmp_path):
    data = write_pickle(tmp_path / "other.pkl", toy_cells(20, seed=1))
    summary = amc.train(run.folder.location, data, tmp_path / "b", epochs=3, seed=0, settings={"width": 4}).summary
    assert summary["config"] == run.summary["config"] | {"width": 4}
    assert (summary["epochs"], summary["seed"], summary["dataset"]["frames"]) == (3, 0, 180)


def test_mistakes_are_named(run, toy):
    for model, options, cause in [
        (run.folder.location, {"trial": 4}, "trials are 0 to 3"),
        (run.folder.location, {"trial": -1}, "no trial -1"),
        (run.folder.location, {"settings": {"recipe": "paper"}}, "Name its model"),
        ("gru", {"trial": 1}, "needs the folder of a run"),
        ("gru", {"data": toy}, "Give --out"),
        ("runs/missing", {}, "no model named"),
    ]:
        with pytest.raises(UserError, match=cause):
            amc.train(model, **options)


def test_the_leaders_load_as_models_with_their_scores(run, toy):
    ranked = run.trials.sort_values("val_accuracy", ascending=False, kind="stable")
    strong = amc.Data(toy.path, selection=amc.Selection(classes=("DOWN", "UP"), min_snr=0))
    for trial in ranked.trial[1:3]:
        scores = amc.evaluate(run.folder.path(f"leaders/trial-{trial}"), strong, split="val")
        assert scores["accuracy"] == pytest.approx(ranked.val_accuracy[trial])
        assert run.model(trial).config.lr == ranked.lr[trial] and run.model(trial).temperature != 1
    assert run.model(run.leader) is run.best
    with pytest.raises(UserError, match="trains it again"):
        run.model(ranked.trial.iloc[3])


def test_overtaken_leaders_go_and_a_users_files_stay(run, tmp_path):
    shutil.copytree(run.folder.path("leaders"), tmp_path / "leaders")
    (tmp_path / "leaders/notes").mkdir()
    kept = (run.folder / "leaders").names()[0]
    drop_leaders(Folder.at(tmp_path), [int(kept.removeprefix("trial-"))])
    assert Folder.at(tmp_path / "leaders").names() == ["notes", kept]


def test_test_frames_get_every_probability(run, toy, tmp_path):
    amc.evaluate(run.folder.location, toy, out=tmp_path / "test.parquet")
    table = pd.read_parquet(tmp_path / "test.parquet")
    pd.testing.assert_frame_equal(table[run.predictions.columns], run.predictions, atol=1e-5)
    expected = run.best(torch.from_numpy(toy.frames(table.id.to_numpy()))).softmax(1).detach()
    assert table[["p_DOWN", "p_UP"]].to_numpy() == pytest.approx(expected.numpy(), abs=1e-5)


@pytest.mark.parametrize("name", ["frames.csv", "frames.parquet"])
def test_a_capture_gets_every_probability_and_silence_none(name, run, tmp_path):
    rng, time = np.random.default_rng(0), np.arange(2**16)
    burst = np.exp(0.3j * np.pi * time) * (abs(time - 2**15) < 2**13)
    (burst + rng.normal(size=(2**16, 2)) @ [0.01, 0.01j]).astype(np.complex64).tofile(tmp_path / "a.cf32")
    amc.predict(run.folder.location, tmp_path / "a.cf32", tmp_path / name, probabilities=True)
    table = (pd.read_csv if "csv" in name else pd.read_parquet)(tmp_path / name)
    chances, silent = table[["p_DOWN", "p_UP"]], table.predicted == "none"
    assert 0 < silent.mean() < 1 and chances[silent].isna().all(axis=None)
    assert chances[~silent].sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-5)
    assert chances[~silent].idxmax(axis=1).equals("p_" + table.predicted[~silent])


def test_a_finished_search_says_so_last(run, monkeypatch):
    monkeypatch.chdir(run.folder.location.rpartition("/")[0])
    lines = search("gru", run.data, "run", objective_min_snr=0, **OPTIONS).describe().splitlines()
    assert len(lines) < 24 and max(map(len, lines)) <= 80 and "Report: run/report.html" in lines
    assert lines[-1].startswith("Nothing was trained: this search is finished")
    spent = search("gru", run.data, "run", objective_min_snr=0, **OPTIONS | {"trials": None, "time": "0.1s"})
    assert "--time 0.1s is already spent" in spent.describe().splitlines()[-1]


@pytest.mark.slow
def test_a_time_that_is_spent_before_the_first_trial_is_said_last(toy, tmp_path):
    run = search("gru", toy, tmp_path, time="0.001s", settings=SETTINGS, parallel=1)
    assert run.describe().splitlines()[-1].startswith("--time 0.001s was already spent before a trial could start")


words = st.text("abc ", min_size=1, max_size=300)


@quick
@given(st.dictionaries(words, st.sampled_from(screen.Weight), max_size=12), st.integers(0, 40), words)
def test_any_summary_fits_the_screen(findings, rows, cell):
    different = {f"row {number}": [cell, "other", "third"] for number in range(rows)}
    cells = {"validation accuracy": ["50%"] * 3, "same": ["x"] * 3} | different
    table = pd.DataFrame.from_dict(cells, "index", columns=["winner", "start", "default, with --set"])
    text = screen.summary("A title", table, {"The score.": screen.Weight.VITAL} | findings, ["Report", "Last"])
    lines = text.splitlines()
    assert len(lines) < 24 and max(map(len, lines)) <= 80 and lines[-1] == "Last"
    assert "The score." in lines and "validation accuracy" in text and "same" not in text
