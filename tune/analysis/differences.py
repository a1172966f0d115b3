"""What retrained configurations show: their means, their differences, and which of those are noise."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from amc.data.dataset import NOT_RADIOML
from amc.data.splits import sides
from amc.models import short_name
from amc.reports.document import Document, Picture, Table
from amc.reports.plotting import WINNER, label, panels
from amc.reports.text import for_matplotlib
from tune.analysis.intervals import Estimate, Sample

_LEVEL = 0.95
_FORMATS = {
    **dict.fromkeys(("search_val_accuracy", "val_accuracy", "test_accuracy", "test_low", "test_high"), ".2%"),
    **dict.fromkeys(("difference", "low", "high"), "+.2%"),
}


@dataclass(frozen=True)
class Tested:
    """A configuration, on each fresh seed."""

    name: str
    model: str
    val_accuracy: float
    hits: np.ndarray
    """(seeds, test frames)"""


@dataclass(frozen=True)
class Confirmed:
    chosen: Tested
    reference: Tested | None
    finalists: list[dict[str, Any]]
    start_won: bool


def confirmation_report(
    names: list[str], confirmed: list[Confirmed], summary: dict[str, Any], seeds: list[int], sample: Sample
) -> Document:
    tested = [each for run in confirmed for each in (run.chosen, run.reference) if each]
    estimates = [Estimate.of(each.hits, _LEVEL, sample) for each in tested]
    scores = pd.DataFrame(
        {
            "configuration": each.name,
            "model": short_name(each.model),
            "seeds": len(seeds),
            "val_accuracy": each.val_accuracy,
            "test_accuracy": estimate.mean,
            "test_low": max(0, estimate.low),
            "test_high": min(1, estimate.high),
        }
        for each, estimate in zip(tested, estimates, strict=True)
    )
    rivals = list(itertools.combinations([run.chosen for run in confirmed], 2))
    pairs = [(run.chosen, run.reference, _LEVEL) for run in confirmed if run.reference]
    pairs += [(a, b, 1 - (1 - _LEVEL) / len(rivals)) for a, b in rivals]  # Bonferroni's correction
    differences, findings = [], []
    for a, b, level in pairs:
        gap = Estimate.of(a.hits - b.hits, level, sample)
        differences.append(
            {"first": a.name, "second": b.name, "difference": gap.mean, "low": gap.low, "high": gap.high}
            | {"within_noise": gap.within_noise}
        )
        meaning = (
            "The difference is within noise"
            if gap.within_noise
            else f"The {'first' if gap.mean > 0 else 'second'} is better"
        )
        findings.append(
            f"{a.name} against {b.name}: {100 * gap.mean:+.2f} points "
            f"({level:.1%} interval {100 * gap.low:+.2f} to {100 * gap.high:+.2f}). {meaning}."
        )
    findings += [
        f"The search found nothing better than its start, {run.chosen.name}." for run in confirmed if run.start_won
    ]
    if np.ptp(sample.weights):
        findings.append("The classes are unbalanced, so each accuracy here weighs them equally.")
    findings += sides.describe(summary)
    if summary["dataset"]["synthetic"]:
        findings.append(f"This is {NOT_RADIOML}.")
    parts: list[Table | Picture] = [Table("scores", "Means over fresh seeds", scores, _FORMATS), _intervals(scores)]
    if differences:
        parts.append(Table("differences", "Paired differences on test", pd.DataFrame(differences), _FORMATS))
    rows = [row for run in confirmed for row in run.finalists]
    return Document(
        title=f"Confirming {' and '.join(names)} on {summary['dataset']['name']}",
        findings=findings,
        parts=[*parts, Table("finalists", "Finalists, in the search and on fresh seeds", pd.DataFrame(rows), _FORMATS)],
        method=[
            f"Seeds {', '.join(map(str, seeds))}. The finalist with the best mean validation accuracy was chosen, "
            f"and then scored on all {tested[0].hits.shape[1]:,} test frames.",
            f"An interval covers the choice of seeds and the sample of {sample.groups.max() + 1:,} independent test "
            "frames or groups, at 95%. Differences are paired by seed and frame. "
            "Those between runs are widened so that all of them hold together.",
        ],
    )


def _intervals(scores: pd.DataFrame) -> Picture:
    figure, (axes,) = panels(1, 1, (9, 1.2 + 0.35 * len(scores)), left=3.2)
    margins = [scores.test_accuracy - scores.test_low, scores.test_high - scores.test_accuracy]
    axes.errorbar(100 * scores.test_accuracy, scores.index, xerr=100 * np.array(margins), fmt="o", color=WINNER)
    axes.set_yticks(scores.index, scores.configuration.map(for_matplotlib))
    axes.set_ylim(len(scores) - 0.5, -0.5)
    label(axes, "test accuracy (%)", "", percent=False)
    return Picture("intervals", "Test accuracy, with 95% intervals", figure)
