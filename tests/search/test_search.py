"""Whole searches, on real Ray."""

import json
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import TINY, TINY_FCT, table, timeless

import amc
from amc.data.dataset import checksum
from amc.data.splits import Split
from amc.errors import UserError
from tune import search

FIXED = {name: value for name, value in TINY.items() if name not in ("window", "stride")}
OPTIONS = {"trials": 9, "epochs": 4, "settings": FIXED, "parallel": 1}


@pytest.fixture(scope="module")
def finished(toy, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    return search("ctgnet", toy, out, **OPTIONS), out


def test_the_tables_agree_with_each_other(finished, toy):
    _, out = finished
    trials, history, predictions = (table(out, name) for name in ("trials", "history", "predictions"))
    summary = json.loads((out / "summary.json").read_text())
    assert list(trials.trial) == list(range(9))
    assert set(trials.status) == {"complete", "pruned"}
    assert all(dtype.kind != "O" or isinstance(dtype, pd.StringDtype) for dtype in trials.dtypes)
    assert list(history.groupby("trial").size()) == list(trials.epochs)
    assert list(history.groupby("trial").val_accuracy.max()) == list(trials.val_accuracy)

    assert trials.loc[0, ["status", "window", "stride", "lr"]].tolist() == ["complete", 16, 8, 1e-3]
    assert summary["best_trial"] == trials[trials.status == "complete"].val_accuracy.idxmax()
    assert summary["config"].items() >= FIXED.items()

    assert list(predictions.id) == list(Split().ids(toy)["test"])
    assert (predictions.true == predictions.predicted).mean() == summary["test_accuracy"] > 0.6
    assert amc.evaluate(out / "best", toy)["accuracy"] == summary["test_accuracy"]
    by_snr, confusion = table(out, "by_snr"), table(out, "confusion")
    assert np.average(by_snr.accuracy, weights=by_snr.frames) == pytest.approx(summary["test_accuracy"])
    assert list(confusion.frames) == list(predictions.groupby(["snr", "true", "predicted"]).size())
    assert len(list((out / "checkpoints").iterdir())) <= 3


@pytest.mark.slow
def test_changing_the_test_labels_changes_no_choice(finished, toy, tmp_path):
    shutil.copytree(toy.path, tmp_path / "data")
    path = tmp_path / "data" / "shard-00000.arrow"
    shard = pa.ipc.open_file(path.read_bytes()).read_all()
    labels, test = shard["label"].to_numpy().copy(), Split().ids(toy)["test"]
    labels[test] = (labels[test] + 1) % 3
    with pa.ipc.new_file(path, shard.schema) as writer:
        writer.write_table(shard.set_column(2, "label", pa.array(labels)))
    manifest = json.loads((tmp_path / "data" / "manifest.json").read_text())
    manifest["checksums"][path.name] = checksum(path)
    (tmp_path / "data" / "manifest.json").write_text(json.dumps(manifest))

    honest, misled = finished[0], search("ctgnet", tmp_path / "data", tmp_path / "run", **OPTIONS)
    pd.testing.assert_frame_equal(timeless(misled.trials), timeless(honest.trials))
    pd.testing.assert_frame_equal(timeless(misled.history), timeless(honest.history))
    assert list(misled.predictions.predicted) == list(honest.predictions.predicted)
    assert misled.summary["test_accuracy"] < 0.3


def test_the_same_search_is_not_repeated_and_another_is_refused(finished, toy):
    run, out = finished
    before = {path: path.stat().st_mtime_ns for path in out.rglob("*.*") if path.name != ".lock"}
    assert search("ctgnet", toy, out, **OPTIONS).summary == run.summary
    for changes, difference in [
        ({"settings": FIXED | {"width": 16}}, "--set width was 8 and is now 16"),
        ({"epochs": 5}, "--epochs was 4 and is now 5"),
        ({"split_seed": 1}, "--split-seed"),
    ]:
        with pytest.raises(UserError, match=difference):
            search("ctgnet", toy, out, **OPTIONS | changes)
    with pytest.raises(UserError, match="model was ctgnet and is now fct"):
        search("fct", toy, out)
    assert {path: path.stat().st_mtime_ns for path in before} == before


def test_more_trials_extend_a_search(finished, toy, tmp_path):
    shutil.copytree(finished[1], tmp_path / "run")
    extended = search("ctgnet", toy, tmp_path / "run", **OPTIONS | {"trials": 11})
    assert len(extended.trials) == 11
    pd.testing.assert_frame_equal(*(run.trials[:9].drop(columns="on_front") for run in (extended, finished[0])))


def test_time_shortens_trials_and_ends_with_a_winner(toy, tmp_path):
    run = search("fct", toy, tmp_path, time="1s", epochs=10_000, settings=TINY_FCT, parallel=1)
    assert run.summary["epochs"] < 10_000
    assert run.trials.status[run.summary["best_trial"]] == "complete"
    assert "running" not in set(run.trials.status)
    assert (tmp_path / "report.html").exists()


@pytest.mark.slow
def test_auto_with_a_time_tries_several_models(toy, tmp_path):
    run = search("auto", toy, tmp_path, time="60s", epochs=2)
    assert run.summary["test_accuracy"] > 0.7 and run.trials.init[0] == "general"
    assert run.trials.model[0] == "lagnet" and run.trials.model.nunique() > 1
    assert "running" not in set(run.trials.status)
