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


@dataclass
class Member:
    name: str
    actor: Any
    opening: Any
    capacity: Capacity | None = None
    trials: set[str] = field(default_factory=set)


class Pool:
    def __init__(self, setup: Setup, width: float) -> None:
        """`width` is the most trials that may run at once."""
        self._setup, self._width = setup, width
        self._noted_at = time.monotonic()
        self._members: list[Member] = []
        self._failed_starts = 0
        self._looked_at = -math.inf
        self._most = 0
        self.devices: set[str] = set()

    @property
    def ready(self) -> list[Member]:
        return [member for member in self._members if member.capacity]

    @property
    def slots(self) -> int:
        return int(min(self._width, sum(member.capacity.lanes for member in self._members if member.capacity)))

    def vacancy(self) -> Member | None:
        """The least loaded engine that has a free lane."""
        if sum(len(member.trials) for member in self._members) >= self._width:
            return None
        free = [m for m in self._members if m.capacity and len(m.trials) < m.capacity.lanes]
        return min(free, key=lambda member: len(member.trials), default=None)

    def tend(self, demand: float) -> None:
        """Admit the engines that have opened, and grow or shrink toward running `demand` trials at once."""
        self._admit()
        setup = self._setup
        if self.ready:
            self._noted_at = time.monotonic()
        elif time.monotonic() - self._noted_at > _WAITING_NOTE_SECONDS:
            self._noted_at = time.monotonic()
            note(setup.device.waiting(setup.workers))
        known = [member.capacity.lanes for member in self._members if member.capacity]
        lanes = min(known, default=setup.lanes or (_EXPECTED_GPU_LANES if setup.device.gpu else 1))
        wanted = max(1, math.ceil(min(demand / lanes, self._width / lanes, self._most_engines())))
        while len(self._members) < wanted:
            self._members.append(self._launch())
        idle = sorted((m for m in self._members if not m.trials), key=lambda member: bool(member.capacity))
        for member in idle[: len(self._members) - wanted]:
            self.remove(member)

    def score(self, job: Job, checkpoint: Checkpoint, frames: int | None) -> Predictions:
        """The predictions of a finished job on test, from whichever engine lives to give them."""
        for _ in range(_MAX_FAILED_STARTS):
            while not self.ready:
                self.tend(1)
                time.sleep(0.05)
            member = self.ready[0]
            try:
                return ray.get(member.actor.score.remote(job, checkpoint, frames))
            except ray.exceptions.RayTaskError as error:
                raise error.cause from None
            except ray.exceptions.RayError:
                self.remove(member)
        raise UserError("The winner could not be scored: its worker died each time, most likely for lack of memory.")

    def remove(self, member: Member) -> None:
        if member in self._members:
            self._members.remove(member)
            ray.kill(member.actor)

    def stop(self) -> None:
        for member in self.ready:
            member.actor.stop.remote()

    def close(self) -> None:
        for member in list(self._members):
            self.remove(member)

    def _launch(self) -> Member:
        name = f"engine-{uuid.uuid4().hex[:12]}"
        if self._setup.workers > 1:  # An engine that leads a team holds no device, and stays beside the driver.
            options = cluster.on_this_node() | {"num_cpus": 0, "memory": 0}
        else:
            options = self._setup.device.options
        actor = ray.remote(EngineActor).options(name=name, max_concurrency=2 * MAX_LANES + 8, **options).remote()
        return Member(name, actor, actor.open.remote(self._setup))

    def _admit(self) -> None:
        opening = {member.opening: member for member in self._members if not member.capacity}
        for reference in ray.wait(list(opening), num_returns=len(opening), timeout=0)[0] if opening else ():
            member = opening[reference]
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

    def _most_engines(self) -> int:
        if time.monotonic() - self._looked_at > 2:
            self._looked_at = time.monotonic()
            device = self._setup.device
            ceiling = device.ceiling()
            # Where the limit is unknown, asking for twice what there is lets the cluster keep doubling.
            self._most = int(ceiling if ceiling < math.inf else 2 * device.count()) // self._setup.workers
        return self._most
