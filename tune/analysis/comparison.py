"""The results of `compare`, and the report that is drawn from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from amc.models import MODELS, configure
from amc.models.base import Config
from amc.reports.document import Document
from amc.reports.runs import method
from amc.reports.tables import Column, Table
from amc.runs.run import Run, show
from tune.analysis import figures, seeds
from tune.analysis.intervals import Sample
from tune.analysis.report import inequalities
from tune.analysis.seeds import Tested
from tune.analysis.stored import Stored
from tune.spaces.cost import Shape, latency_ms, operations, parameters

_UNPUBLISHED = ("lagnet",)
_RESULTS = (
    Column("marked", "Model"),
    *seeds.SCORES,
    Column("parameters", "Params", ".3", "k", 1e-3, "min"),
    Column("flops", "FLOPs", ".3", "M", 1e-6, "min"),
    Column("latency_ms", "Latency", ".3", "ms", best="min"),
    Column("training_seconds", "Train", ".3", "s", best="min"),
)
_TUNING = (
    Column("label", "Model"),
    Column("trials", "Trials", ",.0f"),
    Column("searched", "Settings searched", ",.0f"),
    Column("tuning_frames", "Frames, all trials", ".3", "k", 1e-3),
    Column("training_frames", "Frames, one seed", ".3", "k", 1e-3),
    Column("parameters", "Params", ".3", "k", 1e-3),
    Column("published_parameters", "As published", ".3", "k", 1e-3),
)


@dataclass(frozen=True)
class Contender:
    label: str
    search: Run
    winner: Tested
    """Under the model's name."""

    @property
    def searched(self) -> list[str]:
        return list(self.search.summary["searched"][self.search.summary["model"]])


def measure(contenders: Sequence[Contender], sample: Sample, command: str) -> Stored:
    """It times the networks, so nothing should train meanwhile."""
    results, winners = pd.DataFrame(_row(each, sample) for each in contenders), [each.winner for each in contenders]
    differences, order = seeds.ranking([replace(each.winner, name=each.label) for each in contenders], sample)
    summary = contenders[0].search.summary
    settings = pd.DataFrame(
        [
            (each.winner.name, name, show(each.search.summary["config"][name], 3))
            for each in contenders
            for name in each.searched
        ],
        columns=["model", "name", "value"],
    )
    return Stored(
        kind="comparison",
        title=f"{', '.join(results.label)} on {summary['dataset']['name']}",
        classes=summary["dataset"]["classes"],
        findings=[*order, *_fairness(contenders, results), *seeds.caveats(summary, sample)],
        method=[
            f"Each model was searched from scratch, {_budget(summary['limits'])}. Its best configuration on validation "
            f"was trained again on each seed, and scored on all {len(sample.groups):,} test frames.",
            seeds.interval_method(winners[0], sample),
            "FLOPs are those of one frame's matrix products and convolutions, with a multiply-add as two. "
            "Latency is that of one frame in eager torch on one CPU core.",
            seeds.timing_method(winners),
            *method(summary)[::2],
        ],
        commands=[command],
        tables={
            "results": results,
            "differences": pd.DataFrame(differences),
            "hyperparameters": settings,
            **seeds.breakdowns(winners),
        },
    )


def _row(contender: Contender, sample: Sample) -> dict[str, Any]:
    summary, trials = contender.search.summary, contender.search.trials
    model, sizes = summary["model"], (summary["dataset"]["length"], len(summary["dataset"]["classes"]))
    shape, published = Shape.of(model, summary["config"], *sizes), math.nan
    if model in MODELS and model not in _UNPUBLISHED:
        published = parameters(Shape.of(model, configure(model, {"recipe": "paper"}, sizes[0]).model_dump(), *sizes))
    return {
        "model": contender.winner.name,
        "label": contender.label,
        **contender.winner.scores(sample),
        "parameters": summary["parameters"],
        "published_parameters": published,
        "flops": count if (count := operations(shape)) > 1 else math.nan,
        # The latency that the search knows was taken while trials ran.
        "latency_ms": min(latency_ms.__wrapped__(shape) or math.nan for _ in range(5)),
        **contender.winner.times(),
        "training_frames": round(
            sum(run.trials.frames[0] for run in contender.winner.runs) / len(contender.winner.runs)
        ),
        "trials": len(trials),
        "searched": len(contender.searched),
        "tuning_frames": trials.frames.sum(),
        "tuning_seconds": trials.seconds.sum(),
    }


def _budget(limits: dict[str, Any]) -> str:
    named = [f"{limits[name]:,.0f} {name}" for name in ("trials", "seconds") if limits[name]]
    return f"for up to {' or '.join(named)}"


def _resized(results: pd.DataFrame) -> pd.Series:
    return results.published_parameters.notna() & (results.published_parameters != results.parameters)


def _fairness(contenders: Sequence[Contender], results: pd.DataFrame) -> list[str]:
    lines = inequalities({each.label: each.search for each in contenders})
    lines += [
        f"{row.label} has {row.parameters:,} parameters here, and {row.published_parameters:,.0f} as published."
        for row in results[_resized(results)].itertuples()
    ]
    recipe_only = [each for each in contenders if Config.model_fields.keys() >= {*each.searched}]
    if 0 < len(recipe_only) < len(contenders):
        lines += [
            f"Only the training of {each.label} was searched, and not its network as the others' were. "
            f"Give it a space with --space {each.winner.name}=FILE.toml."
            for each in recipe_only
        ]
    failures = {each.label: (each.search.trials.status == "failed").sum() for each in contenders}
    return lines + [f"{count} of the trials of {label} failed." for label, count in failures.items() if count]


def document(stored: Stored) -> Document:
    results, tables = stored.tables["results"], stored.tables
    labels, resized = dict(zip(results.model, results.label, strict=True)), _resized(results)
    caption = seeds.caption(results.seeds[0]) + " † Not of the published size." * bool(resized.any())
    marked = results.assign(marked=results.label + resized.map({True: "†", False: ""}))
    return stored.document(
        [
            Table("results", "Results on test", marked, columns=_RESULTS, caption=caption),
            *seeds.breakdown_parts(tables, labels, stored.classes),
            figures.intervals(results.label, results),
            *seeds.differences_table(tables["differences"], ranked=True),
            Table("tuning", "What tuning spent", results, columns=_TUNING),
            *_hyperparameters(tables["hyperparameters"], labels),
        ]
    )


def _hyperparameters(rows: pd.DataFrame, labels: dict[str, str]) -> list[Table]:
    if rows.empty:
        return []
    frame = rows.pivot(index="name", columns="model", values="value")
    frame = frame.reindex(index=rows.name.unique(), columns=list(labels)).rename_axis(" ").reset_index()
    columns = [Column(" ", ""), *(Column(model, label) for model, label in labels.items())]
    return [Table("hyperparameters", "What each search chose", frame, columns=columns)]
