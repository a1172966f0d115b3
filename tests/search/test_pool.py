"""A search's workers, on a cluster whose devices another job holds."""

from types import SimpleNamespace
from unittest import mock

import pytest
from helpers import pool_of, tiny_spec, wait_for

from amc.data.splits import Split
from amc.storage import Folder
from tune.execution.workload import Workload
from tune.options import Parallel
from tune.strategies.fixed import Fixed
from tune.study.records import Record
from tune.study.study import Study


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


@pytest.mark.parametrize(("death", "survived"), [("lost", 2), (None, 12)])
def test_only_the_deaths_of_its_worker_soon_fail_a_trial(death, survived, toy, tmp_path):
    from tune.execution.dispatch import Dispatcher

    pool, study = mock.MagicMock(), Study(Folder.at(tmp_path))
    pool.vacancy.return_value = SimpleNamespace(trials={}, actor=mock.Mock(), spent=False, cause=None)
    pool.free.side_effect = lambda member, key: member.trials.clear()
    study.add(record := Record(trial=0, spec=tiny_spec(), arm="only"), None)
    trials, outcomes = (
        Dispatcher(Workload(Folder.at(tmp_path), toy, Split(), Fixed([record]), Parallel()), study, pool),
        [],
    )
    while trials.unfinished:
        trials.start("key", 0, lambda *_: None)
        outcomes.append(trials.release("key", death, None, stopping=False)[0])
    assert outcomes == ["lost"] * survived + ["failed"]
