"""`amc.predict` against the Plain model: `python -m bench.prediction [MODEL]...`.

Both read one raw capture and write a table. Plain is eager, uses all cores, and gets the best of three batch sizes.
Latency is the median for one frame on one core.
"""

import statistics
import tempfile
import time
from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import amc
from amc.deploy.export import onnx_session
from amc.storage import Folder
from amc.system.device import one_thread
from bench.plain_baselines import PLAIN

_CLASSES = [f"class {number}" for number in range(11)]


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


@torch.no_grad()
def _plain(network: torch.nn.Module, length: int, batch: int, capture: Path, out: Path) -> None:
    frames = torch.from_numpy(np.fromfile(capture, np.float32)).view(-1, length, 2).mT.contiguous()
    frames /= (2 * frames.square().mean((1, 2), keepdim=True)).sqrt()
    confidence, predicted = torch.cat([network(iq).softmax(1) for iq in frames.split(batch)]).max(1)
    columns = {"predicted": np.array(_CLASSES)[predicted], "confidence": confidence}
    pd.DataFrame({"start": length * np.arange(len(frames)), **columns}).to_parquet(out)


def _latency(call: Callable[[], object]) -> str:
    with torch.inference_mode(), one_thread():
        return f"{1e3 * statistics.median(_seconds(call) for _ in range(50)):.2f}"


def _row(model: str, length: int, seconds: float, folder: Path, onnx: bool) -> str:
    classifier, capture, out = (
        amc.Classifier(model, {}, length, _CLASSES).eval(),
        folder / "a.cf32",
        folder / "a.parquet",
    )
    classifier.save(Folder.at(folder))
    network, frame = PLAIN[model](classifier.config, length, len(_CLASSES)).eval(), torch.randn(1, 2, length)
    ours = partial(amc.predict, folder, capture, out, front_end="none")
    plains = [partial(_plain, network, length, samples // length, capture, out) for samples in (2**12, 2**14, 2**16)]
    count = 2**16 // length
    for _ in range(2):
        torch.randn(count, length, 2).numpy().tofile(capture)
        count = max(2**16 // length, int(count * seconds / min(_seconds(ours) for _ in range(2))))
    torch.randn(count, length, 2).numpy().tofile(capture)
    sides = min(plains, key=_seconds), ours
    theirs, mine = count / np.median([[_seconds(side) for side in sides] for _ in range(3)], 0)
    latencies = [_latency(partial(network, frame)), _latency(partial(classifier, frame))]
    if onnx:
        amc.export(folder, folder / "a.onnx")
        session = onnx_session((folder / "a.onnx").read_bytes(), threads=1)
        latencies.append(_latency(partial(session.run, None, {"iq": frame.numpy()})))
    return f"| {model} | {length} | {theirs:,.0f} | {mine:,.0f} | {mine / theirs:.2f} | {' | '.join(latencies)} |"


def main(models: list[str], lengths: list[int], seconds: float, onnx: bool) -> None:
    print("| Model | Samples | Plain, frames/s | Ours | Ratio | Latency, ms: Plain | Ours |" + " ONNX |" * onnx)
    with tempfile.TemporaryDirectory() as folder:
        for model in models:
            for length in lengths:
                print(_row(model, length, seconds, Path(folder), onnx), flush=True)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["lagnet", "ctgnet", "fct"])
    parser.add_argument("--lengths", nargs="+", type=int, default=[128, 1024])
    parser.add_argument("--seconds", type=float, default=0.7, help="that ours should take for the capture")
    parser.add_argument("--no-onnx", dest="onnx", action="store_false")
    main(**vars(parser.parse_args()))
