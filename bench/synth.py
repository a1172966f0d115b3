"""The general set: `python -m bench.synth speed`, and `python -m bench.synth confusion`. Both use one thread."""

import itertools
import time
from argparse import ArgumentParser
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from amc.data.synth.general import CLASSES, FAMILIES, IMPAIRMENTS, make_batch
from amc.dsp.chain import Impairments
from amc.dsp.draws import Range
from amc.models import MODELS, configure
from amc.models.classifier import GENERAL, Classifier
from amc.system.device import gains_from_bfloat16
from amc.system.memory import keep_freed_memory

_BATCH, _LENGTHS = 128, (128, 1024)
_EVERY = replace(IMPAIRMENTS, snr=Range(0, 30))
_STAGES = "clock_offset echo fading phase_noise carrier_offset snr filter_width iq_imbalance dc_offset clipping"


class _LagNet:
    """The default LagNet, with a bare AdamW step."""

    def __init__(self, length: int) -> None:
        self.network = MODELS["lagnet"](configure("lagnet", {}, length), length, len(CLASSES))
        self.optimizer = torch.optim.AdamW(self.network.parameters(), fused=True)
        self.bfloat16 = gains_from_bfloat16(torch.device("cpu"))

    def step(self, iq: Tensor, labels: Tensor) -> None:
        self.optimizer.zero_grad()
        with torch.autocast("cpu", enabled=self.bfloat16):
            logits = self.network(iq)
        nn.functional.cross_entropy(logits.float(), labels).backward()
        self.optimizer.step()


def _seconds(work: Callable[[], object], repeats: int = 9) -> float:
    """The median CPU time."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return float(np.median(times))


def speed() -> None:
    for length, frames in itertools.product(_LENGTHS, (128, 1024, 4096)):
        rate = frames / _seconds(partial(make_batch, frames, 0, length=length), 3)
        print(f"{rate:8,.0f} frames/s of {length} samples, in batches of {frames}")
    batches = [[torch.from_numpy(part) for part in make_batch(_BATCH, 0, length=n)[:2]] for n in _LENGTHS]
    steps = [_seconds(partial(_LagNet(iq.shape[2]).step, iq, labels)) for iq, labels in batches]
    cases = {"to complex and back": Impairments()}
    cases |= {name: Impairments(**{name: getattr(_EVERY, name)}) for name in _STAGES.split()}
    cases |= {"snr with noise_width": Impairments(snr=_EVERY.snr, noise_width=Range(0.2, 1)), "all": _EVERY}
    print(
        "\n| ms, and share of a step | " + " | ".join(f"{_BATCH} x {n}" for n in _LENGTHS) + " |\n" + "| --- " * 3 + "|"
    )
    print("| LagNet's step | " + " | ".join(f"{1e3 * step:.1f}" for step in steps) + " |")
    for name, impair in cases.items():
        costs = [_seconds(partial(impair, iq), 25) for iq, _ in batches]
        cells = [f"{1e3 * cost:.2f} ({cost / step:.0%})" for cost, step in zip(costs, steps, strict=True)]
        print(f"| {name} | {' | '.join(cells)} |")


def confusion() -> None:
    """Score `general` at 20 dB and above, and list the pairs of classes that are hardest to tell apart."""
    model = Classifier.load(GENERAL)
    frames, truth, _ = make_batch(200 * len(CLASSES), 0, length=model.length, snrs=(20, 24, 28, 32))
    with torch.no_grad():
        logits = torch.cat([model(part) for part in torch.from_numpy(frames).split(64)]).numpy()
    named, families = logits.argmax(1), np.array(list(FAMILIES.values()))
    print(f"{np.mean(named == truth):.1%} of classes,", end=" ")
    print(f"and {np.mean(families[named] == families[truth]):.1%} of families.\n\nEach row of the confusion matrix:")
    for label, name in enumerate(CLASSES):
        shares = np.bincount(named[truth == label], minlength=len(CLASSES)) / np.sum(truth == label)
        print(
            f"{name:>13}: "
            + ", ".join(f"{CLASSES[n]} {shares[n]:.0%}" for n in np.argsort(-shares) if shares[n] > 0.05)
        )
    pairs = []
    for a, b in itertools.combinations(range(len(CLASSES)), 2):
        right = [np.mean(logits[truth == one, one] > logits[truth == one, other]) for one, other in ((a, b), (b, a))]
        pairs.append((float(np.mean(right)), CLASSES[a], CLASSES[b]))
    print(f"\nOf {len(pairs)} pairs, those under 75% in a choice of two, where chance is 50 ± 2.5%:")
    print("\n".join(f"{right:6.1%} {a} and {b}" for right, a, b in sorted(pairs) if right < 0.75))


if __name__ == "__main__":
    works: dict[str, Callable[[], None]] = {"speed": speed, "confusion": confusion}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=works)
    torch.set_num_threads(1)
    keep_freed_memory()
    works[parser.parse_args().work]()
