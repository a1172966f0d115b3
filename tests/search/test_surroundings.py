"""Signals to a whole job, readers that go away, and folders that cannot be used."""

import os
import shutil
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest
from helpers import TINY_OPTIONS, launch_search, table, toy_cells, user_environment, wait_for, write_pickle

from amc.cluster import local
from amc.errors import UserError
from amc.storage import Folder
from amc.system.signals import on_interrupt
from amc.training.checkpoint import Checkpoint
from bench.processes import Launched

needs_mounts = pytest.mark.skipif(
    not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode != 0,
    reason="needs a mount namespace",
)


def after(script):
    """A prefix that runs a command in a mount namespace of its own, after `script`."""
    return ["unshare", "-rm", "sh", "-c", f'{script} && exec "$@"', "sh"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "number"),
    [("tune.search", signal.SIGTERM), ("tune.search", signal.SIGHUP), ("amc train", signal.SIGHUP)],
)
def test_a_signal_to_every_process_is_as_ctrl_c(command, number, toy, tmp_path):
    options = "--data", toy.path, "--out", tmp_path, "--epochs=100000", *TINY_OPTIONS
    options += ("--trials=1",) * (command == "tune.search")
    with Launched(*command.split(), "ctgnet", *options, env=user_environment(AMC_CHECKPOINT_SECONDS="1e6")) as job:
        wait_for(lambda: (tmp_path / "trials.parquet").exists() and table(tmp_path).epochs.sum())
        for process in job.family():  # as SLURM and systemd do
            with suppress(psutil.Error):
                process.send_signal(number)
        os.killpg(job.process.pid, number)  # as `timeout` and a shell do
        assert job.process.wait(60) == 130, job.output
        wait_for(lambda: not job.family(), 20)
        assert "To continue" in job.output and "Traceback" not in job.output and "lost" not in job.output
    (file,) = tmp_path.glob("checkpoints/*")
    assert len(Checkpoint(Folder.at(file.parent), file.name).load().history) == table(tmp_path).epochs[0]
    assert list(table(tmp_path).status) == ["interrupted"]


def test_nohup_keeps_its_effect_and_a_signal_sent_twice_counts_once():
    heard, before = [], signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with on_interrupt(lambda: heard.append(1)):
            signal.raise_signal(signal.SIGHUP)
            assert not heard
            signal.raise_signal(signal.SIGTERM)
            signal.raise_signal(signal.SIGTERM)
    finally:
        signal.signal(signal.SIGHUP, before)
    assert heard == [1]


@pytest.mark.slow
def test_a_search_goes_on_without_a_reader_and_with_a_long_tmpdir(toy, tmp_path):
    (long := tmp_path / ("long" * 30)).mkdir()
    piped = ["bash", "-o", "pipefail", "-c", '"$@" 2>&1 | head -1', "bash"]
    options = "--trials=2", "--epochs=1", "--parallel=1", *TINY_OPTIONS
    with launch_search(toy.path, tmp_path / "run", *options, prefix=piped, env={"TMPDIR": str(long)}) as job:
        assert job.process.wait(200) == 0
        assert len(job.output.splitlines()) == 1
    assert (tmp_path / "run/summary.json").exists() and len(table(tmp_path / "run")) == 2


@pytest.mark.slow
@needs_mounts
def test_a_full_tmpdir_and_a_read_only_cache(tmp_path):
    source, cache = write_pickle(tmp_path / "toy.pkl", toy_cells()), tmp_path / "cache"
    cache.mkdir()
    # The full folder has a short path, so that its length is not what rules it out.
    prefix = after(
        f"mount -t tmpfs -o ro tmpfs {cache} && mount -t tmpfs -o size=16k tmpfs /var/tmp"
        " && head -c 12k /dev/zero > /var/tmp/filler"
    )
    env = user_environment(AMC_CACHE=str(cache), TMPDIR="/var/tmp")

    def run(*words):
        with Launched(*words, env=env, prefix=prefix) as job:
            code = job.process.wait(200)
            assert "Traceback" not in job.output
            return code, job.output

    code, output = run("amc", "info", source)
    assert code == 2 and f"{cache} cannot be written" in output and "AMC_CACHE" in output
    assert run("amc", "prepare", source, "--out", tmp_path / "data")[0] == 0
    options = "--data", tmp_path / "data", "--out", tmp_path / "run", "--trials=1", "--epochs=1"
    code, output = run("tune.search", "examples/my_model.py:MyNet", *options)
    assert code == 0, output


def test_where_no_folder_suits_ray_each_is_named(monkeypatch):
    monkeypatch.delenv("RAY_TMPDIR", raising=False)
    monkeypatch.setenv("TMPDIR", "/long" * 20)
    monkeypatch.setattr(local, "_ROOM", 2**70)
    with pytest.raises(UserError, match=r"/long is too long a path.*the disk of /tmp/ray is full.*Set TMPDIR"):
        local.temporary_folder()
