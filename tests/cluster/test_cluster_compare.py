"""A comparison on two nodes on loopback, with a real S3 server."""

from pathlib import Path

import pytest
from helpers import toy_cells, user_environment, write_pickle
from servers import BUCKET, Cluster, minio, needs_minio, trials

from bench.processes import Launched
from tune import report

pytestmark = [needs_minio, pytest.mark.slow]

MINE = f"{Path(__file__).parents[2] / 'examples/my_model.py'}:MyNet"


def test_a_comparison_runs_on_a_cluster_and_is_drawn_again_from_its_bucket(tmp_path):
    data, out = write_pickle(tmp_path / "toy.pkl", toy_cells()), f"{BUCKET}/compared"
    with minio(tmp_path / "s3"), Cluster(tmp_path) as cluster:
        for name in ("first", "second"):
            cluster.worker(name)
        options = "--trials=2", "--epochs=2", "--seeds=2", "--set=width=8", f"--address=127.0.0.1:{cluster.port}"
        env = user_environment(**cluster.env, AMC_CACHE=str(tmp_path / "head"))
        with Launched("tune.compare", MINE, "ltransformer", "--data", data, "--out", out, *options, env=env) as job:
            assert job.process.wait(240) == 0, job.output
        assert list(trials(f"{out}/runs/ltransformer/confirm/trainings").seed) == [1001, 1002]
        results = report(out, out=tmp_path / "paper").tables["results"]
        assert list(results.label) == ["MyNet", "LTransformer"] and (results.trials == 2).all()
