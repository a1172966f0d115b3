"""Whatever hangs, the work moves or fails, and the command ends. Slow work is left alone."""

import json
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, nullcontext

import pytest
from helpers import TINY, launch_search, table, user_environment, wait_for

from amc.errors import HungError, UserError
from amc.system import hangs
from amc.system.hangs import Patience, Watch, beat, excused, guard
from tune import search
from tune.execution.writer import RunWriter

MODEL = """
import ctypes
import time
from pathlib import Path

from torch import nn


class Net(nn.Module):
    def __init__(self, length, classes, fault: str = "{default}"):
        super().__init__()
        self.fault, self.linear = fault, nn.Linear(2 * length, classes)

    def forward(self, iq):
        if self.fault != "well" and not self.training and len(iq) > {rehearsed}:
            Path("{mark}").touch()
            if self.fault == "sleeps":
                time.sleep(1e6)
            if self.fault == "freezes":
                ctypes.PyDLL(None).sleep(10**6)  # with Python's lock held, so that the whole process is silent
            while self.fault == "spins":
                pass
        return self.linear(iq.flatten(1))
"""
BRIEF = Patience(idle=0.3, busy=1.2, excused=2.4, starting=1)


def own_model(folder, default="well", rehearsed=5):
    (folder / "net.py").write_text(MODEL.format(default=default, rehearsed=rehearsed, mark=folder / "hangs"))
    return f"{folder / 'net.py'}:Net"


def space(folder, *faults):
    (folder / "space.toml").write_text(f"search_recipe = false\nfault = {json.dumps(faults)}")
    return folder / "space.toml"


@pytest.fixture
def often(monkeypatch):
    monkeypatch.setattr(hangs, "_LOOK_SECONDS", 0.05)


@pytest.mark.parametrize(("work", "limit"), [("waits", "idle"), ("computes", "busy"), ("is excused", "excused")])
def test_the_limit_depends_on_what_the_work_does(work, limit, often):
    began = time.monotonic()
    with pytest.raises(HungError, match="It hung at line"), guard(BRIEF), (excused if " " in work else nullcontext)():
        while time.monotonic() < began + 60:
            sum(range(1000)) if work == "computes" else time.sleep(60)
    assert time.monotonic() - began >= getattr(BRIEF, limit)


def test_work_that_beats_or_is_not_expected_does_not_hang(often):
    causes, expected = [], False
    with closing(Watch(threading.current_thread(), BRIEF, causes.append, lambda: expected)):
        time.sleep(0.6)
        expected = True
        for _ in range(60):
            beat()
            time.sleep(0.01)
        assert not causes
        wait_for(lambda: causes)


def test_time_in_which_the_job_was_suspended_is_not_counted(monkeypatch):
    clock, now = hangs.Stopwatch(), time.monotonic()
    monkeypatch.setattr(time, "monotonic", lambda: now + 3600)
    assert clock.read() < Patience.within(1).idle / 4


def test_a_shorter_time_is_less_patient_down_to_a_floor():
    assert [(p.idle, p.busy) for p in map(Patience.within, (1, 120, 3600, float("inf")))] == [
        (15, 60),
        (30, 60),
        (60, 900),
        (60, 3600),
    ]


def test_a_model_that_hangs_in_its_rehearsal_is_named(toy, tmp_path, monkeypatch):
    monkeypatch.setenv("AMC_HANG_SECONDS", "1")
    with pytest.raises(UserError, match=r"It hung at line 18 of net.py, `time.sleep"):
        search(own_model(tmp_path, "sleeps", rehearsed=0), toy, tmp_path / "run", trials=1)


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_a_trial_that_hangs_fails_and_the_search_goes_on(workers, toy, tmp_path, monkeypatch):
    import ray

    monkeypatch.setenv("AMC_HANG_SECONDS", "12")
    options = {"space": space(tmp_path, "sleeps"), "epochs": 2, "parallel": 1, "workers": workers}
    run = search(own_model(tmp_path), toy, tmp_path / "run", **options)
    assert list(run.trials.status) == ["complete", "failed"]
    assert run.trials.error[1].startswith("It hung at line 18 of net.py")
    wait_for(lambda: ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"], 30)


@pytest.mark.slow
def test_the_time_ends_a_search_whose_worker_is_frozen(toy, tmp_path, monkeypatch):
    # The time runs out once the worker has frozen, however long a busy machine takes to get there.
    spent, frozen = RunWriter.seconds.fget, (tmp_path / "hangs").exists
    monkeypatch.setattr(RunWriter, "seconds", property(lambda writer: spent(writer) + 3600 * frozen()))
    options = {"space": space(tmp_path, "freezes"), "epochs": 2, "parallel": 1, "time": "1h"}
    run = search(own_model(tmp_path), toy, tmp_path / "run", **options)
    assert list(run.trials.status) == ["complete", "interrupted"] and run.summary["best_trial"] == 0


@pytest.mark.slow
def test_the_time_ends_a_search_that_can_have_no_winner(toy, tmp_path, monkeypatch):
    monkeypatch.setenv("AMC_HANG_SECONDS", "10")
    with pytest.raises(UserError, match=r"It hung at line 2\d of net.py"):
        search(own_model(tmp_path, "spins"), toy, tmp_path / "run", parallel=1, time="5s")


@pytest.mark.slow
def test_a_signal_ends_a_search_that_hangs(toy, tmp_path):
    options = "--space", space(tmp_path, "spins"), "--epochs=2", "--parallel=1"
    with launch_search(toy.path, tmp_path / "run", *options, model=own_model(tmp_path)) as hung:
        wait_for(lambda: (tmp_path / "hangs").exists() and hung.family())
        hung.process.terminate()
        assert hung.process.wait(60) == 130, hung.output
        wait_for(lambda: not hung.family(), 20)
        assert "To continue" in hung.output and "Traceback" not in hung.output
    assert list(table(tmp_path / "run").status) == ["complete", "interrupted"]


@pytest.mark.slow
def test_a_signal_ends_a_command_that_is_stuck_in_a_library():
    script = (
        "import ctypes; from amc import cli; from amc.system import signals; signals._ENDING_SECONDS = 1\n"
        "libc, lock = ctypes.CDLL(None), ctypes.create_string_buffer(64)\n"
        "cli.run(lambda: [libc.pthread_mutex_lock(lock), print(flush=True), libc.pthread_mutex_lock(lock)])"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=-1, stderr=-1, env=user_environment()) as stuck:
        try:
            stuck.stdout.readline()
            time.sleep(0.5)
            stuck.send_signal(signal.SIGTERM)
            assert stuck.wait(30) == 130 and b"To continue" in stuck.stderr.read()
        finally:
            stuck.kill()


@pytest.mark.slow
def test_a_started_team_that_loses_its_devices_waits_no_longer_than_the_time(toy, tmp_path, monkeypatch):
    import ray

    from tune.execution import pool

    def taken_by_another_job(self, real=pool.Pool.vacancy, **options):
        if (member := real(self, **options)) and not taken:
            taken.append(ray.util.placement_group([{"CPU": ray.cluster_resources()["CPU"]}]))
            assert taken[0].wait(60)
        return member

    taken = []
    monkeypatch.setattr(pool, "_START_SECONDS", 3)
    monkeypatch.setattr(pool.Pool, "vacancy", taken_by_another_job)
    try:
        with pytest.raises(pool.NoWorkerError, match="Waiting for 2 CPU"):
            search("ctgnet", toy, tmp_path, settings=TINY, workers=2, device="cpu", time="10s")
        assert list(table(tmp_path).status) == ["interrupted"]
        wait_for(lambda: all(group["state"] != "PENDING" for group in ray.util.placement_group_table().values()), 30)
    finally:
        list(map(ray.util.remove_placement_group, taken))


@pytest.mark.slow
def test_a_service_that_is_stopped_while_ray_starts_is_continued(toy, tmp_path):
    with launch_search(toy.path, tmp_path, "--trials=1", "--epochs=1", "--set=width=8") as started:
        (raylet,) = wait_for(lambda: [process for process in started.family() if process.name() == "raylet"])
        raylet.send_signal(signal.SIGSTOP)
        assert started.process.wait(120) == 0 and "has been continued" in started.output
