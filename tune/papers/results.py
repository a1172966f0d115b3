"""An experiment's tables and figures."""

import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from amc.data.catalog import RADIOML
from amc.data.dataset import NOT_RADIOML, Dataset
from amc.data.source import Ids, spans
from amc.data.splits import sides
from amc.models.networks.fct import FCT
from amc.reports import scores
from amc.reports.document import Document, Picture, Table
from amc.reports.plotting import lines
from amc.reports.runs import method
from amc.runs.run import Run
from amc.runs.tables import TrialRecord
from tune.analysis.figures import window_by_stride
from tune.papers.experiments import EXPERIMENTS, Published
from tune.papers.leak import by_exposure

_FORMATS = {
    **dict.fromkeys(("accuracy", "f1", "recall", "published_accuracy", "published_f1"), ".2%"),
    **dict.fromkeys(("megabytes", "published_megabytes"), ".2f"),
    **dict.fromkeys(("seconds_per_step", "published_seconds_per_step"), ".4f"),
    "parameters": ",.0f",
}
_CHOSEN = {
    "ctgnet": "The paper names no validation set, and does not say how it chose its models",
    "fct": "The paper stopped each training by its results on test",
}


@dataclass(frozen=True, kw_only=True)
class Results:
    """Each dict is by arm."""

    name: str
    dataset: Dataset
    records: Mapping[str, TrialRecord]
    runs: dict[str, Run]
    """Of the arms that did not fail."""
    train: dict[str, Ids]
    radioml: str
    """The dataset whose published values are shown."""
    objection: str | None
    """To comparing with them."""


def document(found: Results, command: str) -> Document:
    runs, title = found.runs, RADIOML[found.radioml].title
    results = pd.DataFrame([_row(found, name) for name in found.records]).dropna(axis=1, how="all")
    parts: list[Table | Picture] = [
        Table("results", "Results on test", results, _FORMATS),
        *scores.accuracy_by_snr(runs),
    ]
    findings = [
        f"Not comparable with the published values, which are on {title}: {found.objection}."
        if found.objection
        else f"The published values are on {title}. {_CHOSEN[EXPERIMENTS[found.name].paper]}. "
        "Ours were chosen on validation.",
        *sides.describe(next(iter(runs.values())).summary),
        *([f"This is {NOT_RADIOML}."] if found.dataset.synthetic else []),
        *(f"{name} failed: {record.error}" for name, record in found.records.items() if record.error),
    ]
    if found.name == "ctgnet-windows":
        grid = [
            run.summary["config"] | {"status": "complete", "test": run.summary["test_accuracy"]}
            for run in runs.values()
        ]
        parts += window_by_stride(pd.DataFrame(grid), "test")
    if found.name == "fct-crossover" and "fct" in runs and found.dataset.snr_levels:
        parts += _gate(runs["fct"], found.dataset)
    if found.name == "fct-leak":
        exposure = by_exposure(runs, found.train)
        parts.insert(1, Table("leak", "What the leak adds", exposure, dict.fromkeys(exposure.columns[1:], ".1%")))
        findings += [
            f"{row.arm}: {row.test_frames_in_training:.0%} of its test frames were trained on. It scores "
            f"{row.accuracy_on_those:.1%} on those, and {row.accuracy_on_the_rest:.1%} on the rest."
            for row in exposure[exposure.test_frames_in_training > 0].itertuples()
        ]
    return Document(
        title=f"{found.name} on {found.dataset.name}",
        findings=findings,
        parts=[*parts, scores.confusion_by_run(runs)],
        method=[
            f"{EXPERIMENTS[found.name].shows}. Each arm is one seed, on {len(found.dataset.ids):,} frames.",
            *method(next(iter(runs.values())).summary),
            "Megabytes are those of the float32 weights. A step is timed among the arms that share its machine, "
            "and the paper's were timed on other hardware.",
        ],
        commands=[command],
    )


def _row(found: Results, name: str) -> dict[str, Any]:
    record, summary = found.records[name], found.runs[name].summary if name in found.runs else {}
    published = EXPERIMENTS[found.name].arms[name].published.get(found.radioml, Published(math.nan))
    return {
        "arm": name,
        **{score: summary.get(f"test_{score}") for score in ("accuracy", "f1", "recall")},
        "parameters": record.parameters,
        "megabytes": record.parameters and 4 * record.parameters / 2**20,
        "seconds_per_step": statistics.median(e.seconds_per_step for e in record.history) if record.history else None,
        "epochs": len(record.history),
        **{f"published_{score}": value for score, value in published._asdict().items()},
        "comparable": found.objection is None,
    }


def _gate(run: Run, dataset: Dataset) -> list[Table | Picture]:
    classifier, ids = run.best, run.predictions.id.to_numpy()
    assert isinstance(classifier.network, FCT)
    with torch.no_grad():
        frames = (classifier.preprocess(torch.from_numpy(dataset.frames(ids[span]))) for span in spans(len(ids), 4096))
        values = np.concatenate([classifier.network.gate(iq).sigmoid().flatten().numpy() for iq in frames])
    gate = pd.Series(values, name="gate").groupby(pd.Series(dataset.snr_bins[ids], name="snr")).mean()
    figure = lines({"gate": gate}, "SNR (dB)", "the CNN's share of the mixture")
    figure.axes[0].set_ylim(0, 1)
    title = "The gate by SNR"
    return [Picture("gate_by_snr", title, figure), Table("gate_by_snr", title, gate.reset_index(), on_page=False)]
