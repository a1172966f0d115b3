"""The model that ships with the package, and the command that trains it."""

import numpy as np
import pytest
import torch
from helpers import build
from signals import dataset_of

import amc
from amc.data.synth import synthetic_source
from amc.data.synth.general import CLASSES, FAMILIES, make_batch
from amc.models.classifier import Classifier, model_folder
from amc.pretrain import Pretrain
from amc.storage import Folder


def test_it_is_small_and_names_fresh_frames_with_a_confidence_that_holds():
    general, folder = Classifier.load("general"), model_folder("general")
    assert general.classes == list(CLASSES) and sum(len(folder.read(name)) for name in folder.names()) < 5_000_000
    iq, labels, _ = make_batch(860, 12345, length=general.length, snrs=(12, 20, 28))
    with torch.no_grad():
        confidence, named = general(torch.from_numpy(iq)).softmax(1).max(1)
    families, accuracy = np.array(list(FAMILIES.values())), np.mean(named.numpy() == labels)
    assert accuracy > 0.78 and np.mean(families[named] == families[labels]) > 0.9
    assert confidence.mean().item() == pytest.approx(accuracy, abs=0.05)


def test_the_bare_name_means_the_shipped_model_beside_a_folder_of_that_name(tmp_path, monkeypatch, capsys):
    build("vgg", 32, 2).save(Folder.at(tmp_path / "general"))
    monkeypatch.chdir(tmp_path)
    assert [Classifier.load(name).model for name in ("general", "./general")] == ["lagnet", "vgg"]
    assert "write ./general" in capsys.readouterr().err


def test_it_is_a_better_start_than_none_on_frames_of_another_generator(tmp_path):
    source = synthetic_source("2016a", 5)
    frames = np.concatenate([load() for _, load in source.parts])
    rows = zip(frames[:, 0] + 1j * frames[:, 1], np.array(source.classes)[source.labels], source.snrs, strict=True)
    dataset = dataset_of(tmp_path, [row for row in rows if row[2] >= 0])
    tuned, scratch = (
        amc.train("lagnet", dataset, tmp_path / str(init), init=init, epochs=2).summary for init in ("general", None)
    )
    assert tuned["init"] == "general" and tuned["val_accuracy"] > scratch["val_accuracy"] + 0.05


def test_it_scores_a_dataset_by_name(tmp_path):
    iq, labels, snrs = make_batch(120, 0, length=512, classes=("BPSK", "LFM"), snrs=(20,))
    dataset = dataset_of(tmp_path, list(zip(iq[:, 0] + 1j * iq[:, 1], np.array(CLASSES)[labels], snrs, strict=True)))
    assert amc.evaluate("general", dataset)["accuracy"] > 0.8


@pytest.mark.slow
def test_its_command_stores_a_model_like_it(tmp_path):
    Pretrain(out=tmp_path, steps=1, scored=43, exemplars=1).run()
    made, shipped = Classifier.load(tmp_path), Classifier.load("general")
    assert (made.config, made.length, made.classes) == (shipped.config, shipped.length, shipped.classes)
    assert shipped.trained_on == made.trained_on | {"frames": Pretrain(out="").steps * made.config.batch_size}
