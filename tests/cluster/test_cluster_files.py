"""The cluster files, checked offline."""

import inspect
import math
import re
from pathlib import Path

import botocore.session
import pytest
import yaml
from botocore.validate import validate_parameters
from helpers import pool_of, wait_for

ROOT = Path(__file__).parents[2]
AWS, LOCAL = ROOT / "cluster.yaml", ROOT / "cluster" / "local.yaml"

pytestmark = pytest.mark.usefixtures("ray_up")  # so that Ray is imported by the launcher


def filled(path):
    return yaml.safe_load(re.sub(r": (\[?)!FILL_IN [^\]\n]*", r": \1filled-in", path.read_text()))


@pytest.mark.parametrize("path", [AWS, LOCAL])
def test_a_file_fails_until_it_is_filled_in_and_then_passes_rays_validation(path):
    from ray.autoscaler._private.util import prepare_config, validate_config

    with pytest.raises(yaml.YAMLError, match="FILL_IN"):
        yaml.safe_load(path.read_text())
    config = prepare_config(filled(path))
    validate_config(config)
    commands = " ".join(c for key, value in config.items() if key.endswith("_commands") for c in value)
    assert config["auth_mode"] == "token" and "0.0.0.0" not in commands and "ray-wheels" not in commands
    assert all((ROOT / source).exists() for source in config["file_mounts"].values())


def test_aws_fields_are_ones_that_ray_and_ec2_read():
    from ray.autoscaler._private.aws import config as aws_config
    from ray.autoscaler._private.aws import node_provider

    config, source = filled(AWS), inspect.getsource(aws_config) + inspect.getsource(node_provider)
    for key in config["provider"].keys() - {"type"}:
        assert re.search(rf'provider(_config|"\])(\[|\.get\()"{key}"', source), key
    ec2 = botocore.session.get_session().get_service_model("ec2")
    for kind in config["available_node_types"].values():
        request = kind["node_config"] | {"MinCount": 1, "MaxCount": 1}
        validate_parameters(request, ec2.operation_model("RunInstances").input_shape)
        assert request["InstanceType"] in ec2.shape_for("InstanceType").enum
        assert request["SecurityGroupIds"] and request["IamInstanceProfile"]


def test_both_files_install_and_start_alike():
    aws, local = filled(AWS), filled(LOCAL)
    local["head_start_ray_commands"] = [
        c.replace("RAY_enable_autoscaler_v2=0 ", "") for c in local["head_start_ray_commands"]
    ]
    for key in ("file_mounts", "setup_commands", "head_start_ray_commands", "worker_start_ray_commands"):
        assert aws[key] == local[key]


def test_a_search_asks_for_gpus_that_only_the_autoscaler_can_give(toy, tmp_path, monkeypatch):
    import ray
    from ray.autoscaler.v2.sdk import get_cluster_status

    from amc.errors import UserError
    from amc.workers import resources

    if ray.cluster_resources().get("GPU"):
        pytest.skip("needs a machine without a GPU")
    monkeypatch.setattr(resources, "_autoscaling_config", lambda: filled(AWS))
    with pytest.raises(UserError, match="needs 9 GPUs, and the cluster can have at most 8"):
        resources.choose_device("auto", 9, 1)
    device = resources.choose_device("auto", 1, math.inf)
    assert "autoscaler has been asked" in device.waiting(1)

    def demand():
        pending = get_cluster_status(ray.get_runtime_context().gcs_address).resource_demands.ray_task_actor_demand
        return sum(b.count for entry in pending for b in entry.bundles_by_count if b.bundle.get("GPU"))

    pool = pool_of(toy, tmp_path, per_device=4)
    for trials, gpus in ((1000, 8), (10, 3)):
        pool.tend(trials)
        wait_for(lambda: demand() == gpus, 30)  # noqa: B023
    pool.close()
