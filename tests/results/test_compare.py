"""One comparison of small models on real Ray, and all that can be done with it afterwards."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import table

import amc
from amc.errors import UserError
from tune import compare, confirm, report

MINE = f"{Path(__file__).parents[2] / 'examples/my_model.py'}:MyNet"
SMALL = {"width": 8, "batch_size": 48}
LABEL = r"Ours_1 & $π$ \input{x} 5%"


@pytest.fixture(scope="module")
def options(toy, tmp_path_factory):
    out = tmp_path_factory.mktemp("compared") / "out"
    return {
        "data": toy,
        "out": out,
        "trials": 3,
        "epochs": 2,
        "seeds": 2,
        "settings": SMALL,
        "per_device": 3,
        "parallel": 3,
    }


@pytest.fixture(scope="module")
def compared(options):
    return compare("ltransformer", MINE, label={"MyNet": LABEL}, **options)


def test_the_models_are_tuned_alike_and_together_and_each_keeps_a_search_of_its_own(compared, options):
    runs = [amc.Run.open(folder) for folder in sorted((options["out"] / "runs").iterdir())]
    assert [run.summary["searched"].keys() == {*run.trials.model} for run in runs] == [True, True]
    for run in runs:
        assert list(run.trials.trial) == [0, 1, 2] and run.trials.role[0] == "default" and run.trials.init.isna().all()
        assert set(run.trials.planned_epochs) == {2} and run.trials.packed_trials[0] > 1
        assert (run.folder / "tensorboard").names() == ["trial-0", "trial-1", "trial-2"]


def test_the_results_are_those_of_the_winners_on_fresh_seeds(compared, options):
    out = options["out"]
    results, by_snr = table(out, "results").set_index("model"), table(out, "by_snr")
    winner = amc.Run.open(out / "runs/ltransformer").summary
    runs = [amc.Run.open(folder) for folder in (out / "runs/ltransformer/confirm/trainings/runs").iterdir()]
    assert sorted(run.summary["seed"] for run in runs) == [1001, 1002]
    assert all(run.summary["config"] == winner["config"] for run in runs)
    accuracies, row = [run.summary["test_accuracy"] for run in runs], results.loc["ltransformer"]
    assert (row.test_accuracy, row.test_std) == pytest.approx((np.mean(accuracies), np.std(accuracies, ddof=1)))
    assert row.test_low < row.test_accuracy < row.test_high and row.parameters == winner["parameters"]
    assert len(by_snr) == 2 * 2 * 3
    assert by_snr.groupby("model").accuracy.mean().to_dict() == pytest.approx(results.test_accuracy.to_dict())
    assert (results[["flops", "latency_ms", "training_seconds", "tuning_frames"]] > 0).all(axis=None)
    assert all(run.summary["alone"]["seconds"] > 0 for run in runs if run.trials.packed_trials[0] > 1)


def test_it_says_what_was_not_equal_or_not_as_published(compared):
    said = compared.describe()
    assert "LTransformer†" in said and "as published" in said and f"{LABEL}†" not in said
    assert f"Only the training of {LABEL} was searched" in said


def test_the_report_is_rebuilt_from_the_small_files_alone(compared, options, tmp_path):
    for file in [*options["out"].glob("*.parquet"), options["out"] / "results.json"]:
        shutil.copy(file, tmp_path)
    assert report(tmp_path).describe().replace(str(tmp_path), str(options["out"])) == compared.describe()
    for file in (options["out"] / "tables").iterdir():
        assert (tmp_path / "tables" / file.name).read_bytes() == file.read_bytes()
    (tmp_path / "by_snr.parquet").unlink()
    with pytest.raises(UserError, match=r"lacks by_snr\.parquet"):
        report(tmp_path)


def test_another_model_or_a_confirmation_reuses_what_is_trained(compared, options, tmp_path):
    out = shutil.copytree(options["out"], tmp_path / "out")
    before = {file: file.read_bytes() for file in out.rglob("study.journal")}
    written = compare("lagnet", "ltransformer", MINE, **options | {"out": out})
    assert len(before) == 4 and all(file.read_bytes() == content for file, content in before.items())
    results = written.tables["results"]
    assert list(results.label) == ["LagNet", "LTransformer", "MyNet"] and len(written.tables["differences"]) == 3
    assert list(results.test_accuracy[1:]) == list(compared.tables["results"].test_accuracy)
    scores = confirm(out / "runs/lagnet", seeds=2, finalists=1, parallel=1).tables["scores"]
    assert scores.test_accuracy[0] == results.test_accuracy[0]


@pytest.mark.parametrize(
    ("models", "changes", "message"),
    [
        (["lagnet", "lagnet"], {}, "each of them once"),
        (["lagnet", "auto"], {}, "auto"),
        (["lagnet"], {"seeds": 1}, "2 or more"),
        (["lagnet"], {"label": ["fct=FCT"]}, "must name one of lagnet"),
        (["lagnet", "fct"], {"label": ["lagnet=FCT"]}, "both be called FCT"),
        (["lagnet", "fct"], {"settings": {"widht": 8}}, "width"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(toy, tmp_path, models, changes, message):
    with pytest.raises(UserError, match=message):
        compare(*models, data=toy, out=tmp_path / "out", **changes)
    assert not (tmp_path / "out").exists()
