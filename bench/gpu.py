"""Every GPU figure, in about two hours: `CUDA_VISIBLE_DEVICES=0 python -m bench.gpu`.

`--quick` takes under eight minutes, and needs neither Ray nor Optuna. On a CPU it rehearses at a small size.
"""

import subprocess
import sys
import time
from argparse import ArgumentParser

import torch

QUICK = {
    "bench.training --papers": "--seconds 0.3",
    "bench.packed ctgnet": "--trials 4 --per-cell 10 --steps 4 --plain-steps 4 --epochs 3",
    "bench.packed fct --per-cell 100": "--trials 4 --per-cell 2 --steps 4 --plain-steps 4 --epochs 3",
    "bench.curves --per-cell 100 --epochs 4": "--per-cell 10 --epochs 2",
}
"""Each with the options that shrink it for a CPU."""
LONG = (
    "bench.training",
    "bench.curves --paper --per-cell 200 --epochs 10",
    "bench.search ctgnet --per-cell 1000 --trials 100000 --epochs 4 --seconds 600 --expert",
    "bench.search fct --per-cell 256 --trials 100000 --epochs 4 --seconds 600",
)
_QUICK_SECONDS = 470


def main(quick: bool) -> None:
    deadline, gpus, failed = time.monotonic() + _QUICK_SECONDS, torch.cuda.device_count(), False
    if not quick and gpus != 1:
        sys.exit(f"This needs exactly one visible GPU, and there are {gpus}.")
    runs = [run if gpus else f"{run} {small}" for run, small in QUICK.items()]
    for run in runs if quick else [*runs, *LONG]:  # Each in its own process, so that none spoils the next.
        print(f"\n$ python -m {run}", flush=True)
        try:
            limit = deadline - time.monotonic() if quick else None
            subprocess.run([sys.executable, "-m", *run.split()], check=True, timeout=limit)
        except subprocess.SubprocessError as error:
            print(error, flush=True)
            failed = True
    sys.exit(failed)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    main(**vars(parser.parse_args()))
