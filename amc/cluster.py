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
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import psutil

from amc.errors import UserError
from amc.signals import on_interrupt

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
}
_NO_LOGS = {"log_to_driver": False, "logging_level": logging.CRITICAL}
_OBJECT_STORE_BYTES = 256 * 2**20  # Frames are memory-mapped from shards, and never pass through it.

_session: tuple[ExitStack, str | None] | None = None


@contextmanager
def session(address: str | None = None) -> Iterator[None]:
    """Within it, the first `connect` starts Ray or joins `address`, and the later ones share that."""
    global _session
    if _session is not None:
        yield
        return
    with ExitStack() as stack:
        _session = stack, address or os.environ.get("RAY_ADDRESS")
        try:
            yield
        finally:
            _session = None


@contextmanager
def connect() -> Iterator[None]:
    """Ray is up within it. A connection that the caller's own program made is used as it is."""
    with session():
        assert _session is not None
        stack, address = _session
        if not _ray_is_up():
            stack.enter_context(_connected(None if address == "local" else address))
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
    return not sys.modules["ray"]._private.worker._global_node.head


def start_node(options: list[str], *, loopback: bool) -> None:
    """`ray start` with these options."""
    os.environ.update(_QUIET | (_LOCAL if loopback else {}), RAY_AUTH_MODE="token")
    os.environ.pop("RAY_ADDRESS", None)
    from ray.scripts import scripts

    # The setting that keeps a node on loopback also makes this command refuse to join a head.
    scripts.ray_constants = SimpleNamespace(**vars(scripts.ray_constants) | {"ENABLE_RAY_CLUSTER": True})

    # The API server probes for a cloud unless `ray up` has told it which one this is.
    told = (Path.home() / "ray_bootstrap_config.yaml").exists()
    with nullcontext() if told else mock.patch("ray._private.node.Node.start_api_server"):
        scripts.start.main(["--dashboard-host=127.0.0.1", "--disable-usage-stats", *options], prog_name="ray start")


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


@contextmanager
def _connected(address: str | None) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(environment(_QUIET if address else _QUIET | _LOCAL))
        import ray

        ray._raylet.AuthenticationTokenLoader.instance().reset_cache()  # An earlier connection's may differ.
        # Ray would exit on the spot at SIGTERM, and print a paragraph for each lost process.
        with (
            mock.patch("ray._private.utils.set_sigterm_handler"),
            mock.patch("ray._private.worker.listen_error_messages"),
        ):
            if address:
                _join(address, stack)
            else:
                _start_local(stack)
        yield


def _join(address: str, stack: ExitStack) -> None:
    import ray

    if address.startswith("ray://"):
        raise UserError(f"{address} is a Ray Client address. Run on the head node, or use `ray job submit`.")
    try:
        if address != "auto":  # Ray itself would keep trying a wrong address for many minutes.
            parts = urlsplit(f"//{address}")
            socket.create_connection((parts.hostname, parts.port or 0), timeout=10).close()
        ray.init(address, **_NO_LOGS)
    except (OSError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise UserError(f"Cannot join the Ray cluster at {address}: {error}. Give its head as HOST:PORT.") from None
    stack.callback(ray.shutdown)


def _start_local(stack: ExitStack) -> None:
    import ray

    # A token for this run alone, which is written nowhere.
    stack.enter_context(environment({"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}))
    # Ray reads this when it is imported, which the caller may have done already.
    stack.enter_context(mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
    # Without its API server Ray probes nothing. One machine needs no autoscaler or log relay either.
    unused = dict.fromkeys(("start_api_server", "start_monitor", "start_log_monitor"), mock.DEFAULT)
    interrupted = threading.Event()  # A Ray that is only half started cannot be shut down cleanly.
    with mock.patch.multiple("ray._private.node.Node", **unused), on_interrupt(interrupted.set):
        ray.init(
            "local",
            num_cpus=min(_usable_cores(), ray._private.utils.get_num_cpus()),
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE_BYTES,
            **_NO_LOGS,
        )
        stack.callback(_shut_down_local)
    if interrupted.is_set():
        raise KeyboardInterrupt


def _shut_down_local() -> None:
    """Ray leaves behind the workers that were still starting, which would wait a minute for it to return."""
    import ray

    workers = []
    for raylet in ray._private.worker._global_node.all_processes.get("raylet", ()):
        with suppress(psutil.Error):
            workers += psutil.Process(raylet.process.pid).children(recursive=True)
    ray.shutdown()
    for worker in workers:
        with suppress(psutil.Error):
            worker.kill()


@contextmanager
def environment(variables: dict[str, str]) -> Iterator[None]:
    """Set environment variables, and put back what was there."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def _usable_cores() -> int:
    """Ray counts the machine's cores even where `taskset` or a batch scheduler grants fewer."""
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1
