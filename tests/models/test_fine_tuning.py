"""Training that starts from a stored model."""

import json

import pytest
import torch
from helpers import build, summary_of
from torch.testing import assert_close

import amc
from amc.errors import UserError
from amc.models import MODELS
from amc.models.classifier import Classifier
from amc.storage import Folder

NETWORK = {"width": 8, "filters": 4, "blocks": 1}


@pytest.fixture(scope="module")
def first(toy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    amc.train("lagnet", toy, folder, epochs=4, settings=NETWORK)
    return folder


@pytest.mark.parametrize("model", ["lagnet", "fct", "cnn2d"])
@pytest.mark.parametrize("classes", [["C", "new", "a"], ["c", "new", "a", "other"]])
def test_a_class_takes_over_the_weights_of_its_name_alone(model, classes):
    stored, fresh = Classifier(model, {}, 32, ["a", "b", "c"]), Classifier(model, {}, 32, classes)
    before = {name: value.clone() for name, value in fresh.state_dict().items()}
    fresh.start_from(stored)
    theirs, heads = stored.state_dict(), 0
    for name, value in fresh.state_dict().items():
        if name in stored._by_class():
            heads += 1
            assert_close(value[:3], torch.stack([theirs[name][2], before[name][1], theirs[name][0]]))
        else:
            assert_close(value, theirs[name])
    assert heads == (4 if model == "fct" else 2)


@pytest.mark.parametrize("model", MODELS)
def test_every_model_starts_from_one_of_other_frames_and_classes(model):
    stored, fresh = build(model, 64, 3), Classifier(model, {}, 32, ["a", "b"])
    fresh.start_from(stored)
    theirs = dict(stored.named_parameters())
    assert any(p.ndim > 1 and name in theirs and p.equal(theirs[name]) for name, p in fresh.named_parameters())


def test_fine_tuning_keeps_the_network_and_every_output_says_where_it_began(first, toy, tmp_path):
    options = {"epochs": 1, "settings": {"dropout": 0.3}}
    run = amc.train("lagnet", toy, tmp_path / "run", init=first, **options)
    scratch = amc.Run.open(first)
    assert run.summary["config"].items() >= (NETWORK | {"dropout": 0.3, "lr": 0.003}).items()
    assert run.history.train_loss[0] < scratch.history.train_loss[1]
    assert run.summary["init"] == run.best.trained_on["init"] == str(first / "best") and not scratch.summary["init"]
    for text in (summary_of(run), (tmp_path / "run/report.html").read_text()):
        assert "began from the trained weights of" in text
    assert f"--init={first}" in json.loads((tmp_path / "run/about.json").read_text())["command"]

    assert amc.train("lagnet", toy, tmp_path / "run", init=first / "best", **options).summary == run.summary
    other = scratch.best
    torch.nn.init.zeros_(other.network.head[-1].bias)
    other.save(Folder.at(tmp_path / "other"))
    with pytest.raises(UserError, match=r"--init was weights \w+ and is now weights"):
        amc.train("lagnet", toy, tmp_path / "run", init=tmp_path / "other", **options)


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        ("vgg", {}, "holds a lagnet, not a vgg"),
        ("lagnet", {"settings": {"width": 16}}, "width=16 does not fit the weights of .* which has width=8"),
        ("lagnet", {"settings": {"span": "none"}}, "span=None does not fit"),
        ("lagnet", {"split_seed": 1}, "are now for validation or test"),
    ],
)
def test_a_start_that_does_not_suit_is_refused(model, options, cause, first, toy, tmp_path):
    with pytest.raises(UserError, match=cause):
        amc.train(model, toy, tmp_path / "run", init=first, **options)
    assert not (tmp_path / "run").exists()
