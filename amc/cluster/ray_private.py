"""All that the product uses of Ray's private interfaces. pyproject.toml pins Ray's minor version for their sake."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import ray
from ray._private import node, ray_constants, utils, worker

from amc.system.environment import environment

BOOTSTRAP_CONFIG = "ray_bootstrap_config.yaml"
"""What `ray up` leaves in the home folder of a head."""
count_cpus = utils.get_num_cpus


@contextmanager
def _replaced(owner: object, **attributes: Any) -> Iterator[None]:
    with ExitStack() as stack:
        for name, value in attributes.items():
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield


def _nothing(*_: object, **__: object) -> None:
    pass


@contextmanager
def quiet_driver() -> Iterator[None]:
    """For `ray.init`. Ray would exit on the spot at SIGTERM, and print a paragraph for each lost process."""
    ray._raylet.AuthenticationTokenLoader.instance().reset_cache()  # An earlier connection's may differ.
    with _replaced(utils, set_sigterm_handler=_nothing), _replaced(worker, listen_error_messages=_nothing):
        yield


@contextmanager
def silent_node(*, dashboard: bool) -> Iterator[None]:
    """For `ray.init` on one machine, which needs no autoscaler or log relay.

    The API server probes the clouds' metadata addresses, even with usage statistics off, unless the home folder
    says that `ray up` made the cluster.
    """
    start = node.Node.start_api_server

    def start_without_probing(*args: Any, **kwargs: Any) -> None:
        home = Path(tempfile.mkdtemp(dir=args[0].get_session_dir_path()))
        (home / BOOTSTRAP_CONFIG).write_text("{}")
        with environment(
            {"HOME": str(home), "PYTHONUSERBASE": os.environ.get("PYTHONUSERBASE", f"{Path.home()}/.local")}
        ):
            start(*args, **kwargs)

    api_server = start_without_probing if dashboard else _nothing
    with (
        _replaced(ray_constants, ENABLE_RAY_CLUSTER=False),  # read when Ray is imported, which may have happened
        _replaced(node.Node, start_api_server=api_server, start_monitor=_nothing, start_log_monitor=_nothing),
    ):
        yield


def ray_start(options: list[str]) -> None:
    """The command. Its API server starts only where `ray up` has told it the cloud, so that it probes for none."""
    from ray.scripts import scripts

    # The setting that keeps a node on loopback also makes this command refuse to join a head.
    scripts.ray_constants = SimpleNamespace(**vars(ray_constants) | {"ENABLE_RAY_CLUSTER": True})
    told = (Path.home() / BOOTSTRAP_CONFIG).exists()
    with _replaced(node.Node, start_api_server=node.Node.start_api_server if told else _nothing):
        scripts.start.main(options, prog_name="ray start")


def started_here() -> bool:
    return bool(worker._global_node.head)


def session_folder() -> str:
    """On this node. It goes when Ray's own files do."""
    return str(worker._global_node.get_session_dir_path())


def raylet_ids() -> list[int]:
    return [raylet.process.pid for raylet in worker._global_node.all_processes.get("raylet", ())]


def keep_idle_actors(tune_controller: Any, trial: Any) -> None:
    """Tune keeps an idle actor only for a trial that is already pending, and else spends seconds on a new one."""
    controller = getattr(tune_controller, "_tune_controller", tune_controller)
    controller._actor_cache.increase_max(trial.placement_group_factory, by=2**20)


def drop_idle_cleaner(trainer: Any) -> None:
    """Ray Train's cleaner asks the dashboard. Without one it cleans nothing, and takes 12 s to give up at the end."""
    from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback as Cleaner

    if not ray.experimental.internal_kv._internal_kv_get("webui:url", namespace="dashboard"):
        create = trainer._create_default_callbacks
        trainer._create_default_callbacks = lambda: [each for each in create() if not isinstance(each, Cleaner)]
