"""The only place that starts or joins Ray.

A local Ray listens on loopback only and contacts nothing. Left alone, Ray does neither: it binds the
machine's public address, and its API server probes the clouds' metadata addresses even when usage
statistics are off.
"""

import logging
import os
import secrets
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from urllib.parse import urlsplit

import psutil

from amc.cluster import local
from amc.errors import UserError
from amc.system.console import note, one_line
from amc.system.environment import environment
from amc.system.signals import interrupt, on_interrupt

_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
}
_LOCAL = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # makes the node's address 127.0.0.1, on Linux too
    "AWS_EC2_METADATA_DISABLED": os.environ.get("AWS_EC2_METADATA_DISABLED", "true"),
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "RAY_worker_niceness": "0",  # At Ray's 15, any other busy program starves the trials, which then seem to hang.
}
_NO_LOGS = {"log_to_driver": False, "logging_level": logging.CRITICAL}
_OBJECT_STORE_BYTES = 256 * 2**20  # Frames are memory-mapped from shards, and never pass through it.

_session: tuple[ExitStack, str | None, bool] | None = None


@contextmanager
def session(address: str | None = None, *, dashboard: bool = False) -> Iterator[None]:
    """Within it, the first `connect` starts Ray or joins `address`, and the later ones share that."""
    global _session
    if _session is not None:
        yield
        return
    with ExitStack() as stack:
        _session = stack, address or os.environ.get("RAY_ADDRESS"), dashboard
        try:
            yield
        finally:
            _session = None


@contextmanager
def connect() -> Iterator[None]:
    """Ray is up within it. A connection that the caller's own program made is used as it is."""
    with session():
        assert _session is not None
        stack, address, dashboard = _session
        if not _ray_is_up():
            _connect(stack, None if address == "local" else address, dashboard)
        yield


def in_use() -> bool:
    """Whether this process is connected to a Ray, or has been given the address of one."""
    address = _session[1] if _session else os.environ.get("RAY_ADDRESS")
    return _ray_is_up() or address not in (None, "", "local")


def _ray_is_up() -> bool:
    # Another thread may be halfway through importing it.
    return bool(getattr(sys.modules.get("ray"), "is_initialized", bool)())


def joined() -> bool:
    """Whether the connected Ray is a cluster that this process did not start, and may span machines."""
    from amc.cluster.ray_private import started_here

    return not started_here()


def start_node(options: list[str], *, loopback: bool) -> None:
    """`ray start` with these options."""
    os.environ.update(_QUIET | (_LOCAL if loopback else {}), RAY_AUTH_MODE="token")
    os.environ.pop("RAY_ADDRESS", None)
    from amc.cluster.ray_private import ray_start

    ray_start(["--dashboard-host=127.0.0.1", "--disable-usage-stats", *options])


def this_node() -> tuple[dict[str, str], dict[str, float]]:
    """The label that selects the driver's machine, and its resources."""
    import ray

    node = ray.get_runtime_context().get_node_id()
    return {"ray.io/node-id": node}, next(n["Resources"] for n in ray.nodes() if n["NodeID"] == node)


def on_this_node(*, gpu: bool = False) -> dict[str, Any]:
    """Options that keep a task on the driver's machine, beside its files. They ask for nothing that it lacks."""
    label, resources = this_node()
    # A head node may offer no CPUs; its memory then limits how many tasks run at once.
    share = {"num_cpus": 1} if resources.get("CPU") else {"num_cpus": 0, "memory": resources["memory"] // 4}
    if gpu and resources.get("GPU"):
        share |= {"num_gpus": 1, "max_calls": 0}  # Ray would start a new process, and CUDA in it, for each task.
    return {"label_selector": label, **share}


def map_numbers(
    function: Callable[[int], dict[str, Any]], count: int, options: dict[str, Any], *, ordered: bool = False
) -> Iterator[dict[str, Any]]:
    """The row that `function` gives for each number below `count`, from a quiet Ray Data task with `options`."""
    import ray.data

    def task(batch: dict[str, Any]) -> dict[str, list[Any]]:
        return {name: [value] for name, value in function(int(batch["item"][0])).items()}

    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    # `ray.data.range` would be tasks of its own, which want a CPU that a head may not have.
    numbers = ray.data.from_items(list(range(count)), override_num_blocks=count)
    numbers.context.enable_progress_bars = numbers.context.print_on_execution_start = False
    numbers.context.execution_options.preserve_order = ordered
    return iter(numbers.map_batches(task, batch_size=1, **options).iter_rows())


def _connect(stack: ExitStack, address: str | None, dashboard: bool) -> None:
    stack.enter_context(environment(_QUIET if address else _QUIET | _LOCAL))
    from amc.cluster.ray_private import quiet_driver

    with quiet_driver():
        _join(address, stack) if address else _start_local(stack, dashboard)
    if address and dashboard:
        note("A cluster has a dashboard of its own: `ray dashboard cluster.yaml` opens it.")


def _join(address: str, stack: ExitStack) -> None:
    import ray

    if address.startswith("ray://"):
        raise UserError(f"{address} is a Ray Client address. Run on the head node, or use `ray job submit`.")
    try:
        if address != "auto":  # Ray itself would keep trying a wrong address for many minutes.
            parts = urlsplit(f"//{address}")
            socket.create_connection((parts.hostname, parts.port or 0), timeout=10).close()
        with on_interrupt(interrupt):  # Leaving it takes SIGTERM back from Ray, which would exit without a word.
            ray.init(address, **_NO_LOGS)
    except (OSError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise UserError(f"Cannot join the Ray cluster at {address}: {error}. Give its head as HOST:PORT.") from None
    stack.callback(ray.shutdown)


def _start_local(stack: ExitStack, dashboard: bool) -> None:
    import ray

    from amc.cluster import ray_private

    token = secrets.token_hex(32)  # for this run alone, and written nowhere
    variables = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token, "RAY_TMPDIR": local.temporary_folder()}
    stack.enter_context(environment(variables))
    interrupted = threading.Event()  # A Ray that is only half started cannot be shut down cleanly.
    with ray_private.silent_node(dashboard=dashboard), on_interrupt(interrupted.set):
        sizes = {"num_cpus": min(_usable_cores(), ray_private.count_cpus()), "object_store_memory": _OBJECT_STORE_BYTES}
        earlier, services = local.children(), list[int]()
        stack.enter_context(local.kept_running(lambda: services or list(local.children() - earlier)))
        for attempts_left in (1, 0):
            try:
                context = ray.init(
                    "local", include_dashboard=dashboard, dashboard_host="127.0.0.1", **sizes, **_NO_LOGS
                )
                break
            except Exception as error:  # Ray raises no narrower kind when a service does not come up.
                local.kill(local.family(list(local.children() - earlier)))
                if interrupted.is_set():
                    raise KeyboardInterrupt from None
                if not attempts_left:
                    raise UserError(f"Ray did not start on this machine. {one_line(error)}") from None
                note("Ray did not start, and is started again.")
        services += ray_private.service_ids()
        stack.callback(_shut_down_local, services)
    if interrupted.is_set():
        raise KeyboardInterrupt
    if dashboard:
        note(f"Ray's dashboard is at http://{context.dashboard_url}, and asks for this token: {token}")


def _shut_down_local(services: list[int]) -> None:
    """Ray leaves behind the workers that were still starting, which would wait a minute for it to return."""
    from amc.cluster.ray_private import shut_down

    processes = local.family(services)
    try:
        shut_down()
    finally:
        local.kill(processes)


def _usable_cores() -> int:
    """Ray counts the machine's cores even where `taskset` or a batch scheduler grants fewer."""
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1
