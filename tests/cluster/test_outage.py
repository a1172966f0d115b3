"""Commands that lose S3 while they run."""

import signal
import time
from contextlib import contextmanager

import pytest
from helpers import TINY_OPTIONS, launch_search, user_environment, wait_for
from servers import BUCKET, Link, finished, minio, needs_minio, trials, while_running

import amc
from amc.storage import Folder
from bench.processes import Launched

pytestmark = [needs_minio, pytest.mark.slow]

OUTAGE_SECONDS = 120


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    with minio(tmp_path_factory.mktemp("s3")) as port:
        yield port


@contextmanager
def under_way(link, data, name, count, epochs):
    """A search of `count` trials and a training of `epochs`, by their folders. The link goes down while both run."""
    env = {"AWS_ENDPOINT_URL": link.url, "OMP_NUM_THREADS": "1"}
    searched, trained = f"{BUCKET}/{name}-search", f"{BUCKET}/{name}-train"
    search = f"--trials={count}", "--epochs=12", "--parallel=1", *TINY_OPTIONS
    train = "train", "ctgnet", "--data", data, "--out", trained, f"--epochs={epochs}", *TINY_OPTIONS
    with (
        launch_search(data, searched, *search, env=env) as searching,
        Launched("amc", *train, env=user_environment(AMC_CHECKPOINT_SECONDS="0.1", **env)) as training,
    ):
        commands = {trained: training, searched: searching}
        for out, launched in commands.items():  # Each is held, so that neither ends before the other has begun.
            while_running(launched, lambda: len(trials(out)))  # noqa: B023
            launched.process.send_signal(signal.SIGSTOP)
        link.up = False
        for launched in commands.values():
            launched.process.send_signal(signal.SIGCONT)
        yield commands


def test_a_search_and_a_training_outlast_two_minutes_without_s3(port, toy):
    with Link(port) as link, under_way(link, toy.path, "outlasted", count=8, epochs=40) as commands:
        time.sleep(OUTAGE_SECONDS)
        assert [launched.process.poll() for launched in commands.values()] == [None, None]
        link.mend()
        for launched in commands.values():
            assert launched.process.wait(200) == 0, launched.output
            assert launched.output.count("S3 does not answer") == 1, launched.output
            assert "lost its process" not in launched.output
    trained, searched = commands
    assert len(finished(searched)) == 8 and set(finished(searched).status) <= {"complete", "pruned"}
    assert list(amc.Run.open(trained).history.epoch) == list(range(1, 41))
    assert not any(Folder.at(out).has(".lease") for out in commands)


def test_commands_that_wait_for_a_silent_s3_can_be_stopped(port, toy):
    with Link(port) as link:
        link.silent = True
        with under_way(link, toy.path, "stopped", count=1000, epochs=1000) as commands:
            for launched, number in zip(commands.values(), (signal.SIGINT, signal.SIGTERM), strict=True):
                while_running(launched, lambda: "S3 does not answer" in launched.output)  # noqa: B023
                launched.family()
                launched.process.send_signal(number)
            for launched in commands.values():
                assert launched.process.wait(60) == 130, launched.output
                assert "To continue" in launched.output and "Traceback" not in launched.output
                wait_for(lambda: not launched.family(), 20)  # noqa: B023
