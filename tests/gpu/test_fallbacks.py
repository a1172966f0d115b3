"""Whatever fails on the fast path, a training goes on by a slower one. The CPU stands in for the GPU."""

import gc
from dataclasses import replace

import pytest
import torch
from helpers import curve, pack, tiny_spec, trained
from torch._dynamo.utils import counters

from amc.errors import UserError
from amc.models.layers import fusion
from amc.models.networks.ctgnet import CTGNet
from amc.training import loop
from amc.training.failures import classify
from amc.training.gpu import capture
from amc.training.gpu.lane import Lane
from amc.training.loop import QUEUED_STEPS, Tick, Training
from amc.training.peers import PeerLostError, Peers
from amc.workers import readiness
from bench.stand_in import cuda
from bench.stand_in.graph import Graph


def capturing():
    return bool(torch.cuda.get_sync_debug_mode())


def in_forward(monkeypatch, action):
    classify = CTGNet._classify
    monkeypatch.setattr(
        CTGNet, "_classify", lambda network, *rest: (action(network, rest[0]), classify(network, *rest))[1]
    )


@pytest.fixture
def expected(gpu):
    readiness.check_capture(gpu.device)  # before any fault
    return curve(trained(replace(tiny_spec(), mode="eager"), gpu).history)


def test_layers_compile_in_a_rehearsal_and_never_in_a_training(gpu, expected):
    assert trained(tiny_spec(1), gpu).report().step_mode == "captured"
    readiness.compile_layers([tiny_spec(width=16, sage_layers=2)], gpu)
    compilations = counters["stats"]["unique_graphs"]
    same, other = trained(tiny_spec(), gpu), trained(tiny_spec(1, adjacency="uniform", encoder_layers=2), gpu)
    assert counters["stats"]["unique_graphs"] == compilations
    assert [(each.path.mode, each.path.fallback) for each in (same, other)] == [("compiled", None)] * 2
    assert same.history[0].train_loss == pytest.approx(expected[0][1], rel=1e-3)


def no_compiler(*_):
    raise OSError("no compiler")


@pytest.mark.parametrize(
    ("compiled", "cause"),
    [
        (lambda function: no_compiler, "no compiler"),
        (lambda function: lambda x, *rest: function(x + 1, *rest), "differ"),
        (lambda function: lambda x, *rest: function(x * torch.nan, *rest), "differ"),
    ],
)
def test_a_step_that_cannot_be_compiled_is_only_captured(compiled, cause, gpu, expected, monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda function, **_: compiled(function))
    readiness.compile_layers([tiny_spec()], gpu)
    report = trained(tiny_spec(), gpu).report()
    assert report.step_mode == "captured" and "unfused" in report.step_fallback and cause in report.step_fallback
    assert curve(report.history) == expected


@pytest.mark.parametrize("fails", [lambda: True, capturing], ids=["at once", "in the capture"])
def test_kernels_that_fail_after_their_check_are_given_up(fails, gpu, expected, monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda function, **_: function)
    readiness.compile_layers([tiny_spec()], gpu)
    for function in fusion._compiled:
        fusion._compiled[function] = lambda *tensors, plain=function: (no_compiler if fails() else plain)(*tensors)
    report = trained(tiny_spec(), gpu).report()
    assert report.step_mode == "captured" and "no compiler" in report.step_fallback
    assert curve(report.history) == expected


@pytest.mark.parametrize("in_training", [True, False])
@pytest.mark.parametrize("breaks", [False, True])
def test_a_step_that_cannot_be_captured_runs_eagerly(breaks, in_training, gpu, expected, monkeypatch):
    def read_a_value(network, iq):
        if network.training == in_training:
            if breaks:  # as a wait within a library, which torch does not see coming
                torch.cuda.set_sync_debug_mode(0)
            iq.sum().item()

    in_forward(monkeypatch, read_a_value)
    reports = pack(gpu, {"first": tiny_spec(), "neighbour": tiny_spec(model="fct"), "second": tiny_spec()})
    assert reports.pop("neighbour").step_mode == "captured"
    for report in reports.values():
        assert report.step_mode == "eager" and curve(report.history) == expected
        assert ("not permitted when stream is capturing" if breaks else "synchronizing") in report.step_fallback
    assert bool(capture.broken) == breaks and gc.isenabled() and not torch.cuda.get_sync_debug_mode()
    broken = len(capture.broken)
    assert trained(tiny_spec(1), gpu).path.mode == "eager" and len(capture.broken) == broken


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError(),
        torch.AcceleratorError("CUDA error: out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
)
def test_a_capture_out_of_memory_is_tried_alone_and_then_left_out(error, gpu, expected, monkeypatch):
    def cramped(network, _):
        if capturing() and (network.config.patience == 9 or running[0] > 1):
            raise error

    running = [0]
    in_forward(monkeypatch, cramped)
    specs = {"large": tiny_spec(), "huge": tiny_spec(patience=9), "neighbour": tiny_spec(model="fct")}
    reports = pack(gpu, specs, during=lambda packer, _: running.__setitem__(0, len(packer.trainings)))
    assert [(reports[key].outcome, reports[key].step_mode) for key in specs] == [
        ("complete", mode) for mode in ("captured", "eager", "captured")
    ]
    assert "too little memory" in reports["huge"].step_fallback and reports["large"].packed_trials == 1
    assert curve(reports["large"].history) == curve(reports["huge"].history) == expected
    assert classify(error)[1].startswith("Out of memory")


def test_cached_memory_is_given_back_before_a_capture_and_both_graphs_share_a_pool(gpu, monkeypatch):
    events, begin = [], Graph.capture_begin
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: events.append("emptied"))
    monkeypatch.setattr(Graph, "capture_begin", lambda graph, pool, mode: (events.append((graph, pool)), begin(graph)))
    trained(tiny_spec(), gpu)
    emptied, (step, no_pool), (_, pool) = events
    assert (emptied, no_pool, pool) == ("emptied", None, step.pool())


def test_an_error_that_ruins_the_gpu_is_blamed_on_no_trial(gpu, monkeypatch):
    def ruined(*_):
        raise torch.AcceleratorError("CUDA error: an illegal memory access was encountered")

    def ruin(*_):
        monkeypatch.setattr(torch.cuda, "synchronize", ruined)
        raise RuntimeError("CUBLAS_STATUS_EXECUTION_FAILED")

    readiness.check_capture(gpu.device)
    in_forward(monkeypatch, ruin)
    reports = {}
    with pytest.raises(torch.AcceleratorError):
        pack(gpu, {"any": tiny_spec()}, reports=reports)
    assert not reports


def test_the_check_at_the_start_passes_a_sound_gpu(gpu):
    assert readiness.check_capture(gpu.device) == readiness.Fitness()


@pytest.mark.parametrize("flaw", ["stale draws", "stale validation", "shared workspace"])
def test_the_check_at_the_start_finds_a_replay_that_is_wrong(flaw, gpu, monkeypatch):
    replay, seen = Graph.replay, []

    def flawed(graph):
        seen.append(torch.cuda.current_stream())
        validates = not any("adam" in str(call[0]) for call in graph._recorder.calls)
        if flaw == "stale draws" or (flaw == "shared workspace" and len(set(seen[-2:])) > 1 and len(set(seen)) > 2):
            torch.manual_seed(0)
        if not (flaw == "stale validation" and validates and hasattr(graph, "ran")):
            graph.ran = replay(graph)

    monkeypatch.setattr(Graph, "replay", flawed)
    fitness = readiness.check_capture(gpu.device)
    assert (fitness.mode, fitness.packs) == (("compiled", False) if flaw == "shared workspace" else ("eager", True))
    assert "failed a check" in trained(fitness.applied(tiny_spec(1)), gpu).report().step_fallback


def test_one_switch_forces_eager_steps(gpu, monkeypatch):
    monkeypatch.setattr(torch.cuda, "CUDAGraph", None)
    monkeypatch.setenv("AMC_EAGER", "1")
    report = pack(gpu, {"only": tiny_spec(1)})["only"]
    assert (report.step_mode, report.step_fallback) == ("eager", None)
    monkeypatch.setenv("AMC_EAGER", "yes")
    with pytest.raises(UserError, match="AMC_EAGER must be 0 or 1"):
        tiny_spec()


def test_the_host_queues_few_steps_and_gives_up_on_a_stuck_exchange(gpu, monkeypatch):
    monkeypatch.setattr(cuda.Stream, "record_event", lambda _: cuda.SimpleNamespace(query=lambda: False))
    monkeypatch.setattr(Peers, "sum", lambda _, tensor: tensor)
    training = Training(tiny_spec(), gpu, Lane(gpu.device), peers=Peers(0, 2))
    assert [training.advance() for _ in range(50)].count(Tick.WORKED) == training.steps_done == QUEUED_STEPS
    later = loop.time.monotonic() + 601
    monkeypatch.setattr(loop, "time", cuda.SimpleNamespace(monotonic=lambda: later))
    with pytest.raises(PeerLostError):
        training.advance()
