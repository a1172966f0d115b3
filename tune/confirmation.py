"""`confirm`: whether a search's result holds on seeds that it has not seen."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import fields, replace

import numpy as np

from amc import cluster
from amc.data.dataset import Dataset
from amc.data.options import Data, Selection
from amc.data.prepare import Location, open_dataset
from amc.data.splits import Split
from amc.errors import UserError, require_counts
from amc.models import configure, own
from amc.reports.document import Written
from amc.reports.runs import tested_on
from amc.runs.about import command, stored_data
from amc.runs.claim import identify
from amc.runs.run import Run
from amc.runs.tables import Task
from amc.storage import Folder
from amc.training.device import DeviceKind
from amc.training.job import Band
from tune.agenda import Agenda, Records, carry_out
from tune.experiment import Experiment, Placement
from tune.proposals import config_key
from tune.reporting import check_replaceable, joint_folder, named_runs, replace_report
from tune.study import Study
from tune.verdict import Confirmed, Tested, verdict

_FIRST_SEED = 1001
"""Past the run's own."""


def confirm(
    *runs: Location,
    seeds: int = 5,
    finalists: int = 3,
    data: Location | Data | Dataset | None = None,
    out: Location | None = None,
    code: Location | None = None,
    parallel: int | None = None,
    per_device: int | None = None,
    workers: int = 1,
    device: DeviceKind = "auto",
    address: str | None = None,
) -> Written:
    """Retrain each run's finalists and its trial 0 on fresh seeds, choose on validation, and compare on test.

    The trainings are kept in each run's confirm/, so that more seeds or another comparison reuse them.
    """
    require_counts(finalists=finalists)
    if seeds < 2:
        raise UserError("--seeds must be 2 or more, since one seed shows no spread.")
    placement = Placement(device=device, workers=workers, parallel=parallel, per_device=per_device)
    named = named_runs(runs)
    (first_name, first), *others = named.items()
    for name, run in others:
        if tested_on(run.summary) != tested_on(first.summary):
            raise UserError(f"{name} and {first_name} differ in their dataset or split, so they cannot be compared.")
    folder = (
        Folder.at(out) if out else joint_folder("confirmations", list(named)) if others else first.folder / "confirm"
    )
    check_replaceable(folder)
    contenders = {name: _contenders(run, finalists, code) for name, run in named.items()}
    # Runs with different seeds of their own must still share the fresh ones, for the differences to be paired.
    used = {run.summary["seed"] for run in named.values()}
    fresh = list(itertools.islice((seed for seed in itertools.count(_FIRST_SEED) if seed not in used), seeds))
    options = {"seeds": seeds, "finalists": finalists}
    line = command(["tune.confirm", *map(str, runs)], data, options)

    with cluster.session(address):
        dataset = _dataset(first, data)
        prefixes = {name: f"{name}: " if others else "" for name in named}
        confirmed = [
            _retrain(run, prefixes[name], *contenders[name], fresh, dataset, placement, line)
            for name, run in named.items()
        ]
    document = verdict(list(named), confirmed, first.summary, fresh)
    document.commands.append(line)
    return replace_report(document, folder)


def _dataset(run: Run, data: Location | Data | Dataset | None) -> Dataset:
    stored = stored_data(run.summary)
    try:
        dataset = open_dataset(stored if data is None else data)
    except UserError as error:
        raise UserError(f"{error}{' Give the dataset of the run as --data.' * (data is None)}") from None
    if dataset.selection == Selection():
        dataset = dataset.select(stored.selection)
    if dataset.fingerprint != run.summary["dataset"]["fingerprint"]:
        raise UserError(f"{dataset.name} is not the dataset that {run.folder} was trained on. Give that as --data.")
    return dataset


def _contenders(run: Run, count: int, code: Location | None) -> tuple[dict[int, Task], Task | None]:
    """The finalists by trial, each configuration once, and trial 0 where that stands for the paper."""
    summary = run.summary
    if "searched" not in summary:
        model = own.with_code(summary["model"], code)
        config = configure(model, summary["config"], summary["dataset"]["length"]).model_dump()
        lengths = {"planned_epochs": summary["epochs"], "epoch_frames": summary["epoch_frames"]}
        return {0: Task(model=model, config=config, seed=0, **lengths)}, None
    study = Study(run.folder)
    if not study.leaders():
        raise UserError(f"{run.folder} has lost its study.journal, which holds its trials.")

    def task(number: int) -> Task:
        record = study.records[number]
        model = own.with_code(record.model, code)
        own.source_of(model)
        return replace(Task(**{field.name: getattr(record, field.name) for field in fields(Task)}), model=model)

    best: dict[tuple[str, str], int] = {}
    for record in study.leaders():
        best.setdefault((record.model, config_key(record.config)), record.trial)
    reference, paper, winner = None, study.records[0], study.leaders()[0]
    if paper.status == "complete" and paper.role in ("paper", "default"):
        reference = task(0)
        if summary["model"] == "auto" and winner.seconds > paper.seconds:  # Its trial was a short one.
            reference = replace(reference, planned_epochs=round(paper.planned_epochs * winner.seconds / paper.seconds))
    return {number: task(number) for number in list(best.values())[:count]}, reference


def _retrain(
    run: Run,
    prefix: str,
    finalists: dict[int, Task],
    reference: Task | None,
    seeds: Sequence[int],
    dataset: Dataset,
    placement: Placement,
    line: str,
) -> Confirmed:
    summary, candidates = run.summary, finalists | ({0: reference} if reference else {})

    def roles(number: int) -> list[str]:
        return [f"trial-{number}-epochs-{candidates[number].planned_epochs}-seed-{seed}" for seed in seeds]

    def validation(records: Records, number: int) -> float:
        """A configuration that fails on some seed is out."""
        done = [records[role] for role in roles(number)]
        return (
            float(np.mean([r.val_accuracy for r in done])) if all(r.status == "complete" for r in done) else -math.inf
        )

    def picked(records: Records) -> list[int]:
        """Only these meet the test frames."""
        chosen = max(finalists, key=lambda number: validation(records, number))
        if validation(records, chosen) == -math.inf:
            raise UserError(f"Every finalist failed on some seed. See {experiment.folder / 'trials.parquet'}.")
        return [chosen, 0] if reference and chosen and validation(records, 0) > -math.inf else [chosen]

    tasks = [
        replace(task, seed=seed, role=role, eligible=True)
        for number, task in candidates.items()
        for seed, role in zip(seeds, roles(number), strict=True)
    ]
    split, band = Split.parse(summary["split"], summary["split_seed"]), Band(*summary.get("objective_snr", ()))
    folder = run.folder / "confirm" / "trainings"
    experiment = Experiment(folder=folder, dataset=dataset, split=split, strategy=Agenda(tasks), band=band)
    records, tested = carry_out(
        experiment,
        identify("tune.confirm", summary["model"], dataset, split),
        {"data": summary["data"], "objective_snr": band, "command": line},
        placement,
        lambda records: [role for number in picked(records) for role in roles(number)],
    )

    def result(number: int) -> Tested:
        tables = [tested[role].predictions for role in roles(number)]
        hits = np.array([(t.true == t.predicted).to_numpy() for t in tables], np.float32)
        title = f"trial {number}" + (f" ({reference.role})" if reference and not number else "")
        return Tested(prefix + title, candidates[number], validation(records, number), hits)

    chosen, *rest = numbers = picked(records)
    rows = [
        {
            "trial": f"{prefix}trial {number}",
            "search_val_accuracy": run.trials.val_accuracy[number],
            "val_accuracy": score if (score := validation(records, number)) > -math.inf else math.nan,
            "chosen": number == numbers[0],
            "models": str(tested[roles(number)[0]].folder / "best") if number in numbers else "",
        }
        for number in candidates
    ]
    return Confirmed(result(chosen), result(0) if rest else None, rows)
