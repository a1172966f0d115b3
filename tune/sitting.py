"""One sitting of a study: Ray, the engines and the coordinator, from the first trial to the last."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from amc import cluster
from amc.data.dataset import MANIFEST
from amc.data.sharing import share
from amc.errors import StorageError
from amc.runs.claim import IDENTITY
from amc.signals import on_interrupt
from tune.experiment import Experiment, Limits, Placement
from tune.ledger import Ledger
from tune.view import View

if TYPE_CHECKING:
    from tune.pool import Pool

_SECONDS_TO_REPAY = 180
"""A shorter search saves less time than compiling takes."""


@contextmanager
def sitting(experiment: Experiment, limits: Limits, placement: Placement, ledger: Ledger) -> Iterator["Pool"]:
    """Run the trials, and then yield the engines, which can still score them."""
    with cluster.connect():
        # These import Ray, which must wait until its environment is set.
        from tune.coordinator import Coordinator
        from tune.pool import NoWorkerError
        from tune.scheduling import run_trials

        with closing(_pool(experiment, limits, placement, ledger.deadline(limits.seconds))) as pool:
            try:
                with View(ledger.study, limits, experiment.strategy.searched) as view:
                    coordinator = Coordinator(experiment, limits, ledger, pool, view)
                    with on_interrupt(lambda: coordinator.abort(KeyboardInterrupt())):
                        coordinator.tick()
                        run_trials(coordinator)
                        _publish_last(ledger, coordinator.problem)
                if not ledger.study.leaders():
                    raise ledger.no_winner()
                yield pool
            except NoWorkerError as error:
                ledger.refund(pool.unserved_seconds)  # Or the same command would have no time left to continue in.
                _publish_last(ledger, error)


def _pool(experiment: Experiment, limits: Limits, placement: Placement, deadline: float) -> "Pool":
    """Once it is known that the cluster can give what the search needs, and can reach its storage."""
    from amc.resources import check_nodes_reach, choose_device
    from tune.engine import Setup
    from tune.pool import Pool
    from tune.scheduling import most_trials

    width = min(placement.parallel or math.inf, limits.trials)
    lanes = placement.per_device if placement.workers == 1 else 1
    examples = experiment.strategy.examples
    setup = Setup(
        folder=experiment.folder.reached(),
        device=choose_device(placement.device, placement.workers, at_once=max(1, width / (lanes or 1))),
        data=share(experiment.dataset, experiment.folder, other_machines=cluster.joined()),
        workers=placement.workers,
        paper=experiment.job(experiment.strategy.reference),
        lanes=lanes,
        compiled_for=tuple(map(experiment.job, examples if limits.seconds >= _SECONDS_TO_REPAY else ())),
        timed=limits.seconds < math.inf,
    )
    check_nodes_reach((experiment.folder, IDENTITY), (setup.data.folder, MANIFEST))
    return Pool(setup, min(width, most_trials()), deadline)


def _publish_last(ledger: Ledger, problem: BaseException | None) -> None:
    try:
        ledger.publish()
    except StorageError:
        if problem is None:
            raise
    if problem:
        raise problem
