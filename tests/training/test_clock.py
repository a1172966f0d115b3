"""Trainings that go by the clock, and those that go on from another's weights."""

from dataclasses import replace

import pytest
import torch
from helpers import curve, quick, tiny_spec, trained
from hypothesis import given
from hypothesis import strategies as st

from amc.storage import Folder
from amc.training import loop
from amc.training.checkpoint import Checkpoint
from amc.training.gpu.lane import Lane
from amc.training.optimizers.clock import Clock
from amc.training.spec import Allowance


@pytest.fixture
def slow_steps(monkeypatch):
    """The loop's time, in which a step takes a second and nothing else takes any. It holds each step's rate."""
    rates, step = [], loop.FastPath.step

    def timed(self, batch, lr, *rest):
        rates.append(lr)
        step(self, batch, lr, *rest)

    monkeypatch.setattr(loop.FastPath, "step", timed)
    monkeypatch.setattr(loop.Training, "seconds", property(lambda training: float(training.steps_done)))
    return rates


def endless(seconds, **more):
    return replace(tiny_spec(epochs=3), epoch_frames=10**9, allowance=Allowance(seconds, **more))


@quick
@given(st.lists(st.floats(0.01, 0.3), min_size=1, max_size=20), st.floats(0, 2), st.integers(1, 6))
def test_a_schedule_ends_with_its_allowance_however_its_speed_varies(steps, validation, epochs):
    clock, now, taken = Clock(Allowance(100), val_steps=5, restored=0, share=0), 0.0, 0
    for epoch in range(epochs):
        while clock.share < (epoch + 1) / epochs:
            before = clock.share
            clock.stepped(now, 1, epochs - epoch)
            assert clock.share >= before
            now, taken = now + steps[taken // 50 % len(steps)], taken + 1
        clock.validated(now := now + validation)
    assert now == pytest.approx(100, abs=1.5 + validation * (epochs == 1))


def test_a_training_cools_and_validates_within_its_allowance(feed, slow_steps):
    training = trained(endless(60), feed)
    assert training.report().outcome == "complete" and 55 <= training.steps_done <= 62
    assert [each.frames // 32 for each in training.history] == pytest.approx([20, 40, 60], abs=4)
    assert max(slow_steps) == pytest.approx(0.01, rel=0.05) and slow_steps[-1] < 1e-4
    assert training.history[-1].val_accuracy > 0.6


def test_one_that_was_stopped_ends_within_the_time_that_is_left(feed, slow_steps, tmp_path):
    checkpoint = Checkpoint(Folder.at(tmp_path), "trial")
    first = loop.Training(endless(100), feed, Lane(feed.device), checkpoint)
    first.run(lambda: first.steps_done == 20 and first.stop())
    second = trained(endless(100, within=30), feed, checkpoint)
    assert second.finished and 45 <= second.steps_done <= 52 and slow_steps[-1] < 1e-4
    assert trained(endless(100), feed, checkpoint).steps_done == second.steps_done


@pytest.mark.parametrize(("expendable", "outcome"), [(True, "pruned"), (False, "complete")])
def test_one_that_is_far_too_slow_gives_up_only_if_it_may(feed, slow_steps, expendable, outcome):
    spec = replace(endless(12, expendable=expendable), epochs=1)
    report = trained(replace(spec, config=spec.config | {"batch_size": 2}), feed).report()
    assert (report.outcome, bool(report.history)) == (outcome, not expendable)


def test_a_training_goes_on_from_its_parent_or_else_from_the_start(feed, tmp_path):
    def checkpoint(name):
        return Checkpoint(Folder.at(tmp_path), name)

    parent = trained(tiny_spec(), feed, checkpoint("parent"))
    spec = replace(tiny_spec(epochs=1), parent="parent")
    child = loop.Training(spec, feed, Lane(feed.device), checkpoint("child"))
    torch.testing.assert_close(child.classifier.state_dict(), parent.best_weights)
    child.run()
    assert trained(spec, feed, checkpoint("child")).inherited_frames == parent.frames_done == 864
    assert trained(replace(spec, parent="child"), feed, checkpoint("grandchild")).inherited_frames == 864 + 432
    orphan = trained(replace(spec, parent="lost"), feed, checkpoint("orphan"))
    assert not orphan.inherited_frames and curve(orphan.history) == curve(trained(tiny_spec(epochs=1), feed).history)
    assert child.history[0].train_loss < orphan.history[0].train_loss
