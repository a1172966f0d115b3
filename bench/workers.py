"""Two workers against one: `python -m bench.workers`. Test accuracy of a small CTGNet over three seeds."""

import statistics
import tempfile

import amc
from amc import cluster

_SETTINGS = {"width": 32, "sage_layers": 2, "encoder_layers": 1, "lr": 5e-3}

if __name__ == "__main__":
    with cluster.session(), tempfile.TemporaryDirectory() as folder:
        dataset = amc.synthesize("2016a", per_cell=100)
        for workers in (1, 2):
            runs = [
                amc.train(
                    "ctgnet",
                    dataset,
                    f"{folder}/{workers}-{seed}",
                    epochs=4,
                    settings=_SETTINGS,
                    seed=seed,
                    workers=workers,
                )
                for seed in range(3)
            ]
            scores = [100 * run.summary["test_accuracy"] for run in runs]
            speed = statistics.median(run.history.frames_per_second.median() for run in runs)
            print(f"{workers}: {statistics.mean(scores):.2f} ± {statistics.stdev(scores):.2f}%, {speed:,.0f} frames/s")
