"""`confirm`: whether a search's result holds on seeds that it has not seen."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from amc import cluster
from amc.data.dataset import Dataset
from amc.data.options import Data, Selection
from amc.data.prepare import Location, open_dataset
from amc.data.splits import Band, Split
from amc.errors import UserError
from amc.models import configure, own
from amc.reports.document import Written
from amc.reports.runs import tested_on
from amc.runs.lock import identify
from amc.runs.run import Run
from amc.storage import Folder
from tune.analysis.differences import Confirmed, Tested, confirmation_report
from tune.analysis.intervals import Sample
from tune.analysis.report import inequalities
from tune.commands.arms import Records, train_arms
from tune.commands.earlier import best_configurations
from tune.commands.report import check_replaceable, joint_folder, named_runs, replace_report
from tune.commands.starts import INIT
from tune.execution.workload import Workload
from tune.options import ConfirmOptions, Parallel
from tune.strategies.fixed import Fixed
from tune.study.records import Record, start_of
from tune.study.study import Study

_FIRST_SEED = 1001
"""Past the run's own."""


def confirm(*runs: Location, **keywords: Any) -> Written:
    """Retrain each run's finalists and its start on fresh seeds, choose on validation, and compare on test.

    The trainings are kept in each run's confirm/, so that more seeds or another comparison reuse them.
    """
    options = ConfirmOptions(runs=runs, **keywords)
    seeds, out = options.seeds, options.out
    if seeds < 2:
        raise UserError("--seeds must be 2 or more, since one seed shows no spread.")
    named = named_runs(runs)
    (first_name, first), *others = named.items()
    for name, run in others:
        if tested_on(run.summary) != tested_on(first.summary):
            raise UserError(f"{name} and {first_name} differ in their dataset or split, so they cannot be compared.")
    folder = (
        Folder.at(out) if out else joint_folder("confirmations", list(named)) if others else first.folder / "confirm"
    )
    check_replaceable(folder)
    contenders = {name: _contenders(run, options.finalists, options.code) for name, run in named.items()}
    # Runs with different seeds of their own must still share the fresh ones, for the differences to be paired.
    used = {run.summary["seed"] for run in named.values()}
    fresh = list(itertools.islice((seed for seed in itertools.count(_FIRST_SEED) if seed not in used), seeds))
    line = options.command("tune.confirm", *runs)

    with cluster.session(options.address, dashboard=options.dashboard):
        dataset = _dataset(first, options.data)
        confirmed = [
            _retrain(run, f"{name}: " if others else "", *contenders[name], fresh, dataset, options, line)
            for name, run in named.items()
        ]
    test = Split.stored(first.summary).ids(dataset)["test"]
    sample = Sample.of(dataset.groups[test], dataset.labels[test])
    document = confirmation_report(list(named), confirmed, first.summary, fresh, sample)
    document.findings += inequalities(named)
    document.commands.append(line)
    return replace_report(document, folder)


def _dataset(run: Run, data: Location | Data | Dataset | None) -> Dataset:
    stored = run.data
    try:
        dataset = open_dataset(stored if data is None else data)
    except UserError as error:
        raise UserError(f"{error}{' Give the dataset of the run as --data.' * (data is None)}") from None
    if dataset.selection == Selection():
        dataset = dataset.select(stored.selection)
    if dataset.fingerprint != run.summary["dataset"]["fingerprint"]:
        raise UserError(f"{dataset.name} is not the dataset that {run.folder} was trained on. Give that as --data.")
    return dataset


def _contenders(run: Run, count: int, code: Location | None) -> tuple[dict[int, Record], Record | None]:
    """The finalists by trial, each configuration once, and the search's start. All train as long as the winner."""
    finalists, length = best_configurations(run, count), run.summary["dataset"]["length"]
    longest = finalists[0].whole_spec

    def alike(record: Record) -> Record:
        own.source_of(model := own.with_code(record.spec.model, code))
        config = configure(model, record.spec.config, length).model_dump()
        return replace(record, spec=replace(longest, model=model, config=config, init=record.spec.init))

    reference = None
    if "searched" in run.summary and len(records := Study(run.folder).records) > 1:
        start = records[start_of(record.role for record in records)]
        start = next((record for record in finalists if record.configuration == start.configuration), start)
        reference = None if start.status == "failed" else alike(start)
    return {record.trial: alike(record) for record in finalists}, reference


def _retrain(
    run: Run,
    prefix: str,
    finalists: dict[int, Record],
    reference: Record | None,
    seeds: Sequence[int],
    dataset: Dataset,
    placement: Parallel,
    line: str,
) -> Confirmed:
    summary, start = run.summary, reference.trial if reference else None
    candidates = finalists | ({reference.trial: reference} if reference else {})

    def arms(number: int) -> list[str]:
        spec = candidates[number].spec
        frames = "" if spec.epoch_frames == run.trials.epoch_frames[number] else f"-of-{spec.epoch_frames}"
        return [f"trial-{number}-epochs-{spec.epochs}{frames}-seed-{seed}" for seed in seeds]

    def validation(records: Records, number: int) -> float:
        """A configuration that fails on some seed is out."""
        done = [records[arm] for arm in arms(number)]
        return (
            float(np.mean([r.val_accuracy for r in done])) if all(r.status == "complete" for r in done) else -math.inf
        )

    def picked(records: Records) -> list[int]:
        """Only these meet the test frames."""
        chosen = max(finalists, key=lambda number: validation(records, number))
        if validation(records, chosen) == -math.inf:
            raise UserError(f"Every finalist failed on some seed. See {folder / 'trials.parquet'}.")
        return (
            [chosen] if start is None or start == chosen or validation(records, start) == -math.inf else [chosen, start]
        )

    fresh = [
        Record(trial=0, spec=replace(record.spec, seed=seed), arm=arm, latency_ms=record.latency_ms)
        for number, record in candidates.items()
        for seed, arm in zip(seeds, arms(number), strict=True)
    ]
    split, band = Split.stored(summary), Band(*summary.get("objective_snr", ()))
    folder, copy = run.folder / "confirm" / "trainings", run.folder / INIT
    records, tested = train_arms(
        Workload(folder, dataset, split, Fixed(fresh), placement, band, init=copy if copy.names() else None),
        identify("tune.confirm", summary["model"], dataset, split),
        {"data": summary["data"], "objective_snr": band, "command": line},
        lambda records: [arm for number in picked(records) for arm in arms(number)],
    )

    def result(number: int) -> Tested:
        tables = [tested[arm].predictions for arm in arms(number)]
        hits = np.array([(t.true == t.predicted).to_numpy() for t in tables], np.float32)
        title = f"trial {number}" + " (start)" * (number == start)
        return Tested(prefix + title, candidates[number].spec.model, validation(records, number), hits)

    chosen, *rest = numbers = picked(records)
    rows = [
        {
            "trial": f"{prefix}trial {number}",
            "search_val_accuracy": run.trials.val_accuracy[number],
            "val_accuracy": score if (score := validation(records, number)) > -math.inf else math.nan,
            "chosen": number == numbers[0],
            "models": str(tested[arms(number)[0]].folder / "best") if number in numbers else "",
        }
        for number in candidates
    ]
    return Confirmed(result(chosen), result(rest[0]) if rest else None, rows, start_won=chosen == start)
