"""How a classifier bears a receiver that is tuned or clocked a little differently."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from amc.data.batches import Feed
from amc.data.source import Ids, spans
from amc.data.splits.balance import thin_evenly
from amc.dsp import impairments
from amc.dsp.signals import as_complex, as_iq
from amc.evaluation.scoring import scoring_batch
from amc.models.classifier import Classifier

Fault = Callable[[Tensor, Tensor], Tensor]
FAULTS: dict[str, tuple[Fault, tuple[float, ...]]] = {
    "carrier_offset": (impairments.offset_carrier, (0, 0.002, 0.005, 0.01, 0.02, 0.05)),
    "rate_error": (impairments.offset_clock, (-0.25, -0.1, 0, 0.1, 0.25)),
}
"""Each with its amounts: in cycles per sample, and as a share of the rate."""
_FEWEST_FRAMES, _MOST_FRAMES, _SHARE = 64, 400, 0.07


def scored_frames(count: int) -> int:
    """How many frames `robustness` classifies, given that many."""
    return _sample_size(count) * (1 + sum(amount != 0 for _, amounts in FAULTS.values() for amount in amounts))


def _sample_size(count: int) -> int:
    return min(_MOST_FRAMES, max(int(_SHARE * count), _FEWEST_FRAMES))


def robustness(classifier: Classifier, feed: Feed, ids: Ids) -> dict[str, list]:
    """The columns `fault`, `amount`, `accuracy` and `frames`, from a sample of the clearer half of `ids`."""
    dataset, count = feed.dataset, _sample_size(len(ids))
    if dataset.snr_levels:
        ids = ids[dataset.snrs[ids] >= np.median(dataset.snrs[ids])]
    ids = thin_evenly(ids, count, dataset.labels)
    frames = torch.from_numpy(dataset.frames(ids))
    signs = 1 - 2 * (torch.arange(len(ids))[:, None] % 2)

    @torch.no_grad()
    def accuracy(iq: Tensor) -> float:
        parts = (iq[span].to(feed.device) for span in spans(len(iq), scoring_batch(classifier, feed.device)))
        return float(
            np.mean(torch.cat([classifier(part).argmax(1) for part in parts]).cpu().numpy() == dataset.labels[ids])
        )

    rows, plain = [], accuracy(frames)
    for name, (fault, amounts) in FAULTS.items():
        for amount in amounts:
            each = amount * (signs if min(amounts) == 0 else signs.abs()).float()  # An offset goes either way.
            rows.append(
                (name, float(amount), accuracy(as_iq(fault(as_complex(frames), each))) if amount else plain, len(ids))
            )
    return dict(zip(("fault", "amount", "accuracy", "frames"), map(list, zip(*rows, strict=True)), strict=True))
