from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import TINY, curve, quick, tiny_job
from hypothesis import given
from hypothesis import strategies as st
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import amc
from amc.data.synth import make_frames
from amc.errors import UserError
from amc.evaluation.metrics import Scores, confusion_matrix
from amc.models.base import Config
from amc.storage import Folder
from amc.training import step as step_module
from amc.training.checkpoint import Checkpoint
from amc.training.lane import Lane
from amc.training.feed import Batch, Feed, epoch_order
from amc.training.loop import DivergedError, Training
from amc.training.transforms import augment, rotate, shift, unit_power


def trained(job, feed, checkpoint=None, **options):
    training = Training(job, feed, Lane(feed.device), checkpoint, **options)
    training.run()
    return training


@pytest.mark.parametrize("model", ["ctgnet", "fct"])
def test_a_model_learns_and_a_seed_repeats_it(model, feed):
    first, again, other = (trained(tiny_job(5, seed, model), feed) for seed in (1, 1, 2))
    assert first.history[-1].val_accuracy > 0.6
    assert curve(first.history) == curve(again.history) != curve(other.history)
    assert_close(first.best_weights, again.best_weights, atol=0, rtol=0)


def test_bfloat16_learns_as_float32_does(feed, monkeypatch):
    monkeypatch.setattr(step_module, "gains_from_bfloat16", lambda _: True)
    for model in ("ctgnet", "fct"):
        mixed, exact = (trained(tiny_job(3, model=model), feed, tuned=t).history[-1] for t in (True, False))
        assert mixed.train_loss != exact.train_loss
        assert mixed.train_loss == pytest.approx(exact.train_loss, abs=0.1)


@pytest.mark.parametrize("ticks", [1, 9, 14, 15, 16, 40])
def test_a_training_stopped_anywhere_continues_to_the_same_result(ticks, feed, tmp_path):
    job = tiny_job(3, dropout=0.2, encoder_layers=2, averaging=0.2)
    checkpoint = Checkpoint(Folder.at(tmp_path), "state")
    stopped = Training(job, feed, Lane(feed.device), checkpoint)
    for _ in range(ticks):
        stopped.advance()
    stopped.stop()
    stopped.run()
    assert not stopped.finished and checkpoint.load().step == stopped.steps_done > 0

    continued, whole = trained(job, feed, checkpoint), trained(job, feed)
    assert curve(continued.history) == curve(whole.history)
    assert_close(checkpoint.load().tensors, {"best": whole.best_weights}, atol=0, rtol=0)


@pytest.mark.parametrize(("model", "changes"), [("ctgnet", {"pool_loss": 0.1, "dropout": 0.1}), ("fct", {})])
def test_replaying_a_steps_recorded_kernels_trains_as_the_step_does(model, changes, feed):
    """What a CUDA graph needs of the step. Tracing fails on any read of a tensor's value by the host."""
    job = tiny_job(model=model, **changes)
    ids, weights = epoch_order(feed.split(job.split)["train"], 432, 32, 0, 0)
    batches = next(feed.blocks(ids, weights))
    eager, recorded = (Training(job, feed, Lane(feed.device)) for _ in range(2))
    for number, batch in enumerate(batches):
        for training in (eager, recorded):
            training.lane.seed(number)
            training.step.lr.fill_(0.01 / (1 + number))
            if training is eager or number < 2:
                training.step.compute(batch)
            elif number == 2:
                graph = make_fx(lambda *tensors: recorded.step.compute(Batch(*tensors)))(*batch)
            else:
                with torch.no_grad():
                    graph(*batch)
    assert_close(recorded.classifier.state_dict(), eager.classifier.state_dict())
    assert_close(recorded.step.loss_sum, eager.step.loss_sum)


def test_warm_up_capture_and_replay_lose_no_step(feed, monkeypatch):
    class Graph:
        """Like CUDA's, it runs nothing while it captures, and replays on the tensors that it captured."""

        def capture_begin(self, **_):
            captured.step.compute = recorded.append

        def capture_end(self):
            del captured.step.compute

        def replay(self):
            captured.step.compute(*recorded)

    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(step_module, "fusing", lambda _: nullcontext())
    captured, recorded = Training(tiny_job(), feed, Lane(feed.device)), []
    captured.step._capture = True
    captured.run()
    assert len(recorded) == 1
    assert curve(captured.history) == curve(trained(tiny_job(), feed).history)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_captured_step_learns_as_the_eager_one(toy):
    feed = Feed(toy, torch.device("cuda", 0))
    captured, eager = (trained(tiny_job(8), feed, tuned=tuned) for tuned in (True, False))
    assert captured.step._graph is not None
    assert captured.history[-1].train_loss == pytest.approx(eager.history[-1].train_loss, abs=0.1)


def test_min_train_snr_filters_training_frames_only_and_no_test_frame_is_read(toy):
    class Spy(Feed):
        def stream(self, pieces):
            calls.append(np.concatenate(pieces))
            return super().stream(pieces)

    calls, spy = [], Spy(toy, torch.device("cpu"))
    training = trained(tiny_job(1, min_train_snr=10), spy)
    (train, val), parts = calls, spy.split(training.job.split)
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
    training, seen = Training(tiny_job(1, averaging=1), feed, Lane(feed.device)), {}
    training.run(lambda: seen.setdefault(training.steps_done, training.classifier.network.position.detach().clone()))
    assert_close(training.best_weights["network.position"], torch.stack(list(seen.values())).mean(0))
    assert training.history[0].train_loss == trained(tiny_job(1), feed).history[0].train_loss


def test_normalisation_at_any_gain():
    iq = torch.randn(1, 2, 32) * torch.tensor([0, 1e-30, 1, 1e30])[:, None, None]
    assert_close(unit_power(iq).square().sum(1).mean(1), torch.tensor([0.0, 1, 1, 1]))


def test_scores_are_macro_averages():
    scores = Scores.of(confusion_matrix(np.array([0, 0, 0, 1]), np.array([0, 0, 1, 1]), 3))
    assert vars(scores) == pytest.approx({"accuracy": 0.75, "recall": 5 / 6, "f1": (0.8 + 2 / 3) / 2})


def test_patience_ends_a_stalled_training(feed):
    training = trained(replace(tiny_job(patience=2, lr=1e-12), epochs=200), feed)
    accuracies = [evaluation.val_accuracy for evaluation in training.history]
    assert len(accuracies) == np.argmax(accuracies) + 3


def test_a_diverged_training_says_so(feed):
    with pytest.raises(DivergedError, match="nan"):
        trained(tiny_job(lr=1e30), feed)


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
