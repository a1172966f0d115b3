"""One comparison of small models on real Ray, and all that can be done with it afterwards."""

import shutil
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from drawing import check_legible
from helpers import table, tiny_spec
from latex import floats, typeset

import amc
from amc.data.splits import Split
from amc.errors import UserError
from amc.models import own
from amc.storage import Folder
from amc.training.report import Evaluation
from tune import compare, confirm, report
from tune.commands.joint import JointWriter
from tune.execution.workload import Workload
from tune.execution.writer import RunWriter
from tune.options import Parallel
from tune.spaces.cost import Shape, operations
from tune.strategies.base import Situation
from tune.strategies.fixed import Fixed
from tune.strategies.pruning import Pruner
from tune.study.records import Record

MINE = f"{Path(__file__).parents[2] / 'examples/my_model.py'}:MyNet"
SMALL = {"width": 8, "batch_size": 48}
LABEL = r"Ours_1 & $π$ \input{x} 5%"
ATTENTION = """
from torch import nn
class Net(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(2, 8), nn.TransformerEncoderLayer(8, 2, 16, batch_first=True))
        self.head = nn.Linear(8, classes)
    def forward(self, iq):
        return self.head(self.layers(iq.transpose(1, 2)).mean(1))
"""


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


@pytest.mark.slow
def test_the_models_are_tuned_alike_and_together_and_each_keeps_a_search_of_its_own(compared, options):
    runs = [amc.Run.open(folder) for folder in sorted((options["out"] / "runs").iterdir())]
    assert [run.summary["searched"].keys() == {*run.trials.model} for run in runs] == [True, True]
    for run in runs:
        assert list(run.trials.trial) == [0, 1, 2] and run.trials.role[0] == "default" and run.trials.init.isna().all()
        assert set(run.trials.planned_epochs) == {2} and run.trials.packed_trials[0] > 1
        assert (run.folder / "tensorboard").names() == ["trial-0", "trial-1", "trial-2"]


@pytest.mark.slow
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


@pytest.mark.slow
def test_it_says_what_was_not_equal_or_not_as_published(compared):
    said = compared.describe()
    assert "LTransformer†" in said and "as published" in said and f"{LABEL}†" not in said
    assert f"Only the training of {LABEL} was searched" in said


@pytest.mark.slow
def test_the_report_is_rebuilt_from_the_small_files_alone(compared, options, tmp_path):
    for file in [*options["out"].glob("*.parquet"), options["out"] / "results.json"]:
        shutil.copy(file, tmp_path)
    assert report(tmp_path).describe().replace(str(tmp_path), str(options["out"])) == compared.describe()
    for file in (options["out"] / "tables").iterdir():
        assert (tmp_path / "tables" / file.name).read_bytes() == file.read_bytes()
    (tmp_path / "by_snr.parquet").unlink()
    with pytest.raises(UserError, match=r"lacks by_snr\.parquet"):
        report(tmp_path)


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["", "twocolumn"])
def test_its_tables_compile_and_its_figures_are_legible(compared, options, tmp_path, layout):
    assert "LTransformer" in typeset(floats(options["out"].glob("tables/*.tex")), tmp_path, layout)
    check_legible(compared.document)


@pytest.mark.slow
def test_under_a_time_the_searches_take_turns(toy, tmp_path):
    options = {"data": toy, "out": tmp_path, "time": "20s", "trials": 2, "epochs": 2, "seeds": 2, "parallel": 1}
    written = compare("ltransformer", MINE, settings=SMALL, **options)
    first, second = (tmp_path / "runs" / name for name in ("ltransformer", "my_model.py_MyNet"))
    assert (first / "summary.json").stat().st_mtime <= (second / "about.json").stat().st_mtime
    assert "up to 2 trials or 20 seconds" in written.document.method[0]


def test_flops_include_the_transformer_layers_that_torch_fuses(tmp_path):
    (tmp_path / "net.py").write_text(ATTENTION)
    multiply_adds = 32 * (2 * 8 + 4 * 8 * 8 + 2 * 32 * 8 + 2 * 8 * 16) + 8 * 3
    assert operations(Shape.of(own.adopt(f"{tmp_path}/net.py:Net"), {}, 32, 3)) == 2 * multiply_adds


def test_joint_trials_take_turns_and_are_pruned_only_by_their_own_run(toy, tmp_path):
    def writer(name):
        arms = Fixed([Record(trial=0, spec=tiny_spec(epochs=8, seed=n), arm=f"{name}{n}") for n in range(2)])
        arms.pruner = Pruner()
        return RunWriter(Workload(Folder.at(tmp_path / name), toy, Split(), arms, Parallel(), trials=2), 0, lambda: 0)

    joint = JointWriter([writer("strong"), writer("weak")])
    study, strategy = joint.study, joint.workload.strategy
    situation = Situation(**dict.fromkeys(each.name for each in fields(Situation)))
    for accuracy in (0.9, 0.2, 0.8, 0.3):
        number = study.add(strategy.propose(study, situation), None).trial
        study.evaluate(number, Evaluation(1, 1.0, accuracy, accuracy, 1.0, 1.0))
    assert [record.arm for record in study.records] == ["strong0", "weak0", "strong1", "weak1"]
    assert strategy.propose(study, situation) is None
    assert [strategy.pruner.prunes(record, study.records) for record in study.records] == [False, True, True, False]
    study.finish(2, "pruned")
    joint.publish({1})
    assert list(table(tmp_path / "strong").status) == ["interrupted", "pruned"]
    assert list(table(tmp_path / "weak").status) == ["running", "interrupted"]
    again = JointWriter([writer("weak"), writer("strong")])
    assert [again.study.records[n].arm for n in again.study.unfinished()] == ["weak0", "weak1", "strong0"]
    assert again.workload.checkpoint(again.study.records[1]) == joint.workload.checkpoint(study.records[3])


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
