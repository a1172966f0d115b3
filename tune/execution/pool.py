"""The workers of a search: as many as it can use and the cluster can give.

A worker that waits for resources is demand that the autoscaler sees, and takes a node as soon as it joins.
"""

import math
import time
import uuid
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import ray

from amc import cluster
from amc.cluster.ray_private import team_groups
from amc.data.dataset import MANIFEST
from amc.data.sharing import share
from amc.errors import UserError, WorkerLostError
from amc.runs.lock import IDENTITY
from amc.system.console import note
from amc.system.device import MAX_LANES
from amc.system.hangs import Patience, Stopwatch, beat, excused
from amc.workers.liveness import SILENT, Liveness
from amc.workers.resources import WAITING_NOTE_SECONDS, check_nodes_reach, choose_device
from amc.workers.worker import Setup, Status, Worker
from tune.execution.capacity import known, open_worker
from tune.execution.trainable import TRIAL_BYTES
from tune.execution.workload import Workload
from tune.strategies.budget import Capacity

_EXPECTED_GPU_LANES = 8
"""Until the first worker has measured it."""
_SECONDS_TO_REPAY = 180
"""A shorter search saves less time than compiling takes."""
_MAX_FAILED_STARTS = 5
_START_SECONDS = 30
_RELEASE_SECONDS = 5


class NoWorkerError(UserError):
    """The time is up, and the cluster gives the search no device."""


@dataclass(eq=False)
class Member:
    name: str
    actor: Any
    awaited: Any
    """The sign that it has been given its devices, and after that its capacity."""
    group: Any = None
    """A team's request for its devices, until the cluster has room for them."""
    placed: bool = False
    capacity: Capacity | None = None
    trials: dict[str, Stopwatch] = field(default_factory=dict)
    """Each with the time since Tune's process for it was last heard of."""
    closed: bool = False
    """To more trials."""
    spent: bool = False
    """It is to be replaced once its trials have left."""
    cause: str | None = None
    """Why it was removed, if its trials cannot know."""

    def __post_init__(self) -> None:
        self.status, self.liveness = Status(0, False, set()), Liveness(self.actor.status.remote, self._heard)

    def _heard(self, status: Status) -> None:
        self.status = status
        for key in status.asked_for & self.trials.keys():
            self.trials[key].reset()


class Pool:
    def __init__(self, workload: Workload, deadline: float = math.inf) -> None:
        """It checks that the cluster can give what the search needs. Workers are awaited until `deadline`."""
        placement, folder = workload.placement, workload.folder
        self._team, self._lanes = placement.workers, placement.per_device if placement.workers == 1 else 1
        width = min(placement.parallel or math.inf, max(workload.trials, workload.later_trials))
        device = choose_device(placement.device, self._team, at_once=max(1, width / (self._lanes or 1)))
        with excused():
            data = share(workload.dataset, folder, other_machines=cluster.joined())
        check_nodes_reach((folder, IDENTITY), (data.folder, MANIFEST))
        examples = tuple(map(workload.completed, workload.strategy.examples))
        compiled = examples if workload.seconds >= _SECONDS_TO_REPAY else ()
        team, patience = self._team if self._team > 1 else None, Patience.within(workload.seconds)
        self._setup = Setup(
            data=data, device=device, team=team, compiled_for=compiled, replaceable=True, patience=patience
        )
        timed = workload.seconds < math.inf
        self._open = partial(open_worker, folder.reached(), IDENTITY, examples[0], self._lanes, timed, self._team)
        self._width, self._deadline = min(width, max(1, cluster.this_node()[1]["memory"] // TRIAL_BYTES)), deadline
        self.capacity: Capacity | None = None
        """Of the worker that opened last."""
        self._noted_at = self._served_at = time.monotonic()
        self._members: list[Member] = []
        self._failed_starts = 0
        self._looked_at = -math.inf
        self._count = self._most = 0
        self._starved = False
        """Whether teams that have started wait for devices, and none has any."""
        self.devices: set[str] = set()

    @property
    def ready(self) -> list[Member]:
        return [member for member in self._members if member.capacity]

    @property
    def slots(self) -> int:
        return int(min(self._width, sum(member.capacity.lanes for member in self._members if member.capacity)))

    @property
    def unserved_seconds(self) -> float:
        """Since a worker last had its devices."""
        return time.monotonic() - self._served_at

    def vacancy(self, *, empty: bool = False) -> Member | None:
        """The least loaded worker that has a free lane."""
        if sum(len(member.trials) for member in self._members) >= self._width:
            return None
        open_ = (member for member in self._members if not (member.closed or member.spent))
        free = [m for m in open_ if m.capacity and len(m.trials) < (1 if empty else m.capacity.lanes)]
        return min(free, key=lambda member: len(member.trials), default=None)

    def tend(self, demand: float) -> None:
        """Admit the workers that have opened, and grow or shrink toward running `demand` trials at once."""
        self._admit()
        self._look()
        self._watch()
        known = [member.capacity.lanes for member in self._members if member.capacity]
        lanes = min(known, default=self._lanes or (_EXPECTED_GPU_LANES if self._setup.device.gpu else 1))
        wanted = max(1, math.ceil(min(demand / lanes, self._width / lanes, self._most)))
        while len(self._members) < wanted:
            self._members.append(self._launch())
        idle = sorted((m for m in self._members if not m.trials), key=lambda member: bool(member.capacity))
        for member in idle[: len(self._members) - wanted]:
            self.remove(member)

    def oversee(self, stalled: float = math.inf) -> list[str]:
        """Remove the workers that do not answer, or have `stalled` for that long. It must be called often.

        Returns the trials whose own process, Tune's, gives no sign of life.
        """
        beat()
        patience, neglected = self._setup.patience, []
        for member in [member for member in self._members if member.placed]:
            silent, status = member.liveness.silent_seconds(), member.status
            if silent > (patience.idle if member.capacity else patience.starting):
                self._failed_starts += not member.capacity
                self.remove(member, SILENT)
            elif silent + status.stalled_seconds > stalled or (status.lost and member.capacity and not member.trials):
                self.remove(member)
            neglected += [key for key, unheard in member.trials.items() if unheard.read() > patience.starting]
        if self._failed_starts >= _MAX_FAILED_STARTS:
            raise UserError(f"A worker could not start. {SILENT}")
        return neglected

    def any_worker(self) -> Member:
        """Once the trials have ended. It waits for one."""
        while True:
            self.oversee()
            self.tend(1)
            if self.ready:
                return self.ready[0]
            time.sleep(0.05)

    def answer(self, member: Member, call: Any) -> Any:
        """The result of a call to its actor."""
        while member in self._members and not ray.wait([call], timeout=0.5)[0]:
            self._look()  # A team's leader outlives its devices, and waits for more.
            self._watch()
            self.oversee()
        beat()
        try:
            return ray.get(call, timeout=1)
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except ray.exceptions.RayError:
            self.remove(member)
            raise WorkerLostError from None

    def free(self, member: Member, key: str) -> None:
        member.trials.pop(key, None)
        member.actor.drop.remote(key)
        member.closed = False
        if member.spent and not member.trials:
            self.remove(member)

    def remove(self, member: Member, cause: str | None = None) -> None:
        if member in self._members:
            member.cause = cause
            self._members.remove(member)
            ray.kill(member.actor)
            _withdraw(member)

    def stop(self) -> None:
        for member in self.ready:
            member.actor.stop.remote()
        self._open = partial(known, self.capacity) if self.capacity else self._open  # One more may have to score.

    def abandon(self) -> list[str]:
        """Remove the workers that still have trials, and return those."""
        busy = [member for member in self._members if member.trials]
        for member in busy:
            self.remove(member)
        return [key for member in busy for key in member.trials]

    def close(self) -> None:
        for member in list(self._members):
            self.remove(member)
        deadline = time.monotonic() + _RELEASE_SECONDS
        while self._team_groups() and time.monotonic() < deadline:
            time.sleep(0.1)

    def _launch(self) -> Member:
        name, device = f"worker-{uuid.uuid4().hex[:12]}", self._setup.device
        # A worker that leads a team holds no device, and stays beside the driver.
        options = cluster.on_this_node() | {"num_cpus": 0, "memory": 0} if self._setup.team else device.options
        actor = ray.remote(Worker).options(name=name, max_concurrency=2 * MAX_LANES + 8, **options).remote(self._setup)
        group = self._setup.team and device.request(self._team)
        return Member(name, actor, group.ready() if group else actor.__ray_ready__.remote(), group)

    def _admit(self) -> None:
        opening = {member.awaited: member for member in self._members if not member.capacity}
        for reference in ray.wait(list(opening), num_returns=len(opening), timeout=0)[0] if opening else ():
            member = opening[reference]
            if not member.placed:
                _withdraw(member)
                member.placed, member.awaited = True, member.actor.call.remote(self._open)
                continue
            try:
                self.capacity = member.capacity = capacity = ray.get(reference)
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
            self._most = int(ceiling if ceiling < math.inf else 2 * self._count) // self._team
            self._starved = set(self._team_groups()) == {False}

    def _team_groups(self) -> list[bool]:
        """Whether each team's request has its devices. Those of teams that have died are withdrawn."""
        groups = list(team_groups()) if self._setup.team else []
        for each in groups:
            if each.orphaned:
                ray.util.remove_placement_group(each.group)
        return [each.placed for each in groups if not each.orphaned]

    def _watch(self) -> None:
        """Say why nothing trains, and give up once the time is over and no worker is at hand."""
        now, device, workers = time.monotonic(), self._setup.device, self._team
        enough = self._count >= workers
        if enough and not self._starved and any(member.placed for member in self._members):
            self._served_at = now
        # Where the devices exist, either other jobs hold them or a worker's process is just starting.
        elif now > self._deadline and (not enough or self.unserved_seconds > _START_SECONDS):
            raise NoWorkerError(
                f"--time is over, and the search has had no worker for {self.unserved_seconds:.0f} s. "
                f"{device.waiting(workers)} That wait is not counted: run the same command again to continue."
            )
        if enough and not self._starved and self.ready:
            self._noted_at = now
        elif now - self._noted_at > WAITING_NOTE_SECONDS:
            self._noted_at = now
            note(device.waiting(workers))


def _withdraw(member: Member) -> None:
    if member.group:
        ray.util.remove_placement_group(member.group)
        member.group = None
