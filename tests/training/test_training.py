from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import TINY, curve, quick, tiny_spec, trained
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import amc
from amc.data.batches import Feed, epoch_order
from amc.data.synth import make_frames
from amc.errors import UserError
from amc.evaluation.metrics import Scores, confusion_matrix
from amc.models.base import Config
from amc.models.layers.common import unit_power
from amc.storage import Folder
from amc.training.augmentation import augment, rotate, shift
from amc.training.checkpoint import Checkpoint
from amc.training.gpu.lane import Lane
from amc.training.loop import DivergedError, Training


@pytest.mark.parametrize("model", ["ctgnet", "fct"])
def test_a_model_learns_and_a_seed_repeats_it(model, precision, feed):
    first, again, other = (trained(tiny_spec(5, seed, model), feed) for seed in (1, 1, 2))
    assert first.history[-1].val_accuracy > 0.6
    assert curve(first.history) == curve(again.history) != curve(other.history)
    assert_close(first.best_weights, again.best_weights, atol=0, rtol=0)


def test_bfloat16_learns_as_float32_does(feed):
    for model in ("ctgnet", "fct"):
        mixed, exact = (
            trained(replace(tiny_spec(3, model=model), bfloat16=b), feed).history[-1] for b in (True, False)
        )
        assert mixed.train_loss != exact.train_loss
        assert mixed.train_loss == pytest.approx(exact.train_loss, abs=0.1)


@pytest.mark.parametrize("ticks", [1, 9, 14, 15, 16, 40])
def test_a_training_stopped_anywhere_continues_to_the_same_result(ticks, precision, feed, tmp_path):
    spec = tiny_spec(3, dropout=0.2, encoder_layers=2, averaging=0.2)
    checkpoint = Checkpoint(Folder.at(tmp_path), "state")
    stopped = Training(spec, feed, Lane(feed.device), checkpoint)
    for _ in range(ticks):
        stopped.advance()
    stopped.stop()
    stopped.run()
    assert not stopped.finished and checkpoint.load().step == stopped.steps_done > 0

    continued, whole = trained(spec, feed, checkpoint), trained(spec, feed)
    assert curve(continued.history) == curve(whole.history)
    assert_close(checkpoint.load().tensors, {"best": whole.best_weights}, atol=0, rtol=0)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_captured_step_learns_as_the_eager_one(toy):
    feed = Feed(toy, torch.device("cuda", 0))
    captured, eager = (trained(replace(tiny_spec(8), mode=mode), feed) for mode in ("captured", "eager"))
    assert captured.report().step_mode == "captured"
    assert captured.history[-1].train_loss == pytest.approx(eager.history[-1].train_loss, abs=0.1)


@pytest.mark.parametrize("has_it", [False, True])
def test_by_default_the_hardware_decides_the_precision(has_it, feed, monkeypatch):
    monkeypatch.delenv("AMC_PRECISION")
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_it})
    assert Training(tiny_spec(), feed, Lane(feed.device)).step.bfloat16 == has_it


def test_a_training_can_start_from_stored_weights_and_take_an_extra_loss(feed, tmp_path):
    first = trained(tiny_spec(3), feed)
    first.classifier.save(Folder.at(tmp_path))
    continued = trained(replace(tiny_spec(1), init=str(tmp_path)), feed)
    assert continued.history[0].train_loss < first.history[1].train_loss
    assert trained(replace(tiny_spec(1, sage_layers=2), init=str(tmp_path)), feed).history  # where only some fit
    offset = trained(replace(tiny_spec(3), extra_loss=lambda _, batch: torch.ones(len(batch.iq))), feed)
    assert offset.history[0].train_loss == pytest.approx(first.history[0].train_loss + 1)


def test_min_train_snr_filters_training_frames_only_and_no_test_frame_is_read(toy):
    class Spy(Feed):
        def stream(self, pieces):
            calls.append(np.concatenate(pieces))
            return super().stream(pieces)

    calls, spy = [], Spy(toy, torch.device("cpu"))
    training = trained(tiny_spec(1, min_train_snr=10), spy)
    (train, val), parts = calls, spy.split(training.spec.split)
    assert set(train) == {i for i in parts["train"] if toy.snrs[i] == 10}
    assert list(val) == list(parts["val"])
    assert training.frames_done == len(parts["train"])


@quick
@given(st.integers(1, 50), st.integers(1, 80), st.integers(2, 16))
def test_epochs_see_all_frames_equally_often(pool, frames, batch):
    orders = [epoch_order(np.arange(pool), frames, batch, 0, epoch) for epoch in range(3)]
    counted = [ids[weights > 0] for ids, weights in orders]
    assert [len(ids) for ids in counted] == [frames] * 3
    assert np.ptp(np.bincount(np.concatenate(counted), minlength=pool)) <= 1


def test_augmentation_keeps_power_and_sideband():
    iq = torch.from_numpy(make_frames("AM-SSB-SC", 30, 1, 1024, 0)).expand(200, -1, -1)
    torch.manual_seed(0)
    changed = augment(iq, Config())
    assert len(changed.unique(dim=0)) == 8
    spectra = [torch.fft.fft(torch.complex(*x.unbind(1))).abs() for x in (iq, changed)]
    assert_close(*spectra, atol=1e-3, rtol=1e-3)


def test_rotation_keeps_amplitudes_and_a_shift_keeps_samples():
    iq = torch.randn(1, 2, 32).expand(200, -1, -1)
    turned, shifted = rotate(iq, quarters=False), shift(iq, 0.25)
    assert_close(turned.norm(dim=1), iq.norm(dim=1))
    assert len(turned.unique(dim=0)) == 200
    assert_close(shifted.unique(dim=0), torch.stack([iq[0].roll(n, 1) for n in range(-8, 9)]).unique(dim=0))


def test_averaging_keeps_the_mean_of_the_weights_and_leaves_the_training_alone(feed):
    training, seen = Training(tiny_spec(1, averaging=1), feed, Lane(feed.device)), {}
    training.run(lambda: seen.setdefault(training.steps_done, training.classifier.network.position.detach().clone()))
    assert_close(training.best_weights["network.position"], torch.stack(list(seen.values())).mean(0))
    assert training.history[0].train_loss == trained(tiny_spec(1), feed).history[0].train_loss


def test_normalisation_at_any_gain():
    iq = torch.randn(1, 2, 32) * torch.tensor([0, 1e-30, 1, 1e30])[:, None, None]
    assert_close(unit_power(iq).square().sum(1).mean(1), torch.tensor([0.0, 1, 1, 1]))


def test_scores_are_macro_averages():
    scores = Scores.of(confusion_matrix(np.array([0, 0, 0, 1]), np.array([0, 0, 1, 1]), 3))
    assert vars(scores) == pytest.approx({"accuracy": 0.75, "recall": 5 / 6, "f1": (0.8 + 2 / 3) / 2})


def test_patience_ends_a_stalled_training(feed):
    training = trained(replace(tiny_spec(patience=2, lr=1e-12), epochs=200), feed)
    accuracies = [evaluation.val_accuracy for evaluation in training.history]
    assert len(accuracies) == np.argmax(accuracies) + 3


def test_a_diverged_training_says_so(feed):
    with pytest.raises(DivergedError, match="nan"):
        trained(tiny_spec(lr=1e30), feed)


def test_train_writes_a_run_that_evaluate_repeats(toy, tmp_path):
    options = {"epochs": 3, "settings": TINY, "split": "50/20/30", "split_seed": 4}
    run = amc.train("ctgnet", toy, tmp_path, **options)
    scores = amc.evaluate(tmp_path / "best", toy.path)
    assert (scores["accuracy"], scores["frames"]) == (run.summary["test_accuracy"], 216)
    assert scores["by_snr"] == dict(zip(run.by_snr.snr, run.by_snr.accuracy, strict=True))
    assert amc.evaluate(tmp_path, toy, split="val")["accuracy"] == run.history.val_accuracy.max()
    assert amc.train("ctgnet", toy, tmp_path, **options).summary == run.summary
    with pytest.raises(UserError, match="--seed was 0 and is now 1"):
        amc.train("ctgnet", toy, tmp_path, **options, seed=1)
