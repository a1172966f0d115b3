"""Clusters of several nodes on loopback, with a real S3 server."""

import io
import os
import secrets
import shutil
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pyarrow.fs
import pytest
from helpers import TINY, launch_search, toy_cells, user_environment, wait_for, write_pickle

import amc
from amc import cluster
from amc.errors import UserError
from amc.runs import lease
from amc.runs.claim import claim
from amc.storage import Folder
from bench.processes import Launched

pytestmark = pytest.mark.skipif(not shutil.which("minio"), reason="needs the minio server")

OWN_FILE = Path(__file__).parents[1] / "examples" / "my_model.py"
OWN_MODEL = f"{OWN_FILE}:MyNet"
"""No worker is given the file, so its code must travel with the trials."""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    port, key, folder = free_port(), secrets.token_hex(16), tmp_path_factory.mktemp("s3")
    server = {"MINIO_ROOT_USER": "tester", "MINIO_ROOT_PASSWORD": key, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    client = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "tester",
        "AWS_SECRET_ACCESS_KEY": key,
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    arguments = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{port}", folder]
    with (
        subprocess.Popen(arguments, env=os.environ | server | {"HOME": str(folder)}) as minio,
        cluster.environment(client),
    ):

        def created():
            try:
                options = {"endpoint_override": client["AWS_ENDPOINT_URL"], "region": "us-east-1"}
                pyarrow.fs.S3FileSystem(**options, allow_bucket_creation=True).create_dir("amc")
            except OSError:
                return False
            return True

        try:
            wait_for(lambda: listening(port) and created())
            yield "s3://amc"
        finally:
            minio.kill()


class Cluster(ExitStack):
    """A head that trains nothing, and workers of one CPU. Each node has a cache of its own."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.port = folder, free_port()
        self.env = {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.env |= {"RAY_health_check_period_ms": "500", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        self.head = self._node("head", "--head", f"--port={self.port}", "--num-cpus=0")

    def worker(self, name, **env):
        return self._node(name, f"--address=127.0.0.1:{self.port}", "--num-cpus=1", **env)

    def search(self, data, out, trials):
        options = f"--trials={trials}", "--epochs=12", f"--address=127.0.0.1:{self.port}", "--set=width=8"
        return self.enter_context(launch_search(data, out, *options, env=self._environment("head"), model=OWN_MODEL))

    def _environment(self, name):
        return self.env | {"AMC_CACHE": str(self.folder / name)}

    def _node(self, name, *options, **env):
        shared = "--block", "--object-store-memory=100000000", "--min-worker-port=0", "--max-worker-port=0"
        env = user_environment(**self._environment(name) | env, PYTHONUNBUFFERED="1")
        node = self.enter_context(Launched("amc.node", "--loopback", "ray", "start", *options, *shared, env=env))
        wait_for(lambda: "--block" in node.output or node.process.poll() is not None)
        assert node.process.poll() is None, node.output
        return node


def trials(out):
    folder = Folder.at(out)
    return pd.read_parquet(io.BytesIO(folder.read("trials.parquet"))) if folder.has("trials.parquet") else None


def finished(out):
    table = trials(out)
    if table is None:
        return pd.DataFrame()
    return table[table.status.isin(["complete", "pruned", "failed"])].drop(columns="on_front")


def test_nodes_join_and_are_lost_and_a_new_cluster_takes_over(bucket, toy, tmp_path):
    data, out = f"{bucket}/toy", f"{bucket}/run"
    amc.prepare(write_pickle(tmp_path / "toy.pkl", toy_cells()), data)

    def wait_for_more(search):
        count = len(finished(out))
        wait_for(lambda: len(finished(out)) > count + 1 or search.process.poll() is not None)
        assert search.process.poll() is None, search.output

    with Cluster(tmp_path / "old") as old:
        first = old.worker("first")
        search = old.search(data, out, 1000)
        wait_for_more(search)
        old.worker("second")
        wait_for(lambda: list(trials(out).status).count("running") == 2)
        first.kill_all()
        wait_for(lambda: "lost its process" in search.output)
        wait_for_more(search)
        kept = finished(out)
    for node in ("first", "second"):
        assert [path.name for path in (tmp_path / "old" / node).glob("fetched-*")] == [f"fetched-{toy.fingerprint}"]

    with Cluster(tmp_path / "new") as new:
        count = len(trials(out)) + 2
        stranger = new.worker("stranger", AWS_SECRET_ACCESS_KEY="wrong")
        refused = new.search(data, out, count)
        assert refused.process.wait(120) == 2
        assert "cannot take part" in refused.output and "credentials" in refused.output
        stranger.kill_all()
        new.worker("third")
        search = new.search(data, out, count)
        assert search.process.wait(200) == 0, search.output

    run = amc.Run.open(out)
    assert len(run.trials) == count and set(run.trials.status) <= {"complete", "pruned"}
    pd.testing.assert_frame_equal(run.trials.loc[kept.index, kept.columns], kept, check_dtype=False)
    assert amc.evaluate(f"{out}/best", data, code=OWN_FILE)["accuracy"] == run.summary["test_accuracy"]


def test_a_source_file_and_a_training_in_the_store(bucket, toy, tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "BEAT_SECONDS", 0.1)
    Folder.at(bucket).write("toy.pkl", write_pickle(tmp_path / "toy.pkl", toy_cells()).read_bytes())
    run = amc.train("ctgnet", f"{bucket}/toy.pkl", f"{bucket}/train", epochs=1, settings=TINY)
    assert run.summary["dataset"]["fingerprint"] == toy.fingerprint
    assert run.best.classes == toy.classes


def test_a_second_writer_is_refused(bucket, monkeypatch):
    monkeypatch.setattr(lease, "BEAT_SECONDS", 0.2)
    folder = Folder.at(f"{bucket}/contested")
    with claim(folder, {}), pytest.raises(UserError, match="Another run is writing"), claim(folder, {}):
        pass
    with claim(folder, {}) as check:
        check()
