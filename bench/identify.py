"""How well and how fast `amc identify` works: `python -m bench.identify scenes|unknown|captures|speed|example`."""

import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import amc
from amc.dsp.front_end.finding import find_signals
from amc.dsp.front_end.signal import Signal
from bench.scenes import NOISES, Placed, noise, placed, scene

_EXAMPLE = [
    Placed("QPSK", 0, 65_536, -0.3, 0.12, 20),
    Placed("2FSK", 6_000, 22_000, 0.05, 0.1, 22),
    Placed("OOK-PULSED", 34_000, 26_000, -0.08, 0.03, 25),
    Placed("OFDM", 20_000, 30_000, 0.32, 0.14, 18),
    Placed("BPSK", 42_000, 20_000, 0.12, 0.06, 16),
]


def _found(capture: np.ndarray) -> list[Signal]:
    return list(find_signals(lambda start, count: capture[start : start + count], range(len(capture))))


def scenes(count: int = 300, first: int = 10_000) -> None:
    hits, extra, rng = [], 0, np.random.default_rng(first)
    for capture, truths in map(scene, range(first, first + count)):
        found = _found(capture)
        hits += [any(map(truth.matches, found)) for truth in truths]
        extra += sum(not any(truth.matches(each) for truth in truths) for each in found)
    print(f"Found {np.mean(hits):.1%} of {len(hits)} signals in {count} scenes, and {extra} pieces or others.")
    for kind in NOISES:
        sizes = [2**power for power in range(13, 23)] * 4
        false = sum(len(_found(noise(rng, size, kind))) for size in sizes)
        print(f"{false} false signals in {sum(sizes):,} samples of {kind} noise.")


def unknown(model: str, *unseen: str) -> None:
    """For a model from `python -m amc.pretrain --without` those classes. Only signals that are found count."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        truths = {}
        for seed in range(20_000, 20_300):
            capture, truths[f"{seed}.cf32"] = scene(seed)
            capture.tofile(f"{folder}/{seed}.cf32")
        for row in amc.identify(folder, model=model).itertuples():
            bursts = np.array([[row.start, row.start + row.samples]])
            found = Signal(bursts=bursts, centre=row.centre, bandwidth=row.bandwidth, power=1, noise=1)
            rows += [(truth.name, row.predicted) for truth in truths[row.recording] if truth.matches(found)]
    table = pd.DataFrame(rows, columns=["true", "predicted"])
    called, new = table.predicted == "unknown", table.true.isin(unseen)
    print(called[new].groupby(table.true).agg(["sum", "size"]).to_string())
    print(f"Unknown: {called[new].mean():.1%} of {new.sum()} unseen signals, {called[~new].mean():.1%} of the others.")


def captures(folder: str, model: str = "general") -> None:
    """Each recording lies in a folder named for its family or class, and is judged by its signal of the most energy."""
    table = amc.identify(folder, model=model)
    table["energy"] = 10 ** (table.snr / 10) * table.bandwidth * table.samples
    main = table.loc[table.groupby("recording").energy.idxmax()]
    true = main.recording.str.split("/").str[0]
    main = main.assign(
        true=true, right=(main.predicted == true) | (main.family == true) & (main.predicted != "unknown")
    )
    print(main[~main.right][["recording", "snr", "predicted", "confidence"]].to_string())
    print(main.groupby("true").right.agg(["sum", "size"]).to_string())
    print(
        main.groupby(pd.cut(main.family_confidence.fillna(main.confidence), [0, 0.5, 0.9, 1.01])).right.agg(
            ["sum", "size"]
        )
    )


def example(out: str, busy: float = 1.0, samples: int = 2**16) -> None:
    """A capture with five signals, as 8-bit samples. It repeats, with noise in between, to any length."""
    rng = np.random.default_rng(0)
    block = noise(rng, int(2**16 / busy))
    for signal in _EXAMPLE:
        placed(rng, block, signal)
    content = (3 * block).view(np.float32).round().clip(-127, 127).astype(np.int8).tobytes()
    with Path(out).open("wb") as file:
        for _ in range(max(1, samples // len(block))):
            file.write(content)


def speed(*megabytes: str) -> None:
    """The whole command, on captures of which a tenth is busy. Its baseline is a command that only reads them."""
    for size in map(float, megabytes or ("0.2", "100", "1000")):
        with tempfile.TemporaryDirectory() as folder:
            example(file := f"{folder}/capture.cs8", 0.1 if size > 2 else 1, int(size * 5e5))
            began = time.monotonic()
            subprocess.run(["cksum", file], check=True, capture_output=True)
            reading, peak = time.monotonic() - began, 0
            process = psutil.Popen([sys.executable, "-m", "amc", "identify", file], stdout=subprocess.DEVNULL)
            while process.poll() is None:
                peak = max(peak, process.memory_info().rss)
                time.sleep(0.05)
            seconds, samples = time.monotonic() - began - reading, Path(file).stat().st_size / 2
        print(
            f"{size:g} MB: {seconds:.1f} s, {samples / seconds / 1e6:.1f} million samples a second, "
            f"{peak / 1e6:.0f} MB of memory. Reading it takes {reading:.2f} s."
        )


if __name__ == "__main__":
    works = {work.__name__: work for work in (scenes, unknown, captures, speed, example)}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=works)
    parser.add_argument("arguments", nargs="*")
    given = parser.parse_args()
    works[given.work](*given.arguments)
