"""Running a strategy's trials with Ray Tune."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from amc import cluster

if TYPE_CHECKING:
    from tune.execution.pool import Pool
    from tune.execution.writer import RunWriter


@contextmanager
def run_trials(writer: "RunWriter") -> Iterator["Pool"]:
    """Run the trials, and then yield the workers, which can still score them."""
    with cluster.connect():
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
