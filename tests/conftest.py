import os

# Tests run side by side, and threads that spin while they wait would starve each other.
os.environ["OMP_WAIT_POLICY"] = "passive"
# By default the processor decides. A test that wants bfloat16 asks for it, on every machine.
os.environ["AMC_PRECISION"] = "float32"

import pytest
import torch
from helpers import toy_cells, write_pickle

import amc
from amc import cluster
from amc.data.batches import Feed
from amc.models.layers import fusion
from amc.system.environment import environment
from amc.training.gpu import capture, fast_path
from amc.workers import readiness
from bench.stand_in import cuda


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    torch.set_num_threads(1)
    os.environ.pop("RAY_ADDRESS", None)
    with environment({"AMC_CACHE": str(tmp_path_factory.mktemp("cache"))}):
        yield


@pytest.fixture(scope="session")
def ray_up(isolated):
    """One real Ray for the tests that run in this process."""
    before = dict(os.environ)
    with cluster.connect():
        # Commands that tests start must set up their own environment.
        os.environ["TEST_INHERITED"] = ",".join(os.environ.keys() - before.keys())
        yield


@pytest.fixture(scope="session")
def toy(ray_up, tmp_path_factory):
    """720 frames of 32 samples in three classes that a tiny model tells apart within seconds."""
    folder = tmp_path_factory.mktemp("toy")
    return amc.prepare(write_pickle(folder / "toy.pkl", toy_cells()), folder / "prepared")


@pytest.fixture(scope="session")
def feed(toy):
    return Feed(toy, torch.device("cpu"))


@pytest.fixture
def fresh_process(monkeypatch):
    """With nothing compiled, and no capture broken."""
    torch.compiler.reset()
    readiness.check_capture.cache_clear()
    for module, name in ((fusion, "_compiled"), (fusion, "_failures"), (fast_path, "_breakers"), (capture, "broken")):
        monkeypatch.setattr(module, name, type(getattr(module, name))())


@pytest.fixture
def gpu(toy, fresh_process, monkeypatch):
    """The toy set on the CPU's stand-in for a GPU."""
    cuda.install(monkeypatch.setattr)
    return Feed(toy, torch.device("cpu", 0))


@pytest.fixture(params=["float32", "bfloat16"])
def precision(request, monkeypatch):
    monkeypatch.setenv("AMC_PRECISION", request.param)
    return request.param
