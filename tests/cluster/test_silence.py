"""A local run listens on loopback only, and contacts nothing."""

import ipaddress
import re
import shutil
import subprocess

import pytest
from helpers import TINY_OPTIONS, command, toy_cells, user_environment, write_pickle

ISOLATE = ["unshare", "--map-root-user", "--net"]
# An interface with a default route that leads nowhere, so that Ray has an outside address to choose.
NETWORK = (
    "ip link set lo up && ip link add out type veth peer name void && ip link set void up && ip link set out up"
    ' && ip address add 192.0.2.1/24 dev out && ip route add default dev out && exec "$@"'
)

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("strace", "ip", "unshare"))) or subprocess.run([*ISOLATE, "true"]).returncode != 0,
    reason="needs strace, iproute2 and network namespaces",
)


def traced(arguments, folder):
    """The addresses that `arguments` and all its descendants listened on, and those that they sent to."""
    trace = ["strace", "-f", "--seccomp-bpf", "-yy", "-s0", "-o", folder / "trace"]
    trace += ["-e", "trace=listen,connect,sendto,sendmsg,sendmmsg"]
    result = subprocess.run(
        [*ISOLATE, "sh", "-c", NETWORK, "sh", *trace, *arguments],
        env=user_environment(HOME=str(folder)),
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    text = (folder / "trace").read_text()
    listening = re.findall(r"listen\(\d+<TCP(?:v6)?:\[(.*?)\]>", text)
    hosts = {entry.rpartition(":")[0].strip("[]") or "::" for entry in listening}
    return hosts, set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', text)), result


def outside(addresses):
    parsed = [ipaddress.ip_address(address) for address in addresses]
    return {str(a) for a in parsed if not (getattr(a, "ipv4_mapped", None) or a).is_loopback}


def test_the_trace_sees_a_program_that_is_not_silent(tmp_path):
    script = "import socket as s; s.create_server(('', 0)); s.socket(type=s.SOCK_DGRAM).connect(('192.0.2.1', 9))"
    listened, contacted, _ = traced([command("")[0], "-c", script], tmp_path)
    assert (outside(listened), outside(contacted)) == ({"0.0.0.0"}, {"192.0.2.1"})


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_search_from_a_source_file(workers, tmp_path):
    source = write_pickle(tmp_path / "toy.pkl", toy_cells())
    search = command("tune.search", "ctgnet", "--data", source, "--out", tmp_path / "run", *TINY_OPTIONS)
    listened, contacted, result = traced([*search, "--trials=1", "--epochs=1", f"--workers={workers}"], tmp_path)
    assert listened and contacted
    assert not outside(listened) and not outside(contacted)
    assert not re.search(r"INFO|WARNING|pid=|\.cc:", result.stdout + result.stderr)


DASHBOARD = """
import os, sys, urllib.request, urllib.error
import optuna
from ray.tune import Callback
from ray.tune.schedulers import ASHAScheduler
from tune import search

def ask(**headers):
    request = urllib.request.Request("http://127.0.0.1:8265/api/v0/actors", None, headers)
    try:
        return urllib.request.urlopen(request).read()
    except urllib.error.HTTPError as error:
        return error.code

class Visitor(Callback):
    def on_trial_complete(self, **_):
        print(ask(), b"Worker" in ask(Authorization="Bearer " + os.environ["RAY_AUTH_TOKEN"]))

parts = {"callbacks": [Visitor()], "scheduler": ASHAScheduler(), "sampler": optuna.samplers.RandomSampler()}
search("lagnet", *sys.argv[1:], trials=1, epochs=1, dashboard=True, **parts)
"""


@pytest.mark.slow
def test_the_dashboard_in_a_program_that_imported_ray_first(toy, tmp_path):
    listened, contacted, result = traced([command("")[0], "-c", DASHBOARD, toy.path, tmp_path / "run"], tmp_path)
    assert result.stdout.split() == ["401", "True"] and "dashboard is at http://127.0.0.1:8265" in result.stderr
    assert not outside(listened) and not outside(contacted)
