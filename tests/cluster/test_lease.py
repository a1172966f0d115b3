"""One writer for a folder in a real S3 server."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import wait_for
from servers import BUCKET, Link, minio, needs_minio

from amc import s3
from amc.errors import StorageError, UserError
from amc.runs import lease
from amc.runs.lock import claim
from amc.storage import Folder

pytestmark = needs_minio

BEAT = 0.2


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    with minio(tmp_path_factory.mktemp("s3")) as port:
        yield port


@pytest.fixture(autouse=True)
def link(port, monkeypatch):
    monkeypatch.setattr(lease, "BEAT_SECONDS", BEAT)
    monkeypatch.setattr(s3, "_BRIEF_SECONDS", BEAT)
    with Link(port) as link:
        yield link


def test_a_second_writer_is_refused_until_the_first_is_done():
    folder = Folder.at(f"{BUCKET}/contested")
    with claim(folder, {}), pytest.raises(UserError, match="Another run is writing"), claim(folder, {}):
        pass
    assert not folder.has(".lease")
    with claim(folder, {}) as check:
        check()


@pytest.mark.parametrize("left", [None, b"by a dead writer"])
def test_of_writers_that_all_saw_the_folder_free_one_takes_it(left, monkeypatch):
    folder, swap = Folder.at(f"{BUCKET}/race-{bool(left)}"), s3.Prefix.swap
    have_read, have_tried, writers = threading.Barrier(6, timeout=60), threading.Barrier(6, timeout=60), set()
    if left:
        folder.write(".lease", left)

    def swap_together(*arguments):
        if threading.current_thread().name.startswith("rival") and threading.get_ident() not in writers:
            writers.add(threading.get_ident())
            have_read.wait()
        return swap(*arguments)

    def takes(_):
        try:
            with lease.lease(folder, UserError("taken")):
                have_tried.wait()
        except UserError:
            have_tried.wait()
            return False
        return True

    monkeypatch.setattr(s3.Prefix, "swap", swap_together)
    with ThreadPoolExecutor(6, "rival") as threads:
        assert sum(threads.map(takes, range(6))) == 1


def test_a_lease_outlasts_an_outage_and_a_lost_answer(link, monkeypatch):
    folder, swap = link.folder("kept"), s3.Prefix.swap
    with claim(folder, {}) as check:
        link.up = False
        time.sleep(10 * BEAT)
        # As when the answer is lost: the write is made, and its repetition is refused.
        repeated = []

        def swap_twice(*arguments):
            if not repeated and swap(*arguments):
                repeated.append(True)
            return swap(*arguments)

        monkeypatch.setattr(s3.Prefix, "swap", swap_twice)
        link.mend()
        wait_for(lambda: repeated)
        check()
        with pytest.raises(UserError, match="Another run is writing"), claim(Folder.at(folder.location), {}):
            pass


def test_a_writer_that_was_cut_off_and_replaced_writes_nothing_more(link):
    folder, direct = link.folder("replaced"), Folder.at(f"{BUCKET}/replaced")
    with claim(folder, {}) as check, ThreadPoolExecutor() as threads:
        link.up = False
        waiting = threads.submit((folder / "checkpoints").write, "stale", b"")
        time.sleep(6 * BEAT)
        assert direct.objects.swap(".lease", b"a newcomer", direct.objects.read(".lease")[1])
        link.mend()
        for attempt in (waiting.result, check, lambda: folder.delete("run.json")):
            with pytest.raises(StorageError, match="Another run is writing"):
                attempt()
    assert direct.names() == [".lease", "run.json"] and direct.read(".lease") == b"a newcomer"
