"""A search's engines, on a cluster whose devices another job holds."""

import math

import pytest
from helpers import tiny_job, wait_for

from amc.data.sharing import share
from amc.storage import Folder


@pytest.mark.parametrize("workers", [1, 2])
def test_the_wait_ends_at_the_deadline_and_leaves_no_request_behind(workers, toy, tmp_path, monkeypatch):
    import ray

    from amc.resources import Device
    from tune import pool
    from tune.engine import Setup

    monkeypatch.setattr(pool, "_START_SECONDS", 0.5)
    folder, device = Folder.at(tmp_path), Device(gpu=False)
    data = share(toy, folder, other_machines=False)
    setup = Setup(folder=folder, data=data, device=device, workers=workers, paper=tiny_job(), lanes=1, timed=False)
    other_job = ray.util.placement_group([{"CPU": device.count()}])
    try:
        assert other_job.wait(60)
        engines = pool.Pool(setup, math.inf, deadline=0)
        with pytest.raises(pool.NoWorkerError, match=f"Waiting for {workers} CPU"):
            wait_for(lambda: engines.tend(1), 60)
        engines.close()
        wait_for(lambda: all(group["state"] != "PENDING" for group in ray.util.placement_group_table().values()), 30)
    finally:
        ray.util.remove_placement_group(other_job)
