"""Faults, with real processes."""

import errno
import os
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import pandas as pd
import pytest
from helpers import TINY, TINY_OPTIONS, launch_search, summary_of, table, timeless, toy_cells, wait_for, write_pickle

import amc
from amc.errors import UserError
from amc.storage import Folder
from amc.training.checkpoint import Checkpoint
from bench.faults import check_curves, finished_rows
from tune import search

EPOCHS = 12


def wait_for_more(out, than, process):
    """Until more trials have finished, and another is under way."""

    def progressed():
        assert process.process.poll() is None, process.output
        return len(finished_rows(out)) > than and "running" in set(table(out).status)

    wait_for(progressed)
    return finished_rows(out)


def assert_all_files_are_whole(out):
    assert all(len(pd.read_parquet(path).columns) for path in out.glob("*.parquet"))
    for path in out.glob("checkpoints/*.safetensors"):
        assert Checkpoint(Folder(str(path.parent)), path.name).load().step >= 0


@pytest.mark.slow
def test_one_search_through_signals_and_kills(toy, tmp_path):
    out, kept, reads, done = tmp_path / "run", pd.DataFrame(), [], threading.Event()

    def read_all_the_time():
        while not done.wait(0.05):
            if (out / "trials.parquet").exists():
                try:
                    reads.append(len(table(out)))
                except Exception as error:
                    reads.append(error)

    def launch():
        return launch_search(toy.path, out, "--trials=1000", f"--epochs={EPOCHS}", *TINY_OPTIONS)

    def advance(process):
        now = wait_for_more(out, len(finished_rows(out)), process)
        if len(kept):
            pd.testing.assert_frame_equal(now.loc[kept.index], kept)
        return now

    threading.Thread(target=read_all_the_time, daemon=True).start()
    with launch() as first:
        kept = advance(first)
        with pytest.raises(UserError, match="Another run is writing"):
            search("ctgnet", toy, out, trials=1000, epochs=EPOCHS, settings=TINY)
        for title in ("ray::Trial", "ray::Worker"):
            first.family(title)[0].kill()
            kept = advance(first)
        first.family()
        os.killpg(first.process.pid, signal.SIGINT)  # as a terminal sends Ctrl-C
        assert first.process.wait(30) == 130, first.output
        wait_for(lambda: not first.family(), 20)
        assert "lost its process" in first.output and "Traceback" not in first.output
        assert "raylet" not in first.output
        assert f"-m tune.search ctgnet --data {toy.path}" in first.output
        assert "running" not in set(table(out).status)

    for fault in ("driver", "SIGTERM"):
        with launch() as again:
            kept = advance(again)
            again.family()
            (again.process.kill if fault == "driver" else again.process.terminate)()
            assert again.process.wait(30) == (130 if fault == "SIGTERM" else -9)
            wait_for(lambda: not again.left_running(killed=fault != "SIGTERM"), 30)  # noqa: B023
        assert_all_files_are_whole(out)

    trials = len(table(out))
    run = search("ctgnet", toy, out, trials=trials, epochs=EPOCHS, settings=TINY)
    done.set()
    assert set(run.trials.status) <= {"complete", "pruned"} and len(run.trials) == trials
    assert not run.trials[run.summary["searched"]["ctgnet"]].duplicated().any()
    pd.testing.assert_frame_equal(finished_rows(out).loc[kept.index], kept)
    assert check_curves(out, toy, EPOCHS) == run.trials.epochs.sum()
    assert all(isinstance(count, int) for count in reads) and reads == sorted(reads) and len(set(reads)) > 3


@pytest.mark.slow
def test_a_killed_search_chooses_what_an_unbroken_one_does(toy, tmp_path):
    options = {"trials": 9, "epochs": EPOCHS, "settings": TINY, "parallel": 1}
    with launch_search(
        toy.path, tmp_path / "a", "--trials=999", "--parallel=1", f"--epochs={EPOCHS}", *TINY_OPTIONS
    ) as killed:
        wait_for_more(tmp_path / "a", 0, killed)
    options["trials"] = max(9, len(table(tmp_path / "a")) + 2)
    resumed, unbroken = (search("ctgnet", toy, tmp_path / name, **options) for name in "ab")
    for name in ("history", "predictions"):
        pd.testing.assert_frame_equal(timeless(getattr(resumed, name)), timeless(getattr(unbroken, name)))
    assert list(resumed.trials.status) == list(unbroken.trials.status)


def test_failing_trials_give_their_causes_and_the_search_goes_on(toy, tmp_path):
    (tmp_path / "space.toml").write_text(f"search_recipe = false\nlr = [0.01, 1e30]\nwidth = [8, {2**19}, {2**60}]")
    settings = {name: value for name, value in TINY.items() if name != "width"}
    run = search(
        "ctgnet", toy, tmp_path / "run", space=tmp_path / "space.toml", epochs=1, settings=settings, parallel=1
    )
    errors = run.trials.set_index(["width", "lr"]).error
    assert len(errors) == 7 and pd.isna(errors[8, 0.01])
    assert errors[8, 1e30].startswith("The loss became nan")
    assert errors[2**19, 0.01].startswith("Out of memory")
    assert errors[2**60, 0.01].startswith("RuntimeError")


@pytest.mark.slow
def test_a_search_whose_trials_all_fail_stops_early(toy, tmp_path):
    with pytest.raises(UserError, match=r"No trial was completed.*A lower lr"):
        search("ctgnet", toy, tmp_path, trials=500, epochs=1, settings={"lr": 1e30, "width": 8, "batch_size": 64})
    assert 8 <= len(table(tmp_path)) <= 10


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"width": 1_000_000}, "Out of memory"), ({"lr": 1e30, "batch_size": 512}, "A lower lr")],  # in its only step
)
def test_an_absurd_setting_gives_its_cause(settings, cause, toy, tmp_path):
    with pytest.raises(UserError, match=cause):
        amc.train("ctgnet", toy, tmp_path / "train", epochs=1, settings=TINY | settings)
    with pytest.raises(UserError, match=cause):
        search("ctgnet", toy, tmp_path / "search", trials=1, time="5m", epochs=1, settings=TINY | settings, parallel=1)


def test_a_search_at_chance_says_so(ray_up, tmp_path):
    noise = {(name, snr): toy_cells(seed=n)["FLAT", -10] for n, (name, snr) in enumerate(toy_cells())}
    source = write_pickle(tmp_path / "noise.pkl", noise)
    run = search("ctgnet", source, tmp_path / "run", trials=2, epochs=1, settings=TINY, parallel=1)
    assert "No model did clearly better than chance, which is 33.3%" in summary_of(run)


@pytest.mark.skipif(
    not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode != 0,
    reason="needs a mount namespace",
)
@pytest.mark.slow
def test_a_full_disk_stops_the_search_and_room_lets_it_continue(toy, tmp_path):
    mount = f"mount -t tmpfs -o size=8m tmpfs {tmp_path} && echo && exec cat"
    with subprocess.Popen(["unshare", "-rm", "sh", "-c", mount], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as disk:
        disk.stdout.readline()
        inside = ["nsenter", f"--target={disk.pid}", "--user", "--mount", "--preserve-credentials"]
        seen = Path(f"/proc/{disk.pid}/root{tmp_path}")

        def launch(trials):
            options = f"--trials={trials}", f"--epochs={EPOCHS}", "--parallel=1", *TINY_OPTIONS
            return launch_search(toy.path, tmp_path / "run", *options, prefix=inside)

        with launch(1000) as first, (seen / "filler").open("wb", buffering=0) as filler:
            kept = wait_for_more(seen / "run", 0, first)

            def filled_until_it_stops():
                try:
                    filler.write(bytes(2**23))
                except OSError as error:
                    assert error.errno == errno.ENOSPC
                return first.process.poll() is not None

            wait_for(filled_until_it_stops)
            assert first.process.returncode == 2
            assert "The disk is full" in first.output and "Traceback" not in first.output
        assert_all_files_are_whole(seen / "run")

        (seen / "filler").unlink()
        with launch(len(table(seen / "run")) + 4) as second:
            assert second.process.wait(200) == 0, second.output
        assert set(table(seen / "run").status) <= {"complete", "pruned"}
        pd.testing.assert_frame_equal(finished_rows(seen / "run").loc[kept.index], kept)
        assert amc.Run(Folder(str(seen / "run")), {}).predictions.id.is_unique
