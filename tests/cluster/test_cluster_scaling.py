"""Clusters whose workers come late, leave, or never come."""

import json
import shutil
import subprocess
from contextlib import contextmanager

import pytest
from helpers import TINY_OPTIONS, toy_cells, wait_for, write_pickle
from servers import Cluster, finished, trials, while_running

import amc

pytestmark = pytest.mark.slow

ISOLATE = ["unshare", "--map-root-user", "--net"]
GATED_MODEL = '''
import os, pathlib, time
import ray
from torch import nn

class Gated(nn.Module):
    """On a worker, it waits to be built until the file named `gate` exists."""

    def __init__(self, classes, length, gate="open"):
        super().__init__()
        if gate != "open" and ray.is_initialized() and ray.get_runtime_context().get_actor_id():
            pathlib.Path(os.environ["GATES"], f"{gate}-reached").touch()
            while not pathlib.Path(os.environ["GATES"], gate).exists():
                time.sleep(0.1)
        self.head = nn.Linear(2 * length, classes)

    def forward(self, iq):
        return self.head(iq.flatten(1))
'''


def autoscaled(home, provider, most):
    """Leave in `home` what `ray up` leaves on a head whose workers have one CPU."""
    kinds = {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "worker": {"resources": {"CPU": 1, "object_store_memory": 10**8}, "node_config": {}, "max_workers": most},
    }
    config = {"cluster_name": "test", "provider": provider, "max_workers": most}
    config |= {"file_mounts": {}, "cluster_synced_files": []}
    config |= {"available_node_types": kinds, "head_node_type": "ray.head.default", "idle_timeout_minutes": 0.1}
    config |= {f"{kind}_commands": [] for kind in ("setup", "head_setup", "worker_setup", "worker_start_ray")}
    home.mkdir()
    (home / "ray_bootstrap_config.yaml").write_text(json.dumps(config))
    return home / "ray_bootstrap_config.yaml"


@pytest.fixture
def gated(tmp_path):
    """The arguments of a search of three trials, the last two of which wait at the gates `a` and `b`."""
    (tmp_path / "gated.py").write_text(GATED_MODEL)
    (tmp_path / "space.toml").write_text('search_recipe = false\ngate = ["open", "a", "b"]')
    options = f"--space={tmp_path / 'space.toml'}", "--trials=3", "--epochs=1"
    return options, f"{tmp_path / 'gated.py'}:Gated"


def test_a_head_alone_prepares_the_data_and_gives_up_at_the_time_and_workers_finish_the_search(tmp_path):
    source, out = write_pickle(tmp_path / "toy.pkl", toy_cells()), tmp_path / "run"
    with Cluster(tmp_path) as cluster:
        # Only the search is told that nodes may come, so that no autoscaler runs.
        cluster.env["HOME"] = str(autoscaled(tmp_path / "home", {}, 2).parent)
        options = "--time=20s", "--trials=1", "--epochs=1", *TINY_OPTIONS
        for workers in (1, 2):
            search = cluster.search(source, out / str(workers), *options, f"--workers={workers}")
            assert search.process.wait(120) == 2, search.output
            assert "--time is over" in search.output and f"Waiting for {workers} CPU" in search.output
            assert "Traceback" not in search.output
            assert amc.open_dataset(out / str(workers) / "dataset").info()["frames"] == 720
        search = cluster.search(source, out / "1", *options)
        while_running(search, lambda: "the search in" in search.output)
        del cluster.env["HOME"]
        cluster.worker("late")
        assert search.process.wait(120) == 0, search.output
    assert list(finished(out / "1").status) == ["complete"]


def test_a_search_whose_workers_all_left_ends_at_the_time(gated, toy, tmp_path):
    (options, model), out = gated, tmp_path / "run"
    with Cluster(tmp_path, GATES=str(tmp_path)) as cluster:
        worker = cluster.worker("only")
        search = cluster.search(toy.path, out, *options, "--time=40s", model=model)
        while_running(search, lambda: list(tmp_path.glob("*-reached")))
        worker.kill_all()
        assert search.process.wait(120) == 2, search.output
        assert "Scoring the winner" in search.output and "--time is over" in search.output
    assert list(trials(out).status) == ["complete", "interrupted"]


@contextmanager
def network_of_its_own():
    """Yields a prefix that runs a command where there is loopback and nothing else."""
    if not all(map(shutil.which, ("ip", "unshare", "nsenter"))) or subprocess.run([*ISOLATE, "true"]).returncode:
        pytest.skip("needs iproute2 and network namespaces")
    hold = [*ISOLATE, "sh", "-c", "ip link set lo up && echo && exec cat"]
    with subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        yield ["nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]


@pytest.mark.usefixtures("ray_up")  # so that Ray is imported by the launcher
def test_rays_autoscaler_adds_nodes_and_takes_back_an_idle_one_while_the_search_goes_on(gated, tmp_path):
    from ray._private.services import RAYLET_EXECUTABLE
    from ray.autoscaler._private.fake_multi_node import node_provider as fake

    (options, model), out = gated, tmp_path / "run"
    # Ray's wheel lacks the defaults of the type `fake_multinode`, so the provider is named by its class.
    provider = {"type": "external", "module": f"{fake.__name__}.FakeMultiNodeProvider", "launch_multiple": True}
    provider |= {"use_node_id_as_ip": True, "disable_node_updaters": True, "disable_launch_config_check": True}
    config = autoscaled(tmp_path / "home", provider, 2)
    env = {"HOME": str(config.parent), "GATES": str(tmp_path), "AUTOSCALER_UPDATE_INTERVAL_S": "1"}
    # The second autoscaler is the one that `ray up` starts on AWS.
    env |= {"RAY_FAKE_CLUSTER": "1", "RAY_enable_autoscaler_v2": "1", "RAY_CLOUD_INSTANCE_ID": fake.FAKE_HEAD_NODE_ID}
    head = f"--autoscaling-config={config}", "--include-dashboard=false"
    with network_of_its_own() as inside, Cluster(tmp_path, *head, port=6379, prefix=inside, **env) as cluster:

        def workers():
            return len(cluster.head.family(RAYLET_EXECUTABLE)) - 1

        assert workers() == 0
        search = cluster.search(write_pickle(tmp_path / "toy.pkl", toy_cells()), out, *options, model=model)
        while_running(search, lambda: len(list(tmp_path.glob("*-reached"))) == 2)
        assert workers() == 2
        hosts = {
            trial.environ()["RAY_CLOUD_INSTANCE_ID"] for trial in wait_for(lambda: cluster.head.family("ray::Trial"))
        }
        assert hosts == {fake.FAKE_HEAD_NODE_ID}
        (tmp_path / "a").touch()
        while_running(search, lambda: workers() == 1, 60)
        (tmp_path / "b").touch()
        assert search.process.wait(120) == 0, search.output
        assert "lost its process" not in search.output
        wait_for(lambda: workers() == 0, 60)
    assert list(finished(out).status) == ["complete"] * 3
