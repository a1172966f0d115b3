"""One training across several devices, with Ray Train. Import it only once Ray is connected."""

import logging
import math
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from typing import Any

import psutil
import ray
import torch.distributed as dist
from ray.train import RunConfig, ScalingConfig
from ray.train.backend import Backend
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import TorchConfig, TorchTrainer
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy
from torch import Tensor

from amc.cluster import this_node
from amc.cluster.ray_private import drop_idle_cleaner, session_folder
from amc.data.batches import Feed
from amc.errors import WorkerLostError
from amc.system.environment import environment
from amc.system.hangs import Watch, beat, excused
from amc.training.checkpoint import Checkpoint
from amc.training.failures import classify
from amc.training.gpu.lane import Lane
from amc.training.loop import Training
from amc.training.peers import PEER_TIMEOUT, Peers
from amc.training.report import Report
from amc.training.spec import TrainingSpec
from amc.workers.liveness import SILENT, Liveness
from amc.workers.mailbox import Mailbox
from amc.workers.readiness import compile_layers, fitness, worth_compiling
from amc.workers.worker import Post, Setup, Worker

_EXCHANGE_SECONDS = 0.2
_ENVIRONMENT = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2",
    "RAY_TRAIN_METRICS_ENABLED": "0",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
}


class Team:
    """It holds no device itself: each training takes its devices in turn, and frees them however it ends."""

    def __init__(self, setup: Setup, post: Post) -> None:
        self._setup, self._post = setup, post
        self._thread = ThreadPoolExecutor(1)
        self._fits: dict[str, Future[None]] = {}
        self._mailbox = ray.remote(num_cpus=0)(Mailbox).options(label_selector=this_node()[0]).remote()
        self._members: list[tuple[Any, Liveness]] = []
        """Of the training that is under way."""
        self._stopping = False

    @property
    def keys(self) -> list[str]:
        return list(self._fits)

    def add(self, key: str, spec: TrainingSpec, checkpoint: Checkpoint) -> None:
        self._fits[key] = self._thread.submit(_fit, self._setup, self._mailbox, key, spec, checkpoint)
        if self._stopping:
            self.stop(key)

    def stop(self, key: str | None = None) -> None:
        self._stopping |= key is None
        for each, fit in self._fits.items():
            if key in (None, each) and not fit.cancel():
                self._mailbox.order.remote(each, "stop")

    def drop(self, key: str) -> None:
        """It returns once the devices are free."""
        if (fit := self._fits.pop(key, None)) and not fit.cancel():
            self._mailbox.order.remote(key, "drop")
            while not self._ended(key, fit):
                pass

    def turn(self) -> None:
        key, fit = next(iter(self._fits.items()))
        ended = fit.cancelled() or self._ended(key, fit)
        report = ray.get(self._mailbox.collect.remote(key, 0, 0))
        if ended:
            del self._fits[key]
            if fit.cancelled():
                report = Report(outcome="interrupted")
            elif report.outcome == "running":
                report = Report(outcome="lost", error=f"One of its workers died. {fit.exception()}"[:500])
        if ended or report.outcome == "running":
            self._post(key, report)

    def call[T](self, function: Callable[[Feed], T]) -> T:
        """In a worker of one device, which lives for this call."""
        setup, group = replace(self._setup, team=None, compiled_for=()), self._setup.device.request(1)
        options = setup.device.options | {"scheduling_strategy": PlacementGroupSchedulingStrategy(group)}
        try:
            ray.get(group.ready())
            actor = ray.remote(Worker).options(max_concurrency=2, **options | {"label_selector": None}).remote(setup)
            called, liveness = actor.call.remote(function), Liveness(actor.status.remote)
            while not ray.wait([called], timeout=_EXCHANGE_SECONDS)[0]:
                if liveness.silent_seconds() > setup.patience.starting:
                    raise WorkerLostError(SILENT)
            return ray.get(called)
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except ray.exceptions.RayError:
            raise WorkerLostError(
                "A worker died, most likely for lack of memory. Run the same command again."
            ) from None
        finally:
            ray.util.remove_placement_group(group)

    def _ended(self, key: str, fit: Future[None]) -> bool:
        """After a short wait. A worker that has stopped answering is killed, which ends the others' wait for it."""
        if wait([fit], _EXCHANGE_SECONDS / 2).done:
            self._members = []
            return True
        enlisted = ray.get(self._mailbox.enlisted.remote(key))
        self._members += [(actor, Liveness(actor.__ray_ready__.remote)) for actor in enlisted]
        for actor, liveness in self._members:
            if liveness.silent_seconds() > self._setup.patience.starting:
                ray.kill(actor)
        return False


def _fit(setup: Setup, mailbox: Any, key: str, spec: TrainingSpec, checkpoint: Checkpoint) -> None:
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    device = setup.device
    scaling = {"use_gpu": device.gpu, "resources_per_worker": device.resources, "label_selector": device.labels or None}
    with environment(_ENVIRONMENT):
        trainer = TorchTrainer(
            lambda: _train(setup, mailbox, key, spec, checkpoint),
            torch_config=_OwnRendezvous(),
            scaling_config=ScalingConfig(num_workers=setup.team, **scaling),
            # Ray Train wants a folder that every node can reach, for checkpoints that it is never given.
            run_config=RunConfig(name=uuid.uuid4().hex, storage_path=session_folder()),
        )
        drop_idle_cleaner(trainer)
        trainer.fit()


def _train(setup: Setup, mailbox: Any, key: str, spec: TrainingSpec, checkpoint: Checkpoint) -> None:
    """What each of Ray Train's workers runs."""
    mailbox.enlist.remote(key, ray.get_runtime_context().current_actor)
    peers, training, posted_at = _join_peers(setup.device.gpu), None, -math.inf

    def post(report: Report) -> Any:
        with excused():
            return ray.get(mailbox.post.remote(key, report))

    def give_up(cause: str) -> None:
        post(training.report("failed", cause) if training else Report(outcome="failed", error=cause))
        os._exit(1)  # Ray Train then ends the others.

    def exchange() -> None:
        nonlocal posted_at
        beat()
        if training and peers.rank == 0 and time.monotonic() - posted_at > _EXCHANGE_SECONDS:
            posted_at = time.monotonic()
            if order := post(training.report("running")):
                training.stop(save=order == "stop")

    watch = Watch(threading.current_thread(), setup.patience, give_up)
    try:
        feed = setup.feed()
        compile_layers(worth_compiling(spec), feed)
        training = Training(fitness(feed.device, spec).applied(spec), feed, Lane(feed.device), checkpoint, peers=peers)
        training.run(exchange)
    except Exception as error:
        outcome, cause = classify(error)
        post(training.report(outcome, cause) if training else Report(outcome=outcome, error=cause))
        raise  # so that Ray Train ends the workers that wait for this one
    finally:
        watch.close()
    if peers.rank == 0:
        post(training.report())


def _join_peers(gpu: bool) -> Peers:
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
        store = dist.FileStore(broadcast_from_rank_zero(f"{session_folder()}/{uuid.uuid4().hex}.store"), size)
    else:
        listener = socket.create_server((host, 0)) if rank == 0 else None
        host, port = broadcast_from_rank_zero(listener and listener.getsockname())
        descriptor = listener.detach() if listener else None
        store = dist.TCPStore(host, port, size, rank == 0, PEER_TIMEOUT, master_listen_fd=descriptor)
    dist.init_process_group(
        "cpu:gloo,cuda:nccl" if gpu else "gloo", store=store, rank=rank, world_size=size, timeout=PEER_TIMEOUT
    )
    return _PatientPeers(rank, size)


class _PatientPeers(Peers):
    """A worker that waits for another does not hang: the other may be loading the data, or waiting for storage."""

    def sum(self, tensor: Tensor) -> Tensor:
        with excused():
            return super().sum(tensor)


class _SharedGPUs(Backend):
    share_cuda_visible_devices = True  # which NCCL needs to copy between the GPUs of a node


class _OwnRendezvous(TorchConfig):
    @property
    def backend_cls(self) -> type:
        return _SharedGPUs
