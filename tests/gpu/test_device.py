"""Choosing a device, and `amc doctor`."""

import json
import math
import os

import pytest
import torch
from helpers import TINY_OPTIONS, run, user_environment

from amc.commands import doctor as report
from amc.errors import UserError
from amc.system import device
from bench import stand_in


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    """Makes the driver's tool give an answer. It is the only program on the path."""

    def answer(text, status=0):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{text}'\nexit {status}")
        (tmp_path / "nvidia-smi").chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(device, "_apple_silicon", lambda: False)
    return answer


def passed_over(capsys):
    with pytest.raises(UserError, match="--device cpu") as refusal:
        device.local_device("gpu")
    assert device.local_device() == torch.device("cpu")
    said = capsys.readouterr().err.strip()
    assert said.removeprefix("Using the CPU. ") in str(refusal.value)
    return said


@pytest.mark.parametrize(
    ("answer", "cuda", "cause"),
    [
        (["NVIDIA L4, 580.65.06"], None, "built without CUDA, so it cannot use the NVIDIA L4"),
        (["NVIDIA L4, 570.133.20"], "13.0", "needs NVIDIA's driver 580 or newer, and the NVIDIA L4 has 570.133.20"),
        (["NVIDIA L4, 570.133.20"], "12.8", "cannot start CUDA"),
        (["Failed to initialize NVML: Driver/library version mismatch", 18], "13.0", "driver does not answer"),
    ],
)
def test_auto_says_why_it_passes_over_a_gpu(answer, cuda, cause, nvidia_smi, monkeypatch, capsys):
    nvidia_smi(*answer)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    assert cause in passed_over(capsys)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert not passed_over(capsys)


def test_no_gpu_apples_gpu_and_one_without_kernels(nvidia_smi, monkeypatch, capsys):
    def no_kernel(*_, **__):
        raise torch.AcceleratorError("CUDA error: no kernel image is available for execution on the device")

    assert not passed_over(capsys)
    monkeypatch.setattr(device, "_apple_silicon", lambda: True)
    assert "Apple" in passed_over(capsys)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Tesla V100")
    monkeypatch.setattr(torch, "ones", no_kernel)
    assert "no kernels for the Tesla V100" in passed_over(capsys)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a torch that cannot use a GPU")
def test_a_search_passes_over_a_gpu_that_only_ray_counts(toy, tmp_path):
    env = user_environment(RAY_OVERRIDE_RESOURCES='{"GPU": 1}')
    options = "ctgnet", "--data", toy.path, "--out", tmp_path, "--trials=1", "--epochs=1", *TINY_OPTIONS
    assert run("tune.search", *options, env=env).stderr.count("Using the CPU.") == 1


def test_nodes_whose_gpu_is_unusable_are_left_out(ray_up, monkeypatch, capsys):
    import ray

    from amc.workers import resources

    here = ray.get_runtime_context().get_node_id()
    nodes = [{"NodeID": name, "Resources": {"GPU": 2, "CPU": 1}} for name in (here, "other")]
    monkeypatch.setattr(resources, "_nodes", lambda: nodes)
    monkeypatch.setattr(resources, "_ask", lambda nodes, _: zip(nodes, ["Too old.", None], strict=True))
    chosen = resources.choose_device("auto", 1, math.inf)
    assert chosen.gpu and chosen.count() == 2 and "1 of 2 nodes are left out. Too old." in capsys.readouterr().err
    for labels, placed in ((chosen.labels, False), (resources.Device(True, avoids=("other",)).labels, True)):
        group = ray.util.placement_group([{"memory": 2**20}], bundle_label_selector=[labels])
        assert group.wait(60 if placed else 1) == placed
        ray.util.remove_placement_group(group)


def without_ray(folder, env):
    for name in ("ray", "optuna"):
        (folder / f"{name}.py").write_text("raise ImportError")
    return user_environment(**env | {"PYTHONPATH": os.pathsep.join([str(folder), env.get("PYTHONPATH", "")])})


@pytest.mark.slow
def test_the_doctor_trains_by_every_level_without_ray(tmp_path):
    (tmp_path / "small.py").write_text(
        "from amc.models import MODELS\nMODELS['ctgnet'].Config.TUNED_RECIPE = {'width': 16, 'sage_layers': 1}"
    )
    found = json.loads(run("amc", "doctor", "--json", env=without_ray(tmp_path, stand_in.environment("small"))).stdout)
    assert found["ok"] and found["machine"]["torch"] == torch.__version__ and found["machine"]["gpu"]
    assert [level["status"] for level in found["levels"].values()] == ["ok"] * 4
    assert found["levels"]["captured"]["losses"] == found["levels"]["eager bfloat16"]["losses"]
    assert found["levels"]["eager bfloat16"]["loss_gap"] > 0


def test_the_doctor_says_what_is_wrong_and_what_to_install(monkeypatch):
    machine = {"gpu": True, "gpu_problem": None, "bfloat16": True, "triton": "3.7", "ray": "2.61", "optuna": "5.1"}
    trained = {"losses": [2.0, 1.0], "frames_per_second": 100, "problem": None}
    results = {
        "machine": machine | {"compiler": None, "python_headers": False},
        "eager float32": trained,
        "eager bfloat16": trained | {"losses": [2.0, 1.2]},
        "captured": trained | {"frames_per_second": 2000},
        "compiled": {"problem": "Its process ended with status -11."},
    }
    monkeypatch.setattr(report, "_probe", lambda name, _: dict(results[name]))
    found = report.doctor()
    assert [level["status"] for level in found["levels"].values()] == ["ok", "failed", "ok", "failed"]
    for words in ("20.00x", "build-essential", "python3-dev", "AMC_PRECISION=float32", "status -11", "bug report"):
        assert words in report.describe(found)


def test_the_doctor_reports_a_torch_that_does_not_load(tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('libcudnn.so.9: cannot open shared object file')")
    result = run("amc", "doctor", expect=1, env=user_environment(PYTHONPATH=str(tmp_path)))
    assert "libcudnn.so.9" in result.stdout and "Reinstall" in result.stdout
