"""The report on a confirmation: what retrained configurations show, and which of their differences are noise."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from amc.models import short_name
from amc.reports.document import Document
from amc.reports.tables import Column, Table
from tune.analysis import figures, seeds
from tune.analysis.intervals import Sample
from tune.analysis.seeds import Tested

_SCORES = (
    Column("configuration", "Configuration"),
    Column("model", "Model"),
    Column.percent("val_accuracy", "Validation"),
    *seeds.SCORES,
)
_FINALISTS = (
    Column("trial", "Finalist"),
    Column.percent("search_val_accuracy", "In the search"),
    Column.percent("val_accuracy", "On fresh seeds"),
    Column("outcome", "Outcome"),
)


@dataclass(frozen=True)
class Confirmed:
    chosen: Tested
    reference: Tested | None
    finalists: list[dict[str, Any]]
    start_won: bool


def confirmation_report(
    names: list[str], confirmed: list[Confirmed], summary: dict[str, Any], sample: Sample
) -> Document:
    tested = [each for run in confirmed for each in (run.chosen, run.reference) if each]
    scores = pd.DataFrame(
        {"configuration": each.name, "model": short_name(each.runs[0].summary["model"]), **each.scores(sample)}
        for each in tested
    )
    differences = [seeds.difference(run.chosen, run.reference, sample) for run in confirmed if run.reference]
    differences += seeds.between([run.chosen for run in confirmed], sample)
    finalists = pd.DataFrame(row for run in confirmed for row in run.finalists)
    finalists["outcome"] = finalists.chosen.map({True: "chosen", False: ""}).mask(
        finalists.val_accuracy.isna(), "failed"
    )
    labels = {each.name: each.name for each in tested}
    return Document(
        title=f"Confirming {' and '.join(names)} on {summary['dataset']['name']}",
        findings=[
            *map(seeds.in_words, differences),
            *(f"The search found nothing better than its start, {r.chosen.name}." for r in confirmed if r.start_won),
            *seeds.caveats(summary, sample),
        ],
        parts=[
            Table("scores", "Means over fresh seeds", scores, columns=_SCORES, caption=seeds.caption(scores.seeds[0])),
            figures.intervals(scores.configuration, scores),
            *seeds.differences_table(pd.DataFrame(differences)),
            Table("finalists", "Validation accuracy of the finalists", finalists, columns=_FINALISTS),
            *seeds.breakdown_parts(seeds.breakdowns(tested), labels, summary["dataset"]["classes"]),
        ],
        method=[
            "The finalist with the best mean validation accuracy was chosen, "
            f"and then scored on all {tested[0].hits.shape[1]:,} test frames.",
            seeds.interval_method(tested[0], sample),
        ],
    )
