"""Several trials on one device, with the CPU standing in for a GPU."""

import shutil

import pytest
import torch
from helpers import curve, pack, tiny_spec
from torch._dynamo.utils import counters
from torch.testing import assert_close

from amc.models.classifier import Classifier
from amc.models.layers import fusion
from amc.training.gpu.lane import Lane
from amc.training.loop import Training
from amc.training.step import Step

SPECS = {
    f"{seed} {augment}": tiny_spec(2, seed, augment=augment, dropout=0.2, encoder_layers=2, width=8 * (1 + seed))
    for seed in range(3)
    for augment in (True, False)
} | {"fct": tiny_spec(2, model="fct")}


@pytest.fixture(scope="module")
def alone(feed):
    trainings = {key: Training(spec, feed, Lane(feed.device)) for key, spec in SPECS.items()}
    for training in trainings.values():
        training.run()
    return {key: curve(training.history) for key, training in trainings.items()}


def test_neighbours_that_start_end_diverge_or_break_change_nothing(feed, alone, monkeypatch):
    compute, most = Step.compute, []

    def faulty(step, batch):
        if step.classifier.config.lr == 0.5:
            raise IndexError("a bug\nin the model")
        compute(step, batch)

    def during(packer, turn):
        most.append(len(packer.trainings))
        if turn == 12:
            packer.drop("pruned")
            packer.add("late", tiny_spec(1), None)

    monkeypatch.setattr(Step, "compute", faulty)
    others = {"pruned": tiny_spec(9), "nan": tiny_spec(lr=1e30), "bug": tiny_spec(lr=0.5)}
    reports = pack(feed, others | SPECS, during=during)
    assert max(most) >= len(SPECS)
    assert {key: curve(reports[key].history) for key in SPECS} == alone
    assert [reports[key].outcome for key in ("late", "nan", "bug")] == ["complete", "failed", "failed"]
    assert "nan" in reports["nan"].error and reports["bug"].error == "IndexError: a bug in the model"
    assert reports["pruned"].outcome == "running" and not reports["pruned"].history


def test_a_trial_out_of_memory_gets_the_device_to_itself_before_it_fails(feed, alone, monkeypatch):
    compute, running = Step.compute, [0]

    def cramped(step, batch):
        width = getattr(step.classifier.config, "width", 0)
        if width == 64 or (width == 24 and running[0] > 1):
            raise torch.OutOfMemoryError
        compute(step, batch)

    monkeypatch.setattr(Step, "compute", cramped)
    specs = SPECS | {"huge": tiny_spec(width=64)}
    reports = pack(feed, specs, during=lambda packer, _: running.__setitem__(0, len(packer.trainings)))
    assert {key: curve(reports[key].history) for key in SPECS} == alone
    assert reports["huge"].outcome == "failed" and "Out of memory" in reports["huge"].error


def test_a_checkpoint_that_cannot_be_read_halts_its_trial_and_is_kept(feed, tmp_path):
    (tmp_path / "only").write_bytes(b"cut short")
    assert pack(feed, {"only": tiny_spec()}, tmp_path)["only"].outcome == "halted"
    assert (tmp_path / "only").read_bytes() == b"cut short"


def test_stopped_trials_continue_to_the_same_result(feed, alone, tmp_path):
    stopped = pack(feed, SPECS, tmp_path, lambda packer, turn: turn == 4 and packer.stop())
    assert [report.outcome for report in stopped.values()] == ["interrupted"] * len(SPECS)
    assert {key: curve(report.history) for key, report in pack(feed, SPECS, tmp_path).items()} == alone


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("g++"), reason="compiling for a CPU needs g++")
def test_fused_layers_are_right_and_compile_once_for_all_shapes(fresh_process):
    def gradients(settings, batch, fusing):
        torch.manual_seed(0)
        classifier = Classifier("ctgnet", settings | {"encoder_layers": 2}, 128, "abc")
        with fusion.fusing(fusing):
            classifier(torch.randn(batch, 2, 128)).square().sum().backward()
        return [p.grad for p in classifier.parameters()], [b for b in classifier.buffers() if b.ndim]

    compiled, before = [], counters["stats"]["unique_graphs"]
    for settings, batch in [
        ({"width": 16, "sage_layers": 2}, 8),
        ({"width": 48, "sage_layers": 3, "window": 32, "stride": 16}, 5),
        ({"width": 32, "sage_layers": 1, "window": 8, "stride": 6}, 16),
    ]:
        fused = fusion.Fusion(compiles=True)
        assert_close(gradients(settings, batch, fused), gradients(settings, batch, None), atol=1e-3, rtol=1e-2)
        assert fused.used and not fused.failure
        compiled.append(counters["stats"]["unique_graphs"] - before)
    assert 3 <= compiled[0] == compiled[-1] <= 4
