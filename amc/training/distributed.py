"""One training across several workers, with Ray Train. Import it only once Ray is connected."""

import logging
import math
import os
import socket
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import psutil
import ray
import torch
import torch.distributed as dist
from ray.train import RunConfig, ScalingConfig
from ray.train.backend import Backend
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import TorchConfig, TorchTrainer
from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback

from amc.cluster import environment
from amc.data.sharing import SharedDataset
from amc.evaluation.scoring import Predictions
from amc.resources import Device
from amc.runs.winner import score_on_test
from amc.training.checkpoint import Checkpoint
from amc.training.device import describe, local_device
from amc.training.failures import classify
from amc.training.feed import Feed
from amc.training.job import Job, Report
from amc.training.lane import Lane
from amc.training.loop import Training
from amc.training.peers import PEER_TIMEOUT, Peers
from amc.training.readiness import ready_for
from amc.training.relay import Order, Relay

_EXCHANGE_SECONDS = 0.2
_ENVIRONMENT = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2",
    "RAY_TRAIN_METRICS_ENABLED": "0",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
}


@dataclass(frozen=True)
class Team:
    """`workers` devices that train one job at a time."""

    data: SharedDataset
    device: Device
    workers: int

    def gather(self, timeout: float | None = None) -> bool:
        """Wait until the cluster has room for the team, and let the autoscaler know that it is wanted."""
        group = ray.util.placement_group(
            [self.device.resources] * self.workers, bundle_label_selector=[self.device.labels] * self.workers
        )
        try:
            return bool(group.wait(timeout or 2**30))
        finally:
            ray.util.remove_placement_group(group)

    def train(
        self, job: Job, checkpoint: Checkpoint, on_report: Callable[[Report], None], order: Callable[[], Order]
    ) -> Report:
        """Returns the last report, once the workers are free again."""
        relay = ray.remote(num_cpus=0)(Relay).remote()
        with ThreadPoolExecutor(1) as thread:
            fitting = thread.submit(self._fit, job, checkpoint, relay)
            try:
                while not fitting.done():
                    report: Report = ray.get(relay.direct.remote(order()))
                    if report.outcome == "running":
                        on_report(report)
                    time.sleep(_EXCHANGE_SECONDS / 2)
            finally:
                report = ray.get(relay.direct.remote("drop"))
        ray.kill(relay)
        if report.outcome == "running":
            return Report(outcome="lost", error=f"One of its workers died. {fitting.exception()}"[:500])
        return report

    def score(self, job: Job, checkpoint: Checkpoint, frames: int | None) -> tuple[Predictions, str]:
        """The predictions on test, and the kind of device that made them."""
        return self.on_one_device(lambda feed: (score_on_test(job, checkpoint, feed, frames), describe(feed.device)))

    def on_one_device(self, function: Callable[[Feed], Any]) -> Any:
        task = ray.remote(max_calls=1, **self.device.options)(lambda: function(self._feed()))
        try:
            return ray.get(task.remote())
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None

    def _feed(self) -> Feed:
        torch.set_num_threads(self.device.threads)
        return Feed(self.data.open(), local_device(self.device.kind))

    def _fit(self, job: Job, checkpoint: Checkpoint, relay: Any) -> None:
        logging.getLogger("ray.train").setLevel(logging.CRITICAL)
        # Ray Train wants a folder that every node can reach, for checkpoints that it is never given.
        with environment(_ENVIRONMENT):
            _Trainer(
                lambda: self._work(job, checkpoint, relay),
                torch_config=_OwnRendezvous(),
                scaling_config=ScalingConfig(
                    num_workers=self.workers,
                    use_gpu=self.device.gpu,
                    resources_per_worker=self.device.resources,
                    label_selector=self.device.labels or None,
                ),
                run_config=RunConfig(name=uuid.uuid4().hex, storage_path=_scratch()),
            ).fit()

    def _work(self, job: Job, checkpoint: Checkpoint, relay: Any) -> None:
        """What each worker runs."""
        peers, training = join_peers(self.device.gpu), None
        exchanged_at = -math.inf

        def exchange() -> None:
            nonlocal exchanged_at
            if training and peers.rank == 0 and time.monotonic() - exchanged_at > _EXCHANGE_SECONDS:
                exchanged_at = time.monotonic()
                order = ray.get(relay.post.remote(training.report("running")))
                if order != "continue":
                    training.stop(save=order == "stop")

        try:
            feed = self._feed()
            training = Training(ready_for(job, feed), feed, Lane(feed.device), checkpoint, peers=peers)
            training.run(exchange)
        except Exception as error:
            outcome, cause = classify(error)
            report = training.report(outcome, cause) if training else Report(outcome=outcome, error=cause)
            ray.get(relay.post.remote(report))
            raise  # so that Ray Train ends the workers that wait for this one
        if peers.rank == 0:
            ray.get(relay.post.remote(training.report()))


def _scratch() -> str:
    """A folder on this node that goes when Ray's own files do."""
    return str(ray._private.worker._global_node.get_session_dir_path())


def join_peers(gpu: bool) -> Peers:
    """Form the process group of the Ray Train worker that calls it.

    torch's own rendezvous listens on every interface and looks its peers up in DNS. Workers on one node meet in
    a file instead, and workers on several at the node's address in the cluster alone.
    """
    context = ray.train.get_context()
    rank, size, host = context.get_world_rank(), context.get_world_size(), ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if any(address.address == host for address in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", interface)
    store: dist.Store
    if context.get_local_world_size() == size:
        store = dist.FileStore(broadcast_from_rank_zero(f"{_scratch()}/{uuid.uuid4().hex}.store"), size)
    else:
        listener = socket.create_server((host, 0)) if rank == 0 else None
        host, port = broadcast_from_rank_zero(listener and listener.getsockname())
        descriptor = listener.detach() if listener else None
        store = dist.TCPStore(host, port, size, rank == 0, PEER_TIMEOUT, master_listen_fd=descriptor)
    dist.init_process_group(
        "cpu:gloo,cuda:nccl" if gpu else "gloo", store=store, rank=rank, world_size=size, timeout=PEER_TIMEOUT
    )
    return Peers(rank, size)


class _Trainer(TorchTrainer):
    def _create_default_callbacks(self) -> list[Any]:
        """Ray's cleaner asks the dashboard. Without one it cleans nothing, and takes 12 s to give up at the end."""
        callbacks = super()._create_default_callbacks()
        dashboard = ray.experimental.internal_kv._internal_kv_get("webui:url", namespace="dashboard")
        return [
            callback for callback in callbacks if dashboard or not isinstance(callback, PlacementGroupCleanerCallback)
        ]


class _SharedGPUs(Backend):
    share_cuda_visible_devices = True  # which NCCL needs to copy between the GPUs of a node


class _OwnRendezvous(TorchConfig):
    @property
    def backend_cls(self) -> type:
        return _SharedGPUs
