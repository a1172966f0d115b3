"""Running a strategy's trials with Ray Tune."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from amc import cluster
from amc.system.hangs import Patience, guard
from amc.system.signals import interruption

if TYPE_CHECKING:
    from tune.execution.pool import Pool
    from tune.execution.writer import RunWriter


@contextmanager
def run_trials(writer: RunWriter) -> Iterator[Pool]:
    """Run the trials, and then yield the workers, which can still score them."""

    def overdue() -> bool:
        return writer.seconds > writer.workload.seconds or interruption().is_set()

    # The workers are watched by this process. Once it is time to end, so is this process itself.
    patience = Patience.within(writer.workload.seconds)
    with guard(replace(patience, idle=patience.starting, busy=patience.starting), overdue), cluster.connect():
        # These import Ray, which must wait until its environment is set.
        from tune.execution.pool import NoWorkerError, Pool
        from tune.execution.tuner import fit

        with closing(Pool(writer.workload, writer.deadline())) as pool:
            try:
                fit(writer, pool)
                if not writer.study.leaders:
                    raise writer.no_winner()
                yield pool
            except NoWorkerError as error:
                writer.refund(pool.unserved_seconds)  # Or the same command would have no time left to continue in.
                writer.publish_last(error)
