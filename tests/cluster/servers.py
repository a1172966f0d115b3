"""Real servers on loopback: S3, a link to it that can break, and the nodes of a cluster."""

import io
import os
import secrets
import shutil
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress

import boto3
import botocore.exceptions
import pandas as pd
import pytest
from helpers import launch_search, user_environment, wait_for

from amc.storage import Folder
from bench.processes import Launched

BUCKET, REGION = "s3://amc", "eu-west-1"

needs_minio = pytest.mark.skipif(not shutil.which("minio"), reason="needs the minio server")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def minio(folder):
    """Serve `BUCKET` from `REGION`, which no client is told. Yields the port."""
    port, key = free_port(), secrets.token_hex(16)
    server = {"MINIO_ROOT_USER": "tester", "MINIO_ROOT_PASSWORD": key, "MINIO_SITE_REGION": REGION}
    server |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "HOME": str(folder)}
    client = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "tester",
        "AWS_SECRET_ACCESS_KEY": key,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
    }

    def created():
        with suppress(botocore.exceptions.ClientError):
            place = {"LocationConstraint": REGION}
            return boto3.Session().client("s3", REGION).create_bucket(Bucket="amc", CreateBucketConfiguration=place)

    arguments = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{port}", folder]
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_") and name not in client]:
            patch.delenv(name)
        for name, value in client.items():
            patch.setenv(name, value)
        with subprocess.Popen(arguments, env=os.environ | server) as process:
            try:
                wait_for(lambda: listening(port) and created())
                yield port
            finally:
                process.kill()


class Link:
    """A proxy in front of a port. While it is not `up` it closes every connection or, if `silent`, ignores it."""

    def __init__(self, port):
        self.up, self.silent = True, False
        self.budget = {"sent": float("inf"), "received": float("inf")}
        """The bytes that a client may still send and receive before the link goes down."""
        self.refused = 0
        self._port, self._listener = port, socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.close()

    def folder(self, name):
        return Folder(f"{BUCKET}/{name}", self.url)

    def mend(self):
        self.budget, self.up = dict.fromkeys(self.budget, float("inf")), True

    def _accept(self):
        with suppress(OSError):
            while True:
                client, server = self._listener.accept()[0], socket.create_connection(("127.0.0.1", self._port))
                for ends in ((client, server, "sent"), (server, client, "received")):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink, direction):
        with source, suppress(OSError):
            while chunk := source.recv(2**16):
                self.budget[direction] -= len(chunk)
                if self.budget[direction] < 0:
                    self.up = False
                if self.up:
                    sink.sendall(chunk)
                    continue
                self.refused += 1
                if not self.silent:
                    break
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class Cluster(ExitStack):
    """A head that trains nothing, and workers of one CPU. Each node has a cache of its own."""

    def __init__(self, folder, *head_options, port=None, prefix=(), **env):
        """`prefix` is a command that every process is started through."""
        super().__init__()
        self.folder, self.port, self._prefix = folder, port or free_port(), prefix
        self.env = {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.env |= {"RAY_health_check_period_ms": "500", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", **env}
        self._head_options = "--head", f"--port={self.port}", "--num-cpus=0", *head_options

    def __enter__(self):
        with ExitStack() as unless_started:
            unless_started.push(self)
            self.head = self._node("head", *self._head_options)
            unless_started.pop_all()
        return self

    def worker(self, name, **env):
        return self._node(name, f"--address=127.0.0.1:{self.port}", "--num-cpus=1", **env)

    def search(self, data, out, *options, model="ctgnet"):
        options, env = (*options, f"--address=127.0.0.1:{self.port}"), self._environment("head")
        return self.enter_context(launch_search(data, out, *options, env=env, model=model, prefix=self._prefix))

    def _environment(self, name):
        return self.env | {"AMC_CACHE": str(self.folder / name)}

    def _node(self, name, *options, **env):
        options += "--block", "--object-store-memory=100000000", "--min-worker-port=0", "--max-worker-port=0"
        env = user_environment(**self._environment(name) | env, PYTHONUNBUFFERED="1")
        node = Launched("amc.node", "--loopback", "ray", "start", *options, env=env, prefix=self._prefix)
        while_running(self.enter_context(node), lambda: "--block" in node.output)
        return node


def while_running(launched, condition, seconds=120):
    """Wait for `condition`, and fail with the process's output if that ends first."""
    wait_for(lambda: condition() or launched.process.poll() is not None, seconds)
    assert launched.process.poll() is None, launched.output


def trials(out):
    folder = Folder.at(out)
    if not folder.has("trials.parquet"):
        return pd.DataFrame(columns=["status", "on_front"])
    return pd.read_parquet(io.BytesIO(folder.read("trials.parquet")))


def finished(out):
    table = trials(out)
    return table[table.status.isin(["complete", "pruned", "failed"])].drop(columns="on_front")


def wait_for_more(search, out):
    count = len(finished(out))
    while_running(search, lambda: len(finished(out)) > count + 1)
