"""From a search to a paper: auto, reports, confirmation and experiments, on real Ray."""

import base64
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from drawing import check_legible
from helpers import quick, table, toy_cells, write_pickle
from hypothesis import given
from hypothesis import strategies as st
from latex import floats, typeset

import amc
from amc.data.splits import Split
from amc.errors import UserError
from amc.reports.tables import Table
from amc.runs.tables import unbeaten
from tune import confirm, report, reproduce, search
from tune.analysis.intervals import Estimate
from tune.options import ReproduceOptions
from tune.papers.leak import LeakySplit
from tune.papers.reproduction import run_experiments

SPACE = """
[lagnet]
width = { choices = [8, 12, 256], start = 8 }
lr = { low = 1e-3, high = 3e-2, log = true }
[ctgnet]
width = { choices = [8, 16], start = 8 }
[ltransformer]
width = [4, 8]
"""
FIXED = {"batch_size": 48, "filters": 4, "blocks": 1, "sage_layers": 1, "encoder_layers": 1}


@pytest.fixture(scope="module")
def auto(toy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("auto")
    (folder / "space.toml").write_text(f"search_recipe = false\n{SPACE}")
    limits = {"max_parameters": 25_000, "objective_min_snr": 0, "parallel": 1}
    return search("auto", toy, folder / "a", trials=12, epochs=8, space=folder / "space.toml", settings=FIXED, **limits)


@pytest.fixture(scope="module")
def untrained(toy, tmp_path_factory):
    return amc.train("ltransformer", toy, tmp_path_factory.mktemp("weak") / "b", epochs=1, settings={"lr": 1e-9})


def test_auto_tries_each_model_and_trains_the_best_for_longer(auto, toy):
    trials = auto.trials
    assert trials.loc[0, ["model", "role"]].tolist() == ["lagnet", "short"] and trials.eligible.all()
    short = trials[trials.role == "short"]
    assert set(short.model) == {"lagnet", "ctgnet", "ltransformer"}
    assert short.groupby("model").width.first()[["lagnet", "ctgnet"]].tolist() == [8, 8]
    assert trials[trials.role == "long"].frames.min() >= 8 * short.frames.max()
    assert (trials.parameters <= 25_000).all()
    assert auto.leader == trials.val_accuracy.idxmax() and trials.on_front[trials.parameters.idxmin() :].any()
    in_band = amc.evaluate(auto.folder.location, toy, split="val")["by_snr"]
    assert auto.summary["val_accuracy"] == pytest.approx((in_band[0] + in_band[10]) / 2)


def test_an_impossible_constraint_or_band_is_refused(toy, tmp_path):
    with pytest.raises(UserError, match="holds no validation frame"):
        search("lagnet", toy, tmp_path, objective_min_snr=30)
    (tmp_path / "space.toml").write_text("search_recipe = false\nwidth = [8, 16]")
    with pytest.raises(UserError, match="--max-parameters"):
        search("lagnet", toy, tmp_path, max_parameters=10, space=tmp_path / "space.toml")


@quick
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), unique=True))
def test_the_front_is_what_nothing_beats(points):
    costs, scores = np.array(points, float).reshape(-1, 2).T
    expected = {p for p in points if not any(q != p and q[0] <= p[0] and q[1] >= p[1] for q in points)}
    assert {points[place] for place in unbeaten(costs, scores)} == expected


def test_runs_are_compared_even_while_one_is_running(auto, untrained, tmp_path):
    running = shutil.copytree(auto.folder.location, tmp_path / "c")
    (running / "summary.json").unlink()
    written = report(auto.folder.location, untrained.folder.location, running, out=tmp_path / "out")
    rows = pd.read_csv(tmp_path / "out/tables/comparison.csv")
    assert list(rows.run) == ["a", "b", "c"] and "c is unfinished" in written.describe()
    assert rows.test_accuracy[0] == pytest.approx(auto.summary["test_accuracy"]) and np.isnan(rows.test_accuracy[2])
    assert f"{100 * auto.summary['test_accuracy']:.1f}" in (tmp_path / "out/tables/comparison.tex").read_text()
    assert (tmp_path / "out/figures/accuracy_by_snr.pdf").read_bytes().startswith(b"%PDF")
    alone = report(auto.folder.location, out=tmp_path / "alone")
    check_legible(written.document, alone.document)
    for layout in ("", "twocolumn"):
        text = typeset(floats(tmp_path.glob("*/tables/*.tex")), tmp_path, layout)
        assert "Latency" in text and not re.search("True|False|/", text)
    with pytest.raises(UserError, match="would overwrite"):
        report(running, out=running)


def test_names_from_a_file_stay_text(ray_up, tmp_path):
    cells = {(f"<script>$\\{name}$", snr): frames for (name, snr), frames in toy_cells(10).items()}
    source = write_pickle(tmp_path / "<b>[red].pkl", cells)
    amc.train("ctgnet", source, tmp_path / "run", epochs=1, settings={"width": 8})
    page = (tmp_path / "run" / "report.html").read_text()
    assert "&lt;b&gt;[red].pkl" in page
    assert "<script" not in page and "<b>" not in page and "http" not in page
    figures = "".join(base64.b64decode(data).decode() for data in re.findall(r'base64,([^"]+)', page))
    assert "&lt;script&gt;$\\UP$" in figures
    shown = Table("", "", pd.DataFrame({"name": ["=1+1", r"\input{x} 5% a_b"]}))
    assert shown.csv().splitlines()[1] == "'=1+1"
    assert r"\textbackslash{}input\{x\} 5\% a\_b" in shown.latex()


@pytest.mark.slow
def test_confirm_retrains_on_fresh_seeds_and_tests_only_what_it_chose(auto, untrained, tmp_path):
    runs = auto.folder.location, untrained.folder.location
    written = confirm(*runs, seeds=3, finalists=2, out=tmp_path, parallel=1)
    scores, differences, finalists = (written.tables[name] for name in ("scores", "differences", "finalists"))
    trainings = amc.Run(auto.folder / "confirm/trainings", {}).trials
    assert set(trainings.seed) == {1001, 1002, 1003} and len(trainings) == 3 * len(finalists[:-1])
    assert len((auto.folder / "confirm/trainings/runs").names()) == 6
    assert finalists.val_accuracy[:2].idxmax() == finalists.chosen.idxmax()
    assert (scores.test_low <= scores.test_accuracy).all() and (scores.test_accuracy <= scores.test_high).all()
    between = differences.iloc[-1]
    assert between.difference == pytest.approx(scores.test_accuracy[0] - scores.test_accuracy[2])
    assert not between.within_noise and "The first is better" in written.describe()
    assert written.tables["accuracy_by_snr"].iloc[:, 1:].mean().tolist() == pytest.approx(scores.test_accuracy.tolist())
    assert confirm(*runs, seeds=3, finalists=2, out=tmp_path).tables["scores"].equals(scores)


def test_intervals_cover_the_truth_as_often_as_they_claim():
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        chances = rng.uniform(0.2, 0.8, 300) + rng.normal(0, 0.02, (3, 1))
        estimate = Estimate.of((rng.random((3, 300)) < chances).astype(float))
        covered.append(estimate.low <= 0.5 <= estimate.high)
    assert 0.93 < np.mean(covered) < 0.999
    assert Estimate.of(np.zeros((3, 10))).within_noise


def test_an_experiment_writes_its_tables_and_says_that_they_are_not_comparable(toy, tmp_path):
    options = {"epochs": 1, "parallel": 1, "settings": {"cnn_width": 4, "cnn_stacks": 2, "batch_size": 64}}
    written = reproduce("fct-crossover", toy, tmp_path, **options)
    results = table(tmp_path, "results")
    assert list(results.arm) == ["lcnn", "ltransformer", "ticnn", "fct"] and not results.comparable.any()
    assert "Not comparable" in written.describe() and results.published_accuracy[3] == 0.8404
    assert list(written.tables["gate_by_snr"].snr) == [-10, 0, 10]
    assert set(table(tmp_path).recipe) == {"paper"}
    before = (tmp_path / "study.journal").read_bytes()
    assert reproduce("fct-crossover", toy, tmp_path, **options).tables["results"].equals(written.tables["results"])
    assert (tmp_path / "study.journal").read_bytes() == before


@pytest.mark.slow
def test_experiments_share_their_arms_and_more_seeds_extend_them(toy, tmp_path):
    settings = {"cnn_width": 4, "cnn_stacks": 2, "batch_size": 64}
    options = ReproduceOptions(
        experiment=["fct-crossover", "fct-baselines"], data=toy, out=tmp_path, epochs=1, settings=settings, parallel=1
    )
    once, twice = (run_experiments(replace(options, seeds=seeds)) for seeds in (1, 2))
    assert list(table(tmp_path).seed) == [0] * 5 + [1] * 5
    crossover, baselines = (each.tables["results"].set_index("arm") for each in twice)
    assert crossover.accuracy["fct"] == baselines.accuracy["fct"] and (crossover.seeds == 2).all()
    assert "differences" not in once[0].tables and len(twice[0].tables["differences"]) == 6
    for written in twice:
        shutil.rmtree(tmp_path / "runs", ignore_errors=True)
        assert report(written.folder.location).describe() == written.describe()
        assert "Accuracy" in typeset(floats(Path(written.folder.location).glob("tables/*.tex")), tmp_path, "twocolumn")
    with pytest.raises(UserError, match="one at a time"):
        run_experiments(replace(options, experiment=["fct-leak", "ctgnet-windows"]))


def test_only_the_leak_experiment_has_a_split_that_leaks(toy):
    clean = Split.parse("fct")
    shares = [np.isin(ids["test"], ids["train"]).mean() for ids in (clean.ids(toy), LeakySplit(clean.shares).ids(toy))]
    assert shares[0] == 0 and 0.65 < shares[1] < 0.85
    with pytest.raises(UserError):
        Split.parse(str(LeakySplit(clean.shares)))
