"""Configurations that were each trained and tested on the same seeds: their means, spreads and differences."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from amc.data.dataset import NOT_RADIOML
from amc.data.splits import sides
from amc.reports import scores
from amc.reports.document import Picture
from amc.reports.tables import Column, Table
from amc.runs.run import Run
from tune.analysis.intervals import Estimate, Sample

LEVEL = 0.95
_MOST_PAIRS = 10
SCORES = (
    Column.percent("test_accuracy", "Accuracy", best="max", spread="test_std"),
    Column.percent("test_low", "Interval", up_to="test_high"),
    Column.percent("test_f1", "F1", best="max"),
)
_DIFFERENCES = (
    Column("first", "First"),
    Column("second", "Second"),
    Column("difference", "Gap", "+.1f", "points", 100),
    Column("low", "Interval", "+.1f", "points", 100, up_to="high"),
    Column("reading", "Better"),
)


@dataclass(frozen=True)
class Tested:
    name: str
    runs: Sequence[Run]
    """One for each seed."""

    @cached_property
    def hits(self) -> np.ndarray:
        """(seeds, test frames)"""
        return np.array([(run.predictions.true == run.predictions.predicted) for run in self.runs], np.float32)

    def mean(self, name: str) -> float:
        return float(np.mean([run.summary[name] for run in self.runs]))

    def scores(self, sample: Sample) -> dict[str, Any]:
        """One seed has no spread and no interval."""
        accuracies = pd.Series(self.hits @ sample.weights)
        estimate = Estimate.of(self.hits, LEVEL, sample) if self.runs[1:] else None
        return {
            "seeds": len(self.runs),
            "val_accuracy": self.mean("val_accuracy"),
            "test_accuracy": accuracies.mean(),
            "test_std": accuracies.std(),
            "test_low": max(0, estimate.low) if estimate else math.nan,
            "test_high": min(1, estimate.high) if estimate else math.nan,
            "test_f1": self.mean("test_f1"),
            "test_recall": self.mean("test_recall"),
        }

    def times(self) -> dict[str, float]:
        """Of one training, and of one step, with the device to itself."""
        means = pd.DataFrame([run.summary.get("alone") or _clocked(run) for run in self.runs], dtype=float).mean()
        return {"training_seconds": means.seconds, "seconds_per_step": means.seconds_per_step}


def _clocked(run: Run) -> dict[str, float]:
    """From the median epoch, since a process's first training also pays for its warming up."""
    epochs = np.diff(run.history.seconds, prepend=0)
    return {"seconds": len(epochs) * np.median(epochs), "seconds_per_step": run.history.seconds_per_step.median()}


def caption(seeds: int) -> str:
    return f"Test accuracy is the mean ± standard deviation of {seeds} seeds, with its {LEVEL:.0%} interval."


def timing_method(tested: Sequence[Tested]) -> str:
    summaries = [run.summary for each in tested for run in each.runs]
    hardware = ", ".join(sorted({device for summary in summaries for device in summary["hardware"]}))
    shared = " Where trainings shared a device, it is worked out from a speed that was measured afterwards, alone."
    return f"Training time is that of one seed with its device to itself, validation included, on {hardware}." + (
        shared * any("alone" in summary for summary in summaries)
    )


def interval_method(tested: Tested, sample: Sample) -> str:
    return (
        f"An interval covers the choice of seeds ({', '.join(str(run.summary['seed']) for run in tested.runs)}) and "
        f"the sample of {sample.groups.max() + 1:,} independent test frames or groups, at {LEVEL:.0%}. Differences "
        "are paired by seed and frame. Those between rivals are widened so that all of them hold together."
    )


def caveats(summary: Mapping[str, Any], sample: Sample) -> list[str]:
    return [
        *["The classes are unbalanced, so each accuracy here weighs them equally."] * bool(np.ptp(sample.weights)),
        *sides.describe(summary),
        *[f"This is {NOT_RADIOML}."] * bool(summary["dataset"]["synthetic"]),
    ]


def difference(first: Tested, second: Tested, sample: Sample, level: float = LEVEL) -> dict[str, Any]:
    gap = Estimate.of(first.hits - second.hits, level, sample)
    names = {"first": first.name, "second": second.name}
    return (
        names
        | {"difference": gap.mean, "low": gap.low, "high": gap.high, "within_noise": gap.within_noise}
        | {"level": level}
    )


def between(rivals: Sequence[Tested], sample: Sample) -> list[dict[str, Any]]:
    """Of every pair, with Bonferroni's correction."""
    pairs = list(itertools.combinations(rivals, 2))
    return [difference(*pair, sample, 1 - (1 - LEVEL) / len(pairs)) for pair in pairs]


def ranking(rivals: Sequence[Tested], sample: Sample) -> tuple[list[dict[str, Any]], list[str]]:
    """Every pair's difference, the better first; and in words, those of the neighbours in rank."""
    ranked = sorted(rivals, key=lambda each: -(each.hits @ sample.weights).mean())
    rows, neighbours = between(ranked, sample), {(a.name, b.name) for a, b in itertools.pairwise(ranked)}
    return rows, [in_words(row) for row in rows if (row["first"], row["second"]) in neighbours]


def in_words(row: Mapping[str, Any]) -> str:
    better = f"The {'first' if row['difference'] > 0 else 'second'} is better"
    return (
        f"{row['first']} against {row['second']}: {100 * row['difference']:+.2f} points "
        f"({row['level']:.1%} interval {100 * row['low']:+.2f} to {100 * row['high']:+.2f}). "
        f"{'The difference is within noise' if row['within_noise'] else better}."
    )


def differences_table(rows: pd.DataFrame | None, *, ranked: bool = False) -> list[Table]:
    """Of too many `ranked` pairs for a page, only the neighbours."""
    if rows is None or rows.empty:
        return []
    if ranked and len(rows) > _MOST_PAIRS:
        rows = rows.drop_duplicates("first", ignore_index=True)
    reading = np.where(rows.within_noise, "neither", np.where(rows.difference > 0, "first", "second"))
    caption = "Neither is better where the interval holds zero."
    frame = rows.assign(reading=reading)
    return [Table("differences", "Paired differences on test", frame, columns=_DIFFERENCES, caption=caption, keys=2)]


def breakdowns(tested: Sequence[Tested]) -> dict[str, pd.DataFrame]:
    """`by_snr` has a row for each model, seed and SNR. `confusion` adds up the seeds."""
    runs = [(each.name, run) for each in tested for run in each.runs]
    by_snr = pd.concat(run.by_snr.assign(model=name, seed=run.summary["seed"]) for name, run in runs)
    cells = pd.concat(run.confusion.assign(model=name) for name, run in runs)
    return {
        "by_snr": by_snr[["model", "seed", "snr", "accuracy", "frames"]].reset_index(drop=True),
        "confusion": cells.groupby(["model", "snr", "true", "predicted"], sort=False, dropna=False).sum().reset_index(),
    }


def breakdown_parts(
    tables: Mapping[str, pd.DataFrame], labels: Mapping[str, str], classes: Sequence[str]
) -> list[Table | Picture]:
    """From what `breakdowns` gave. `labels` are by model."""
    by_snr, confusion = (
        {label: tables[name][tables[name].model == model] for model, label in labels.items()}
        for name in ("by_snr", "confusion")
    )
    return [
        *scores.accuracy_by_snr(by_snr),
        *scores.recall_by_class(confusion, classes),
        *scores.confusions(confusion, classes),
    ]
