"""The engines of a search: as many as it can use and the cluster can give.

An engine that waits for resources is demand that the autoscaler sees, and takes a node as soon as it joins.
"""

import math
import time
import uuid
from dataclasses import dataclass, field
from typing import Any

import ray

from amc import cluster
from amc.console import note
from amc.errors import UserError
from amc.evaluation.scoring import Predictions
from amc.training.checkpoint import Checkpoint
from amc.training.job import Job
from tune.actor import EngineActor
from tune.budget import Capacity
from tune.engine import Setup
from tune.packing import MAX_LANES

_EXPECTED_GPU_LANES = 8
"""Until the first engine has measured it."""
_MAX_FAILED_STARTS = 5
_WAITING_NOTE_SECONDS = 30
_START_SECONDS = 30


class NoWorkerError(UserError):
    """The time is up, and the cluster gives the search no device."""


@dataclass
class Member:
    name: str
    actor: Any
    awaited: Any
    """The sign that it has been given its devices, and after that its capacity."""
    group: Any = None
    """A team's request for its devices, until the cluster has room for them."""
    placed: bool = False
    capacity: Capacity | None = None
    trials: set[str] = field(default_factory=set)
    closed: bool = False
    """To more trials."""
    spent: bool = False
    """It has asked to be replaced."""


class Pool:
    def __init__(self, setup: Setup, width: float, deadline: float = math.inf) -> None:
        """`width` is the most trials at once. Workers are awaited until `deadline`, by `time.monotonic`."""
        self._setup, self._width, self._deadline = setup, width, deadline
        self._noted_at = self._served_at = time.monotonic()
        self._members: list[Member] = []
        self._failed_starts = 0
        self._looked_at = -math.inf
        self._count = self._most = 0
        self.devices: set[str] = set()

    @property
    def ready(self) -> list[Member]:
        return [member for member in self._members if member.capacity]

    @property
    def slots(self) -> int:
        return int(min(self._width, sum(member.capacity.lanes for member in self._members if member.capacity)))

    @property
    def unserved_seconds(self) -> float:
        """Since an engine last had its devices."""
        return time.monotonic() - self._served_at

    def vacancy(self, *, empty: bool = False) -> Member | None:
        """The least loaded engine that has a free lane."""
        if sum(len(member.trials) for member in self._members) >= self._width:
            return None
        open_ = (member for member in self._members if not (member.closed or member.spent))
        free = [m for m in open_ if m.capacity and len(m.trials) < (1 if empty else m.capacity.lanes)]
        return min(free, key=lambda member: len(member.trials), default=None)

    def tend(self, demand: float) -> None:
        """Admit the engines that have opened, and grow or shrink toward running `demand` trials at once."""
        self._admit()
        self._look()
        self._watch()
        setup = self._setup
        known = [member.capacity.lanes for member in self._members if member.capacity]
        lanes = min(known, default=setup.lanes or (_EXPECTED_GPU_LANES if setup.device.gpu else 1))
        wanted = max(1, math.ceil(min(demand / lanes, self._width / lanes, self._most)))
        while len(self._members) < wanted:
            self._members.append(self._launch())
        idle = sorted((m for m in self._members if not m.trials), key=lambda member: bool(member.capacity))
        for member in idle[: len(self._members) - wanted]:
            self.remove(member)

    def score(self, job: Job, checkpoint: Checkpoint, frames: int | None) -> Predictions:
        """The predictions of a finished job on test, from whichever engine lives to give them."""
        for _ in range(_MAX_FAILED_STARTS):
            self.tend(1)
            while not self.ready:
                time.sleep(0.05)
                self.tend(1)
            member = self.ready[0]
            scored = member.actor.score.remote(job, checkpoint, frames)
            while not ray.wait([scored], timeout=1)[0]:  # A team's engine outlives its workers, and waits for more.
                self._look()
                self._watch()
            try:
                return ray.get(scored)
            except ray.exceptions.RayTaskError as error:
                raise error.cause from None
            except ray.exceptions.RayError:
                self.remove(member)
        raise UserError("The winner could not be scored: its worker died each time, most likely for lack of memory.")

    def remove(self, member: Member) -> None:
        if member in self._members:
            self._members.remove(member)
            ray.kill(member.actor)
            _withdraw(member)

    def stop(self) -> None:
        for member in self.ready:
            member.actor.stop.remote()

    def close(self) -> None:
        for member in list(self._members):
            self.remove(member)

    def _launch(self) -> Member:
        name = f"engine-{uuid.uuid4().hex[:12]}"
        device, workers = self._setup.device, self._setup.workers
        # An engine that leads a team holds no device, and stays beside the driver.
        options = device.options if workers == 1 else cluster.on_this_node() | {"num_cpus": 0, "memory": 0}
        actor = ray.remote(EngineActor).options(name=name, max_concurrency=2 * MAX_LANES + 8, **options).remote()
        if workers == 1:
            return Member(name, actor, actor.__ray_ready__.remote())
        group = ray.util.placement_group([device.resources] * workers, bundle_label_selector=[device.labels] * workers)
        return Member(name, actor, group.ready(), group)

    def _admit(self) -> None:
        opening = {member.awaited: member for member in self._members if not member.capacity}
        for reference in ray.wait(list(opening), num_returns=len(opening), timeout=0)[0] if opening else ():
            member = opening[reference]
            if not member.placed:
                _withdraw(member)
                member.placed, member.awaited = True, member.actor.open.remote(self._setup)
                continue
            try:
                member.capacity = capacity = ray.get(reference)
            except ray.exceptions.RayError as error:
                self.remove(member)
                cause = getattr(error, "cause", None)
                self._failed_starts += 1
                if isinstance(cause, UserError) or self._failed_starts >= _MAX_FAILED_STARTS:
                    raise UserError(f"A worker could not start: {cause or error}") from None
            else:
                self._failed_starts = 0
                self.devices.add(capacity.device)

    def _look(self) -> None:
        if time.monotonic() - self._looked_at > 2:
            self._looked_at = time.monotonic()
            device = self._setup.device
            self._count, ceiling = device.count(), device.ceiling()
            # Where the limit is unknown, asking for twice what there is lets the cluster keep doubling.
            self._most = int(ceiling if ceiling < math.inf else 2 * self._count) // self._setup.workers

    def _watch(self) -> None:
        """Say why nothing trains, and give up once the time is over and no worker is at hand."""
        now, device, workers = time.monotonic(), self._setup.device, self._setup.workers
        enough = self._count >= workers
        if enough and any(member.placed for member in self._members):
            self._served_at = now
        # Where the devices exist, either other jobs hold them or an engine's process is just starting.
        elif now > self._deadline and (not enough or self.unserved_seconds > _START_SECONDS):
            raise NoWorkerError(
                f"--time is over, and the search has had no worker for {self.unserved_seconds:.0f} s. "
                f"{device.waiting(workers)} That wait is not counted: run the same command again to continue."
            )
        if enough and self.ready:
            self._noted_at = now
        elif now - self._noted_at > _WAITING_NOTE_SECONDS:
            self._noted_at = now
            note(device.waiting(workers))


def _withdraw(member: Member) -> None:
    if member.group:
        ray.util.remove_placement_group(member.group)
        member.group = None
