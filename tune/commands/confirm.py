"""`confirm`: whether a search's result holds on seeds that it has not seen."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import TYPE_CHECKING, Any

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
from amc.runs.run import INIT, Run
from amc.storage import Folder
from tune.analysis.differences import Confirmed, confirmation_report
from tune.analysis.intervals import Sample
from tune.analysis.report import inequalities
from tune.analysis.seeds import Tested
from tune.commands.arms import Arms, Records, train_arms
from tune.commands.earlier import best_configurations
from tune.commands.report import check_replaceable, joint_folder, named_runs, replace_report
from tune.execution.workload import Workload
from tune.options import ConfirmOptions, Parallel
from tune.strategies.fixed import Fixed
from tune.study.records import Record, start_of
from tune.study.study import Study

if TYPE_CHECKING:
    from tune.execution.pool import Pool

_FIRST_SEED = 1001
"""Past the run's own."""


def confirm(*runs: Location, **keywords: Any) -> Written:
    """Retrain each run's finalists and its start on fresh seeds, choose on validation, and compare on test.

    The trainings are kept in each run's confirm/, so that more seeds or another comparison reuse them.
    """
    options = ConfirmOptions(runs=runs, **keywords)
    check_seeds(options.seeds)
    out = options.out
    named = named_runs(runs)
    (first_name, first), *others = named.items()
    for name, run in others:
        if tested_on(run.summary) != tested_on(first.summary):
            raise UserError(f"{name} and {first_name} differ in their dataset or split, so they cannot be compared.")
    folder = (
        Folder.at(out) if out else joint_folder("confirmations", list(named)) if others else first.folder / "confirm"
    )
    check_replaceable(folder)
    seeds, line = fresh_seeds(named.values(), options.seeds), options.command("tune.confirm", *runs)
    with cluster.session(options.address, dashboard=options.dashboard):
        dataset = _dataset(first, options.data)
        retrainings = [
            Retraining(
                run=run,
                finalists=finalists(run, options.finalists, options.code),
                start=_start(run, options.code),
                seeds=seeds,
                prefix=f"{name}: " if others else "",
            )
            for name, run in named.items()
        ]
        confirmed = retrain(retrainings, dataset, options, line)
    document = confirmation_report(
        list(named), confirmed, first.summary, Sample.of_test(dataset, Split.stored(first.summary))
    )
    document.findings += inequalities(named)
    document.commands.append(line)
    return replace_report(document, folder)


def check_seeds(count: int) -> None:
    if count < 2:
        raise UserError("--seeds must be 2 or more, since one seed shows no spread.")


def fresh_seeds(runs: Iterable[Run], count: int) -> list[int]:
    """Runs with different seeds of their own must still share these, for the differences to be paired."""
    used = {run.summary["seed"] for run in runs}
    return list(itertools.islice((seed for seed in itertools.count(_FIRST_SEED) if seed not in used), count))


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


def finalists(run: Run, count: int, code: Location | None = None) -> dict[int, Record]:
    """By trial, each configuration once."""
    return {record.trial: _as_long(record, run, code) for record in best_configurations(run, count)}


def _start(run: Run, code: Location | None) -> Record | None:
    if "searched" not in run.summary or len(records := Study(run.folder).records) < 2:
        return None
    start = records[start_of(record.role for record in records)]
    return None if start.status == "failed" else _as_long(start, run, code)


def _as_long(record: Record, run: Run, code: Location | None) -> Record:
    """As the winner."""
    own.source_of(model := own.with_code(record.spec.model, code))
    config = configure(model, record.spec.config, run.summary["dataset"]["length"]).model_dump()
    longest = best_configurations(run, 1)[0].whole_spec
    return replace(record, spec=replace(longest, model=model, config=config, init=record.spec.init))


class Retraining:
    """A run's finalists, and its start if that is given, on each of the seeds."""

    def __init__(
        self, *, run: Run, finalists: dict[int, Record], seeds: list[int], start: Record | None = None, prefix: str = ""
    ) -> None:
        self._run, self._finalists, self._seeds, self._prefix = run, finalists, seeds, prefix
        start = start and next(
            (each for each in finalists.values() if each.configuration == start.configuration), start
        )
        self._start = start.trial if start else None
        self._candidates = finalists | ({start.trial: start} if start else {})
        self._folder = run.folder / "confirm" / "trainings"

    def arms(self, dataset: Dataset, placement: Parallel, line: str) -> Arms:
        fresh = [
            Record(trial=0, spec=replace(record.spec, seed=seed), arm=arm, latency_ms=record.latency_ms)
            for number, record in self._candidates.items()
            for seed, arm in zip(self._seeds, self._names(number), strict=True)
        ]
        summary, copy = self._run.summary, self._run.folder / INIT
        split, band = Split.stored(summary), Band(*summary.get("objective_snr", ()))
        return Arms(
            Workload(self._folder, dataset, split, Fixed(fresh), placement, band, init=copy if copy.names() else None),
            identify("tune.confirm", summary["model"], dataset, split),
            {"data": summary["data"], "objective_snr": band, "command": line},
            lambda records: [arm for number in self._picked(records) for arm in self._names(number)],
        )

    def result(self, records: Records, runs: dict[str, Run]) -> Confirmed:
        numbers = self._picked(records)
        chosen, *rest = (
            Tested(f"{self._prefix}trial {n}{' (start)' * (n == self._start)}", [runs[arm] for arm in self._names(n)])
            for n in numbers
        )
        rows = [
            {
                "trial": f"{self._prefix}trial {number}",
                "search_val_accuracy": self._run.trials.val_accuracy[number],
                "val_accuracy": score if (score := self._validation(records, number)) > -math.inf else math.nan,
                "chosen": number == numbers[0],
                "models": str(runs[self._names(number)[0]].folder / "best") if number in numbers else "",
            }
            for number in self._candidates
        ]
        return Confirmed(chosen, rest[0] if rest else None, rows, start_won=numbers[0] == self._start)

    def _names(self, number: int) -> list[str]:
        spec = self._candidates[number].spec
        frames = "" if spec.epoch_frames == self._run.trials.epoch_frames[number] else f"-of-{spec.epoch_frames}"
        return [f"trial-{number}-epochs-{spec.epochs}{frames}-seed-{seed}" for seed in self._seeds]

    def _validation(self, records: Records, number: int) -> float:
        """A configuration that fails on some seed is out."""
        done = [records[arm] for arm in self._names(number)]
        return fmean(r.val_accuracy for r in done) if all(r.status == "complete" for r in done) else -math.inf

    def _picked(self, records: Records) -> list[int]:
        """Only these meet the test frames."""
        scores = {number: self._validation(records, number) for number in self._candidates}
        chosen, start = max(self._finalists, key=scores.__getitem__), self._start
        if scores[chosen] == -math.inf:
            raise UserError(f"Every finalist failed on some seed. See {self._folder / 'trials.parquet'}.")
        return [chosen] if start is None or start == chosen or scores[start] == -math.inf else [chosen, start]


def retrain(
    retrainings: Sequence[Retraining], dataset: Dataset, placement: Parallel, line: str, pool: Pool | None = None
) -> list[Confirmed]:
    trained = train_arms([each.arms(dataset, placement, line) for each in retrainings], pool)
    return [each.result(*outcome) for each, outcome in zip(retrainings, trained, strict=True)]
