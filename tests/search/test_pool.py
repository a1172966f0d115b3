"""A search's workers, on a cluster whose devices another job holds."""

import pytest
from helpers import pool_of, wait_for


@pytest.mark.parametrize("workers", [1, 2])
def test_the_wait_ends_at_the_deadline_and_leaves_no_request_behind(workers, toy, tmp_path, monkeypatch):
    import ray

    from amc.workers.resources import Device
    from tune.execution import pool

    monkeypatch.setattr(pool, "_START_SECONDS", 0.5)
    device = Device(gpu=False)
    other_job = ray.util.placement_group([{"CPU": device.count()}])
    try:
        assert other_job.wait(60)
        waiting = pool_of(toy, tmp_path, deadline=0, workers=workers, device="cpu")
        with pytest.raises(pool.NoWorkerError, match=f"Waiting for {workers} CPU"):
            wait_for(lambda: waiting.tend(1), 60)
        waiting.close()
        wait_for(lambda: all(group["state"] != "PENDING" for group in ray.util.placement_group_table().values()), 30)
    finally:
        ray.util.remove_placement_group(other_job)
