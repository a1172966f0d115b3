"""Every GPU figure, in about two hours: `CUDA_VISIBLE_DEVICES=0 python -m bench.gpu`."""

import subprocess
import sys

import torch

RUNS = (
    "bench.training",
    "bench.curves --paper --per-cell 200 --epochs 10",
    "bench.search ctgnet --per-cell 1000 --trials 100000 --epochs 4 --seconds 600 --expert",
    "bench.search fct --per-cell 256 --trials 100000 --epochs 4 --seconds 600",
)

if __name__ == "__main__":
    if torch.cuda.device_count() != 1:
        sys.exit(f"This needs exactly one visible GPU, and there are {torch.cuda.device_count()}.")
    for run in RUNS:  # Each in its own process, so that none holds the GPU's memory from the next.
        print(f"\n$ python -m {run}", flush=True)
        subprocess.run([sys.executable, "-m", *run.split()], check=True)
