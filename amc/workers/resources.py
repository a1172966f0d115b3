"""What the connected cluster has, and what it can ever have."""

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from amc import cluster
from amc.errors import UserError
from amc.storage import Folder
from amc.system.console import note
from amc.system.device import DeviceKind, gpu_problem
from amc.system.hangs import excused

WAITING_NOTE_SECONDS = 30
_CHECK_SECONDS = 60


@dataclass(frozen=True)
class Device:
    """One GPU, or some cores of one node."""

    gpu: bool
    threads: int = 1
    avoids: tuple[str, ...] = ()
    """The nodes on whose GPUs torch cannot compute."""

    @property
    def labels(self) -> dict[str, str]:
        return {"ray.io/node-id": f"!in({','.join(self.avoids)})"} if self.avoids else {}

    @property
    def resources(self) -> dict[str, float]:
        return {"GPU": 1} if self.gpu else {"CPU": self.threads}

    @property
    def options(self) -> dict[str, Any]:
        return {"num_gpus": 1, "num_cpus": 0, "label_selector": self.labels} if self.gpu else {"num_cpus": self.threads}

    @property
    def kind(self) -> DeviceKind:
        return "gpu" if self.gpu else "cpu"

    def waiting(self, needed: int) -> str:
        """Why nothing is training yet."""
        import ray

        free = ray.available_resources().get(str(self), 0)
        if self.count() < needed:
            cause = "The autoscaler has been asked for nodes; `ray status` shows how that goes"
        else:
            cause = "Workers are still loading the data, or other jobs hold the rest"
        return f"Waiting for {needed} {self}: the cluster has {self.count()}, with {free:g} free. {cause}."

    def request(self, count: int) -> Any:
        """A placement group of `count`, which the autoscaler sees as demand."""
        import ray

        return ray.util.placement_group([self.resources] * count, bundle_label_selector=[self.labels] * count)

    def wait_for(self, count: int) -> None:
        import ray

        group = self.request(count)
        try:
            while not group.wait(WAITING_NOTE_SECONDS):
                note(self.waiting(count))
        finally:
            ray.util.remove_placement_group(group)

    def __str__(self) -> str:
        return "GPU" if self.gpu else "CPU"

    def count(self) -> int:
        """How many the cluster has now."""
        return sum(self._within(node["Resources"]) for node in _nodes() if node["NodeID"] not in self.avoids)

    def ceiling(self) -> float:
        """How many it can have once its autoscaler has done all that it can; infinite if that is unknown."""
        scaled = sum(self._within(resources) * most for resources, most in _node_types())
        return max(self.count(), scaled, math.inf if _may_grow_unseen() else 0)

    def _within(self, resources: dict[str, float]) -> int:
        return min(int(resources.get(name, 0) // amount) for name, amount in self.resources.items())


def choose_device(kind: DeviceKind, workers: int, at_once: float) -> Device:
    """The device for each worker of up to `at_once` trainings. Refuses what the cluster can never give."""
    device = Device(gpu=False) if kind == "cpu" else _usable_gpus(required=kind == "gpu")
    if device.ceiling() < workers:
        raise UserError(
            f"A training needs {workers} {device}{'s' * (workers > 1)}, and the cluster can have at most "
            f"{device.ceiling():.0f}. Add nodes, or change --workers or --device."
        )
    cores = [int(node["Resources"]["CPU"]) for node in _nodes() if node["Resources"].get("CPU")]
    spare = int(sum(cores) / (workers * at_once))
    return device if device.gpu else Device(gpu=False, threads=max(1, min([spare, *cores])))


def _usable_gpus(*, required: bool) -> Device:
    """Ray counts every GPU that it sees, whether or not torch can compute on it."""
    nodes = [node for node in _nodes() if node["Resources"].get("GPU")]
    problems = {node["NodeID"]: problem for node, problem in _ask(nodes, gpu_problem) if problem}
    if not problems:
        scaled = any(resources.get("GPU") for resources, most in _node_types() if most)
        return Device(gpu=required or scaled or bool(nodes))
    causes = " ".join(dict.fromkeys(problems.values()))
    if len(problems) < len(nodes):
        note(f"The GPUs of {len(problems)} of {len(nodes)} nodes are left out. {causes}")
        return Device(gpu=True, avoids=tuple(problems))
    if required:
        raise UserError(f"{causes} Or use --device cpu.")
    note(f"Using the CPU. {causes}")
    return Device(gpu=False)


def check_nodes_reach(*needs: tuple[Folder, str]) -> None:
    """Raise unless every node sees each (folder, file), and can write to the first folder."""
    here = cluster.this_node()[0].values()
    list(_ask([node for node in _nodes() if node["NodeID"] not in here], lambda: _probe(needs)))


def _ask(nodes: list[dict[str, Any]], function: Callable[[], Any]) -> Iterator[tuple[dict[str, Any], Any]]:
    """Each node with its answer. The process that gives it ends, and so keeps nothing of a GPU."""
    import ray

    task = ray.remote(num_cpus=0, max_calls=1)(function)
    calls = [task.options(label_selector={"ray.io/node-id": node["NodeID"]}).remote() for node in nodes]
    for node, call in zip(nodes, calls, strict=True):
        try:
            with excused():
                answer = ray.get(call, timeout=_CHECK_SECONDS)
            yield node, answer
        except ray.exceptions.RayTaskError as error:
            raise UserError(f"Node {node['NodeManagerAddress']} cannot take part: {error.cause}") from None
        except ray.exceptions.RayError:
            ray.cancel(call)  # The node is going away. Were it to get work, it would be checked again.


def _probe(needs: tuple[tuple[Folder, str], ...]) -> None:
    for folder, name in needs:
        folder.require(name)
    needs[0][0].check_writable()


def _nodes() -> list[dict[str, Any]]:
    import ray

    return [node for node in ray.nodes() if node["Alive"]]


def _autoscaling_config() -> dict[str, Any]:
    """What `ray up` left on the head node."""
    path = Path.home() / "ray_bootstrap_config.yaml"
    return (yaml.safe_load(path.read_text()) or {}) if cluster.joined() and path.exists() else {}


def _node_types() -> list[tuple[dict[str, float], int]]:
    """The resources of each kind of node that the autoscaler can start, and the most nodes of that kind."""
    config = _autoscaling_config()
    return [
        (
            kind.get("resources", {}),
            min(kind.get("max_workers", 0), config["max_workers"]) + (name == config["head_node_type"]),
        )
        for name, kind in config.get("available_node_types", {}).items()
    ]


def _may_grow_unseen() -> bool:
    """KubeRay keeps its limits to itself, and the local provider learns a machine's size when it joins."""
    provider = _autoscaling_config().get("provider", {})
    on_kubernetes = cluster.joined() and "KUBERNETES_SERVICE_HOST" in os.environ
    return on_kubernetes or len(_nodes()) <= len(provider.get("worker_ips", ()))
