"""Damaged files are found by their checksums, named, and replaced where that is possible."""

import json
import shutil
import signal

import optuna
import pandas as pd
import pytest
import torch
from helpers import TINY, build, quick, table, timeless, tiny_spec, trained
from hypothesis import given
from hypothesis import strategies as st
from optuna.storages.journal import JournalFileBackend

import amc
from amc.errors import DamagedError, UserError
from amc.models.classifier import Classifier
from amc.models.weights import decode, encode
from amc.storage import Folder
from amc.training.checkpoint import Checkpoint
from tune import confirm, report, search
from tune.study.records import Record
from tune.study.study import Study

OPTIONS = {"epochs": 3, "settings": TINY, "parallel": 1}
CONTENT = encode({"weight": torch.arange(1.0, 65)}, {"progress": "12345"})


def zero_a_part(file):
    content = bytearray(file.read_bytes())
    content[-len(content) // 4 : -len(content) // 8] = bytes(-(-len(content) // 4) + -len(content) // 8)
    file.write_bytes(content)


def checkpoint_of(out, trial):
    (file,) = out.glob(f"checkpoints/trial-{trial}-*")
    return file


def interrupting(after):
    """A callback for Tune that sends Ctrl-C at the first result of that trial and epoch."""
    from ray.tune import Callback

    class Interrupting(Callback):
        def on_trial_result(self, trial, result, **_):
            if (trial.config["trial"], result["epoch"]) == after:
                signal.raise_signal(signal.SIGINT)

    return Interrupting()


@quick
@given(st.integers(0, len(CONTENT) - 1), st.integers(1, 255), st.booleans())
def test_no_changed_or_missing_byte_gives_other_weights(place, change, cut):
    damaged = CONTENT[:place] + (b"" if cut else bytes([CONTENT[place] ^ change]) + CONTENT[place + 1 :])
    try:
        tensors, metadata = decode(damaged)
    except ValueError:
        return
    # Only the name of the checksum can change unnoticed.
    assert metadata["progress"] == "12345" and torch.equal(tensors["weight"], torch.arange(1.0, 65))


def test_a_partly_zeroed_checkpoint_or_model_is_named(feed, tmp_path, capsys):
    checkpoint = Checkpoint(Folder.at(tmp_path), "trial-0.safetensors")
    trained(tiny_spec(1), feed, checkpoint)
    build("ctgnet", **TINY).save(Folder.at(tmp_path))
    for name, load in (("trial-0", checkpoint.load), ("model", lambda: Classifier.load(tmp_path))):
        assert load()
        zero_a_part(tmp_path / f"{name}.safetensors")
        with pytest.raises(DamagedError, match=f"{name}.safetensors is damaged"):
            load()
    assert checkpoint.vetted() is None and checkpoint.load() is None
    assert "trial-0.safetensors is damaged" in capsys.readouterr().err


def test_a_training_replaces_its_damaged_files(toy, tmp_path, capsys):
    before = amc.train("ctgnet", toy, tmp_path, epochs=1, settings=TINY).predictions
    for file in (tmp_path / "best/model.safetensors", checkpoint := tmp_path / "checkpoints/trial-0.safetensors"):
        zero_a_part(file)
    pd.testing.assert_frame_equal(amc.train("ctgnet", toy, tmp_path, epochs=1, settings=TINY).predictions, before)
    assert f"{checkpoint} is damaged" in capsys.readouterr().err and Classifier.load(tmp_path)


def test_a_changed_or_missing_line_of_the_journal_is_named(tmp_path):
    study, file = Study(folder := Folder.at(tmp_path)), tmp_path / "study.journal"
    for seed in (111, 222, 333):
        study.add(Record(trial=0, spec=tiny_spec(seed=seed)), None)
    study.commit()
    storage = optuna.storages.JournalStorage(JournalFileBackend(str(file)))
    assert len(optuna.load_study(study_name="search", storage=storage).trials) == 3
    content = file.read_bytes()
    lines = content.splitlines(keepends=True)
    for damaged in (content.replace(b'"seed":222', b'"seed":223'), b"".join(lines[:2] + lines[3:])):
        file.write_bytes(damaged)
        with pytest.raises(DamagedError, match=f"in line 3.*first {len(lines[0] + lines[1])} bytes"):
            Study(folder)
    file.write_bytes(content[:-9])  # as a crash leaves it
    assert [record.spec.seed for record in Study(folder).records] == [111, 222]


@pytest.fixture(scope="module")
def original(toy, tmp_path_factory):
    return search("ctgnet", toy, tmp_path_factory.mktemp("original"), trials=2, **OPTIONS)


@pytest.fixture
def out(original, tmp_path):
    return shutil.copytree(original.folder.location, tmp_path / "run")


@pytest.mark.slow
def test_a_journal_that_has_lost_its_end_is_named(toy, out):
    content = (out / "study.journal").read_bytes()
    (out / "study.journal").write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    with pytest.raises(UserError, match=r"study.journal is damaged: it has \d of the 2 finished trials"):
        search("ctgnet", toy, out, trials=3, **OPTIONS)


@pytest.mark.slow
@pytest.mark.parametrize("best", ["whole", "zeroed"])
def test_a_winner_whose_checkpoint_is_lost_is_recovered_or_trained_again(best, toy, original, out, capsys):
    file = checkpoint_of(out, original.leader)
    if best == "zeroed":
        zero_a_part(file)
        zero_a_part(out / "best/model.safetensors")
        run = search("ctgnet", toy, out, trials=2, **OPTIONS)
    else:
        file.unlink()
        summary = json.loads((out / "summary.json").read_text())
        (out / "summary.json").write_text(json.dumps(summary | {"trials_ended": 1}))  # so that it is scored again
        run = search("ctgnet", toy, out, trials=2, **OPTIONS)
    said = capsys.readouterr().err
    assert (f"{file} is damaged" in said, "trained again" in said) == (best == "zeroed",) * 2
    assert ("recovered from" in said) == (best == "whole")
    pd.testing.assert_frame_equal(run.predictions, original.predictions)
    assert amc.evaluate(out, toy)["accuracy"] == original.summary["test_accuracy"]


@pytest.mark.slow
def test_an_extension_that_is_interrupted_leaves_the_run_unfinished(toy, out):
    with pytest.raises(KeyboardInterrupt):
        search("ctgnet", toy, out, trials=50, callbacks=[interrupting((2, 1))], **OPTIONS)
    assert not (out / "summary.json").exists() and not amc.Run.open(out, unfinished=True).finished
    for text in ((out / "report.html").read_text(), report(out).describe()):
        assert "It is unfinished" in text and "Test accuracy of the winner" not in text
    assert Classifier.load(out).classes == toy.classes


@pytest.mark.slow
def test_a_resumed_trial_is_not_judged_again_and_a_damaged_checkpoint_is_not_used(toy, tmp_path, capsys):
    from ray.tune.schedulers import FIFOScheduler

    class StopsAtFirstEpoch(FIFOScheduler):
        def on_trial_result(self, tune_controller, trial, result):
            return self.STOP if result["epoch"] == 1 else self.CONTINUE

    (tmp_path / "space.toml").write_text("search_recipe = false\nlr = [0.01]")
    options, out = OPTIONS | {"epochs": 25, "space": tmp_path / "space.toml"}, tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        search("ctgnet", toy, out, scheduler=FIFOScheduler(), callbacks=[interrupting((1, 2))], **options)
    before = table(out, "history")
    assert list(table(out).status) == ["complete", "interrupted"]
    zero_a_part(file := checkpoint_of(out, 1))
    run = search("ctgnet", toy, out, scheduler=StopsAtFirstEpoch(), **options)
    assert f"{file} is damaged" in capsys.readouterr().err
    assert list(run.trials.status) == ["complete"] * 2 and list(run.trials.epochs) == [25] * 2
    pd.testing.assert_frame_equal(timeless(run.history[: len(before)]), timeless(before))


@pytest.mark.slow
def test_a_confirmation_replaces_a_damaged_model(toy, out, capsys):
    before = confirm(out, seeds=2, finalists=1, parallel=1).tables["scores"]
    model = min(out.glob("confirm/trainings/runs/*/best/model.safetensors"))
    for file in (model, *out.glob("confirm/trainings/checkpoints/*")):
        zero_a_part(file)
    pd.testing.assert_frame_equal(confirm(out, seeds=2, finalists=1, parallel=1).tables["scores"], before)
    assert f"{model.parent} is damaged" in capsys.readouterr().err and Classifier.load(model.parent)
