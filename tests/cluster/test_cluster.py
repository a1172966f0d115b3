"""Clusters of several nodes on loopback, with a real S3 server."""

from pathlib import Path

import pandas as pd
import pytest
from helpers import toy_cells, wait_for, write_pickle
from servers import BUCKET, Cluster, finished, minio, needs_minio, trials, wait_for_more

import amc
from amc.runs.leaders import drop_leaders

pytestmark = [needs_minio, pytest.mark.slow]

OWN_FILE = Path(__file__).parents[2] / "examples" / "my_model.py"


@pytest.fixture
def bucket(tmp_path):
    with minio(tmp_path / "s3"):
        yield BUCKET


def test_nodes_join_and_are_lost_and_a_new_cluster_takes_over(bucket, toy, tmp_path):
    data, out = f"{bucket}/toy", f"{bucket}/run"
    amc.prepare(write_pickle(tmp_path / "toy.pkl", toy_cells()), data)
    # No worker is given these files, so their code must travel with the trials.
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/layers.py").write_text(OWN_FILE.read_text())
    (tmp_path / "mine/net.py").write_text("from layers import MyNet")

    def start(cluster, count):
        return cluster.search(
            data, out, f"--trials={count}", "--epochs=12", "--set=width=8", model=f"{tmp_path}/mine/net.py:MyNet"
        )

    with Cluster(tmp_path / "old") as old:
        first = old.worker("first")
        search = start(old, 1000)
        wait_for_more(search, out)
        old.worker("second")
        wait_for(lambda: list(trials(out).status).count("running") == 2)
        first.kill_all()
        wait_for(lambda: "lost its process" in search.output)
        wait_for_more(search, out)
        kept = finished(out)
    for node in ("first", "second"):
        assert [path.name for path in (tmp_path / "old" / node).glob("fetched-*")] == [f"fetched-{toy.fingerprint}"]

    with Cluster(tmp_path / "new") as new:
        count = len(trials(out)) + 2
        stranger = new.worker("stranger", AWS_SECRET_ACCESS_KEY="wrong")
        refused = start(new, count)
        assert refused.process.wait(120) == 2
        assert "cannot take part" in refused.output and "credentials" in refused.output
        stranger.kill_all()
        new.worker("third")
        search = start(new, count)
        assert search.process.wait(200) == 0, search.output

    run = amc.Run.open(out)
    assert len(run.trials) == count and set(run.trials.status) <= {"complete", "pruned"}
    pd.testing.assert_frame_equal(run.trials.loc[kept.index, kept.columns], kept, check_dtype=False)
    assert amc.evaluate(f"{out}/best", data, code=f"{out}/best/code")["accuracy"] == run.summary["test_accuracy"]
    leaders = run.contenders.val_accuracy.nlargest(3).index
    assert [run.model(trial).config.lr for trial in leaders] == list(run.trials.lr[leaders])
    drop_leaders(run.folder, kept=[leaders[1]])
    assert (run.folder / "leaders").names() == [f"trial-{leaders[1]}"]
