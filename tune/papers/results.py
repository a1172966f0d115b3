"""What an experiment found, as it is stored."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from amc.data.catalog import RADIOML
from amc.data.dataset import Dataset
from amc.data.source import spans
from amc.data.splits import Split
from amc.models.networks.fct import FCT
from amc.reports.runs import method
from amc.runs.run import Run
from tune.analysis import seeds
from tune.analysis.experiment import KIND
from tune.analysis.intervals import Sample
from tune.analysis.seeds import Tested
from tune.analysis.stored import Stored
from tune.papers.experiments import EXPERIMENTS, Published
from tune.papers.leak import by_exposure

_CHOSEN = {
    "ctgnet": "The paper names no validation set, and does not say how it chose its models",
    "fct": "The paper stopped each training by its results on test",
}
_SCORES = {
    "test_accuracy": "accuracy",
    "test_std": "accuracy_std",
    "test_low": "accuracy_low",
    "test_high": "accuracy_high",
    "test_f1": "f1",
    "test_recall": "recall",
}
_GATE_FRAMES = 10_000


@dataclass(frozen=True, kw_only=True)
class Results:
    """Each dict is by arm."""

    name: str
    dataset: Dataset
    tested: Mapping[str, Tested]
    errors: Mapping[str, str]
    """Of the arms that failed on some seed, and were not tested."""
    splits: Mapping[str, Split]
    radioml: str
    """The dataset whose published values are shown."""
    objection: str | None
    """To comparing with them."""


def measure(found: Results, command: str) -> Stored:
    design, tested, title = EXPERIMENTS[found.name], list(found.tested.values()), RADIOML[found.radioml].title
    samples = {split: Sample.of_test(found.dataset, split) for split in set(found.splits.values())}
    first, sample = tested[0], samples[found.splits[tested[0].name]]
    results = pd.DataFrame(_row(found, arm, samples[found.splits[arm]]) for arm in design.arms)
    tables = {"results": results.dropna(axis=1, how="all"), **seeds.breakdowns(tested)}
    findings = [
        f"Not comparable with the published values, which are on {title}: {found.objection}."
        if found.objection
        else f"The published values are on {title}. {_CHOSEN[design.paper]}. Ours were chosen on validation."
    ]
    if first.runs[1:] and len(samples) == 1:
        differences, order = seeds.ranking(tested, sample)
        tables["differences"] = pd.DataFrame(differences)
        findings += order
    if found.name == "fct-crossover" and "fct" in found.tested and found.dataset.snr_levels:
        tables["gate_by_snr"] = pd.concat([_gate(run, found.dataset) for run in found.tested["fct"].runs])
    if found.name == "fct-leak":
        train = {arm: split.ids(found.dataset)["train"] for arm, split in found.splits.items()}
        tables["leak"] = exposure = by_exposure({each.name: each.runs for each in tested}, train)
        findings += [
            f"{row.arm}: {row.test_frames_in_training:.0%} of its test frames were trained on. It scores "
            f"{row.accuracy_on_those:.1%} on those, and {row.accuracy_on_the_rest:.1%} on the rest."
            for row in exposure[exposure.test_frames_in_training > 0].itertuples()
        ]
    summary = first.runs[0].summary
    return Stored(
        kind=KIND,
        title=f"{found.name} on {found.dataset.name}",
        classes=list(found.dataset.classes),
        findings=[
            *findings,
            *seeds.caveats(summary, sample),
            *(f"{arm} failed: {error}" for arm, error in found.errors.items()),
        ],
        method=[
            f"{design.shows}. The dataset has {len(found.dataset.ids):,} frames.",
            *method(summary)[::2],
            *[seeds.interval_method(first, sample)] * bool(first.runs[1:]),
            seeds.timing_method(tested),
            "So is a step's time, without validation. The paper's were timed on other hardware. "
            "Megabytes are those of the float32 weights.",
        ],
        commands=[command],
        tables=tables,
    )


def _row(found: Results, arm: str, sample: Sample) -> dict[str, Any]:
    design, row = EXPERIMENTS[found.name].arms[arm], dict[str, Any](arm=arm)
    if tested := found.tested.get(arm):
        row |= {_SCORES.get(name, name): value for name, value in tested.scores(sample).items()}
        row |= {"parameters": (count := tested.runs[0].summary["parameters"]), "megabytes": 4 * count / 2**20}
        row |= tested.times() | {"epochs": np.mean([len(run.history) for run in tested.runs])}
    if found.name == "ctgnet-windows":
        row |= design.settings
    published = design.published.get(found.radioml, Published(math.nan))
    row |= {f"published_{score}": value for score, value in published._asdict().items()}
    return row | {"comparable": found.objection is None}


def _gate(run: Run, dataset: Dataset) -> pd.DataFrame:
    """The CNN's mean share at each SNR, on evenly spaced test frames."""
    classifier, ids = run.best, run.predictions.id.to_numpy()[:: -(-len(run.predictions) // _GATE_FRAMES)]
    assert isinstance(classifier.network, FCT)
    with torch.no_grad():
        frames = (classifier.preprocess(torch.from_numpy(dataset.frames(ids[span]))) for span in spans(len(ids), 4096))
        values = np.concatenate([classifier.network.gate(iq).sigmoid().flatten().numpy() for iq in frames])
    gate = pd.Series(values, name="gate").groupby(pd.Series(dataset.snr_bins[ids], name="snr")).mean()
    return gate.reset_index().assign(seed=run.summary["seed"])
