"""Folders in a real S3 server, behind a link that breaks."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from helpers import TINY, toy_cells, wait_for, write_pickle
from servers import BUCKET, Link, free_port, minio, needs_minio

import amc
from amc import s3
from amc.errors import StorageError, UserError
from amc.storage import Folder
from amc.training.checkpoint import Checkpoint, State
from amc.training.failures import classify

pytestmark = needs_minio

STATE = State(step=7, seconds=1.0, history=[], tensors={"best": {"weight": torch.ones(2**18)}})


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    with minio(tmp_path_factory.mktemp("s3")) as port:
        yield port


@pytest.fixture
def link(port, monkeypatch):
    monkeypatch.setattr(s3, "_BRIEF_SECONDS", 0.3)
    with Link(port) as link:
        yield link


def test_a_bucket_in_another_region_needs_no_setting(port, toy, tmp_path):
    assert not {"AWS_REGION", "AWS_DEFAULT_REGION"} & os.environ.keys()
    Folder.at(BUCKET).write("toy.pkl", write_pickle(tmp_path / "toy.pkl", toy_cells()).read_bytes())
    run = amc.train("ctgnet", f"{BUCKET}/toy.pkl", f"{BUCKET}/train", epochs=1, settings=TINY)
    assert run.summary["dataset"]["fingerprint"] == toy.fingerprint
    assert run.best.classes == toy.classes


@pytest.mark.parametrize("first", ["has", "read", "names", "delete"])
def test_any_first_request_finds_the_region(first, link):
    Folder.at(f"{BUCKET}/first").write("a", b"text")
    folder = link.folder("first")
    answer = folder.names() if first == "names" else getattr(folder, first)("a")
    assert answer == {"has": True, "read": b"text", "names": ["a"], "delete": None}[first]
    assert folder.has("a") == (first != "delete")


def test_a_folder_lists_its_own_files_and_folders(port):
    folder = Folder.at(f"{BUCKET}/listed")
    for name in ("a", "b/c", "b/d"):
        folder.write(name, b"")
    Folder.at(BUCKET).write("listed-too", b"")
    assert (folder.names(), (folder / "b").names(), (folder / "none").names()) == (["a", "b"], ["c", "d"], [])
    assert folder.has("a") and not folder.has("b") and "listed" in Folder.at(BUCKET).names()
    for name, message in (("listed", "neither a file nor"), ("absent", "does not exist")):
        with pytest.raises(UserError, match=message):
            amc.open_dataset(f"{BUCKET}/{name}")


def test_mistakes_are_not_waited_out(link, monkeypatch, capsys):
    with pytest.raises(StorageError, match="Check the bucket's name"):
        Folder("s3://absent/run", link.url).write("a", b"")
    with pytest.raises(StorageError, match="Check the network and AWS_ENDPOINT_URL"):
        Folder(BUCKET, f"http://127.0.0.1:{free_port()}").has("a")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(StorageError, match="credentials"):
        Folder(BUCKET, link.url, "eu-west-1").has("a")
    assert "Waiting" not in capsys.readouterr().err


def test_a_write_that_is_cut_short_publishes_nothing(link, monkeypatch):
    monkeypatch.setattr(s3, "PATIENCE_SECONDS", 0.5)
    folder, direct = link.folder("cut"), Folder.at(f"{BUCKET}/cut")
    folder.write("old", b"whole")
    for name in ("old", "new"):
        link.mend()
        link.budget["sent"] = 2**19
        with pytest.raises(StorageError, match=f"Cannot write {folder / name}"):
            folder.write(name, bytes(2**20))
    assert direct.names() == ["old"] and direct.read("old") == b"whole"


def test_ctrl_c_during_a_write_publishes_nothing(link):
    direct = Folder.at(f"{BUCKET}/interrupted")
    direct.write("a", b"whole")
    link.silent, link.budget["sent"] = True, 2**19
    script = "import signal; signal.signal(2, signal.default_int_handler); "  # A background job inherits it ignored.
    script += f"from amc.storage import Folder; {link.folder('interrupted')!r}.write('a', bytes(2**20))"
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True) as writer:
        wait_for(lambda: link.refused)
        writer.send_signal(2)
        assert "KeyboardInterrupt" in writer.stderr.read()
    assert direct.read("a") == b"whole"


def test_requests_wait_out_an_outage_and_say_so_once(link, capsys):
    folder = link.folder("outage")
    folder.write("a", bytes(2**20))
    link.budget["received"] = 2**19
    with ThreadPoolExecutor() as threads:
        reading = threads.submit(folder.read, "a")
        wait_for(lambda: link.refused)
        writing = threads.submit(folder.write, "b", b"late")
        wait_for(lambda: link.refused > 12)
        link.mend()
    assert reading.result() == bytes(2**20) and writing.exception() is None and folder.read("b") == b"late"
    notes = capsys.readouterr().err
    assert notes.count("S3 does not answer") == notes.count("S3 answers again") == 1


def test_a_process_that_starts_during_an_outage_waits_for_its_checkpoint(link):
    Checkpoint(Folder.at(f"{BUCKET}/late"), "a").save(STATE).result()
    link.up = False
    with ThreadPoolExecutor() as threads:
        loading = threads.submit(pickle.loads(pickle.dumps(Checkpoint(link.folder("late"), "a"))).load)
        wait_for(lambda: link.refused > 6 or loading.done())
        link.mend()
    assert loading.result().step == STATE.step


@pytest.mark.slow
def test_a_checkpoint_that_cannot_be_read_halts_the_run(link, tmp_path, monkeypatch):
    monkeypatch.setattr(s3, "PATIENCE_SECONDS", 0.5)
    link.up = False
    (tmp_path / "unreadable").mkdir()
    (tmp_path / "damaged").write_bytes(b"cut")
    for folder, name in ((link.folder("a"), "a"), *((Folder.at(tmp_path), n) for n in ("unreadable", "damaged"))):
        with pytest.raises(StorageError) as raised:
            Checkpoint(folder, name).load()
        assert classify(raised.value)[0] == "halted"
