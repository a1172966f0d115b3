"""All that the product uses of Ray's private interfaces. pyproject.toml pins Ray's minor version for their sake."""

import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import ray
from ray._private import node, ray_constants, services, state, utils, worker
from ray.core.generated.gcs_pb2 import PlacementGroupTableData
from ray.util.placement_group import PlacementGroup

from amc.system.environment import environment
from amc.system.signals import INTERRUPTS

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

    `timeout`, SLURM and systemd signal every process of a job, and Ray shields its own from Ctrl-C alone. They must
    live until the trials have saved. They still die with the driver.
    """
    start, popen = node.Node.start_api_server, services.ConsolePopen

    def shielded(*args: Any, preexec_fn: Any, **kwargs: Any) -> Any:
        def before_exec() -> None:
            signal.pthread_sigmask(signal.SIG_BLOCK, INTERRUPTS)
            preexec_fn()

        return popen(*args, preexec_fn=before_exec, **kwargs)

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
        _replaced(services, ConsolePopen=shielded),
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


def service_ids() -> list[int]:
    return [each.process.pid for kind in worker._global_node.all_processes.values() for each in kind]


def shut_down() -> None:
    """`ray.shutdown`, without waiting for services to heed a SIGTERM that they are shielded from."""
    end = node.Node.kill_all_processes
    with _replaced(node.Node, kill_all_processes=lambda self, **_: end(self, check_alive=False)):
        ray.shutdown()


def keep_idle_actors(tune_controller: Any, trial: Any) -> None:
    """Tune keeps an idle actor only for a trial that is already pending, and else spends seconds on a new one."""
    controller = getattr(tune_controller, "_tune_controller", tune_controller)
    controller._actor_cache.increase_max(trial.placement_group_factory, by=2**20)


def kill_trial_actor(tune_controller: Any, trial_id: str) -> None:
    """Tune would wait for ever for an actor that does not answer. It then sees the trial fail."""
    controller = getattr(tune_controller, "_tune_controller", tune_controller)
    live = controller._actor_manager._live_actors_to_ray_actors_resources
    for trial, tracked in controller._trial_to_actor.items():
        if trial.trial_id == trial_id and tracked in live:
            ray.kill(live[tracked][0])


class TeamGroup(NamedTuple):
    group: PlacementGroup
    placed: bool
    orphaned: bool
    """The actor that asked for it has died. Ray would keep it until the job ends."""


def team_groups() -> Iterator[TeamGroup]:
    """The placement groups that Ray Train, or the leader of a team, has asked for in this job."""
    job, table = ray.get_runtime_context().get_job_id(), state.state._connect_and_get_accessor()
    for row in map(PlacementGroupTableData.FromString, table.get_placement_group_table()):
        if row.state != row.REMOVED and row.creator_job_id.hex() == job and row.creator_actor_id:
            creator = state.state.actor_table(row.creator_actor_id.hex())
            if creator.get("ActorClassName") in ("TrainController", "Worker"):
                group = PlacementGroup(ray.PlacementGroupID(row.placement_group_id))
                yield TeamGroup(group, row.state == row.CREATED, creator["State"] == "DEAD")


def drop_idle_cleaner(trainer: Any) -> None:
    """Ray Train's cleaner asks the dashboard. Without one it cleans nothing, and takes 12 s to give up at the end."""
    from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback as Cleaner

    if not ray.experimental.internal_kv._internal_kv_get("webui:url", namespace="dashboard"):
        create = trainer._create_default_callbacks
        trainer._create_default_callbacks = lambda: [each for each in create() if not isinstance(each, Cleaner)]
