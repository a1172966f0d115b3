"""`search`: from the user's options to a finished run."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any

from optuna.samplers import BaseSampler

from amc import cluster
from amc.data.catalog import RADIOML
from amc.data.dataset import Dataset
from amc.data.options import Data
from amc.data.prepare import Location, demo_dataset, open_dataset
from amc.data.source import Ids
from amc.data.splits import Band, Split
from amc.errors import UserError, unknown
from amc.models import MODELS, configure, impaired, network_class, own, settings_for, short_name, typed_settings
from amc.models.classifier import is_whole
from amc.runs.about import describe_run
from amc.runs.lock import claim, identify
from amc.runs.run import ABOUT, INIT, LEADERS, SUMMARY, Run
from amc.runs.tables import check_names
from amc.runs.winner import write_winner
from amc.storage import Folder, file_name
from amc.system.console import note
from amc.system.hangs import Patience, excused, guard
from amc.training.loop import check_trainable
from tune.analysis.report import SearchRun, search_report
from tune.commands.spaces import fit_spaces, flattened, stored_spaces
from tune.commands.starts import Starts
from tune.execution import run_trials
from tune.execution.workload import Workload
from tune.execution.writer import RunWriter
from tune.options import SearchOptions, parse_duration
from tune.spaces.parser import AUTO, models_of, read_spaces, written_spaces
from tune.strategies.base import stored_plan
from tune.strategies.budget import Plan
from tune.strategies.equal_trials import EqualTrials
from tune.strategies.promotions import Promotions
from tune.strategies.rungs import Rungs
from tune.study.proposer import Proposer
from tune.study.study import Study

if TYPE_CHECKING:
    from tune.execution.pool import Pool

_DEFAULT_TRIALS, _DEMO_TIME = 50, "4m30s"
_RUNNERS_UP = 2
_OVERRUN = 1.2


def search(
    model: str,
    data: Location | Data | Dataset | None = None,
    out: Location | None = None,
    *,
    scheduler: Any = None,
    sampler: BaseSampler | None = None,
    callbacks: Sequence[Any] = (),
    began: float | None = None,
    **keywords: Any,
) -> Run:
    """Search the hyperparameters of `model`, or continue the same search in `out`.

    `scheduler` and `callbacks` are Ray Tune's, and `sampler` is Optuna's. The other keywords are the fields of
    `SearchOptions`. `time` counts from `began`, a reading of `time.monotonic`, or else from this call.
    """
    options = SearchOptions(model=model, data=data, out=out, **keywords)
    with claimed(options, began or monotonic(), scheduler, sampler, callbacks) as (writer, about):
        if run := finished(writer):
            return replace(run, last_word=_why_finished(writer, options))
        late = writer.seconds >= writer.workload.seconds
        begin(writer, about)
        with run_trials(writer) as pool:
            run = conclude(writer, about, pool)
        return replace(run, last_word=_why_late(writer, options, from_the_start=late))


def _why_finished(writer: RunWriter, options: SearchOptions) -> str:
    if options.time and len(writer.study.records) < writer.workload.trials:
        return f"Nothing was trained: --time {options.time} is already spent. Raise it to go on."
    return "Nothing was trained: this search is finished. Raise --trials to go on."


def _why_late(writer: RunWriter, options: SearchOptions, *, from_the_start: bool) -> str:
    """Empty for a search that kept to its time."""
    if not (options.time and (from_the_start or writer.seconds > _OVERRUN * writer.workload.seconds)):
        return ""
    fate = "already spent before a trial could start" if from_the_start else "overrun to end with a tested winner"
    return f"--time {options.time} was {fate}: it took {writer.seconds:,.0f} s."


@contextmanager
def claimed(
    options: SearchOptions,
    began: float,
    scheduler: Any = None,
    sampler: BaseSampler | None = None,
    callbacks: Sequence[Any] = (),
) -> Iterator[tuple[RunWriter, dict[str, Any]]]:
    """Check a search and hold its folder. Yields its writer, and what its about.json is to say."""
    model, data, out = options.model, options.data, options.out
    if options.trials is None and options.time is None:
        options = replace(options, trials=_DEFAULT_TRIALS, time=_DEMO_TIME if data is None else None)
    trials, seconds = options.trials or math.inf, math.inf if options.time is None else parse_duration(options.time)
    band, split = (
        Band(options.objective_min_snr, options.objective_max_snr),
        Split.parse(options.split, options.split_seed),
    )
    if (model := own.adopt(model)) not in (AUTO, *MODELS) and not own.is_own(model):
        raise unknown("model", model, [AUTO, *MODELS])
    models = models_of(model, included := _included(model, options.include or ()))
    options = replace(options, settings=typed_settings(models, impaired(options.settings, options.impair)))
    entries = read_spaces(model, options.space, options.settings, included)
    written = written_spaces(model, options.space, included) if options.space else None
    watched = partial(guard, Patience.within(seconds)) if any(map(own.is_own, models)) else nullcontext
    for each in filter(own.is_own, models):
        schema, fixed = network_class(each).Config, settings_for(each, options.settings)
        check_names(schema.model_fields)
        schema.check_given({**fixed, **entries[each]})
        if data is None and fixed.keys() >= set(schema.REQUIRED):  # Making the demo's dataset takes a while.
            with watched():
                own.rehearse(each, fixed, RADIOML["2016a"].length, len(RADIOML["2016a"].classes))

    with cluster.session(options.address, dashboard=options.dashboard):
        dataset = demo_dataset(network_class(models[0]).DEMO) if data is None else open_dataset(data)
        out = out or "runs/" + file_name(f"{short_name(model)}-{dataset.name}")
        folder, ids = Folder.at(out), split.ids(dataset)
        stored = Study(folder) if folder.has(ABOUT) else None
        entries = (stored and stored_spaces(folder, stored, model, written)) or entries
        starts = Starts.of(options, models, folder, stored)
        starts.check(dataset, split)
        with watched():
            spaces = starts.applied(fit_spaces(entries, options, dataset, ids["train"]), len(ids["train"]))
        paper = configure(spaces[0].model, spaces[0].config({}), dataset.length)
        check_trainable(paper, dataset, ids["train"], options.workers)
        sizes = len(ids["train"]), _count_in_band(band, dataset, ids["val"]), len(ids["test"])
        proposers = [Proposer(space, options.seed, deepcopy(sampler) if spaces[1:] else sampler) for space in spaces]
        kind = _strategy(stored, options, several=model == AUTO, scheduled=scheduler is not None)
        strategy = kind(proposers, Plan(options.epochs or paper.default_epochs, *sizes), options)
        workload = Workload(folder, dataset, split, strategy, options, band, trials, seconds, scheduler, callbacks)
        workload = replace(workload, init=folder / INIT)
        about = describe_run(data, dataset, split) | {
            "model": model,
            "command": replace(options, out=f"{out}-again").command("tune.search", options.model),
            "searched": {space.model: list(space.distributions) for space in strategy.spaces.values()},
            "fixed": options.settings,
            "objective_snr": band,
            **vars(spaces[0].constraints),
            **{name: type(given).__name__ for name, given in (("scheduler", scheduler), ("sampler", sampler)) if given},
        }
        identity = identify("tune.search", model, dataset, split) | options.identity()
        identity["--include"] = included or None
        identity["--space"] = flattened(written or entries, model, options.settings)
        with claim(folder, identity, LEADERS, *[INIT] * any(space.init for space in spaces)) as check_claim:
            writer = RunWriter(workload, began, check_claim)
            starts.keep(spaces, folder, writer.study)
            if not writer.study.get("spaces"):
                writer.study.set("spaces", entries)
            yield writer, about


def _included(model: str, given: Sequence[str]) -> list[str]:
    if given and model != AUTO:
        raise UserError(f"--include adds a model of your own to auto, not to {short_name(model)}.")
    included = list(dict.fromkeys(map(own.adopt, given)))
    if others := [each for each in included if not own.is_own(each)]:
        raise UserError(f"--include takes a model of your own as FILE.py:CLASS, not {others[0]}.")
    return included


def _strategy(
    stored: Study | None, options: SearchOptions, *, several: bool, scheduled: bool
) -> type[Promotions] | type[EqualTrials]:
    """A search keeps the one that it began with. A scheduler, like a paper's recipe, counts on whole epochs."""
    if stored and stored_plan(stored):
        return Promotions if Rungs.stored(stored) else EqualTrials
    by_epochs = scheduled or not options.prune or options.settings.get("recipe") == "paper"
    return Promotions if several or (options.time and not by_epochs) else EqualTrials


def _count_in_band(band: Band, dataset: Dataset, val: Ids) -> int:
    if count := int(band.holds(dataset.snrs[val]).sum()):
        return count
    levels = f"SNRs from {dataset.snr_levels[0]} to {dataset.snr_levels[-1]} dB" if dataset.snr_levels else "no SNRs"
    raise UserError(f"The objective's band, {band}, holds no validation frame: {dataset.name} has {levels}.")


def finished(writer: RunWriter) -> Run | None:
    """The run, if its limits leave nothing more to do."""
    workload, ended = writer.workload, len(writer.study.records) - len(writer.study.unfinished())
    if not (workload.folder.has(SUMMARY) and workload.folder.has("trials.parquet")):
        return None
    run = SearchRun.open(workload.folder.location)
    spent = ended >= workload.trials or writer.seconds_before >= workload.seconds
    same = all(getattr(workload, name) <= (limit or math.inf) for name, limit in run.summary["limits"].items())
    if run.summary["trials_ended"] != ended or not (spent or same):
        return None
    if not is_whole(workload.folder / "best"):
        note(f"{workload.folder / 'best'} is damaged, and is written anew.")
        return None
    note(f"{workload.folder} already holds this search, finished.")
    return run


def _report(run: Run) -> str:
    return search_report(run).html()


def _reopen(writer: RunWriter) -> None:
    """Nothing may go on calling the old winner final. Its model stays in best/ until there is a new one."""
    folder = writer.workload.folder
    for winner in writer.study.leaders[:1]:
        if winner.trial == folder.read_json(SUMMARY)["best_trial"]:
            writer.workload.checkpoint(winner).recover(folder / "best", winner.history, winner.inherited_frames)
    writer.publish()
    folder.delete("report.html")
    folder.delete(SUMMARY)
    folder.write("report.html", _report(Run.open(folder.location, unfinished=True)).encode())


def begin(writer: RunWriter, about: dict[str, Any]) -> None:
    study, folder = writer.study, writer.workload.folder
    note(f"{'Continuing' if study.records else 'Starting'} the search in {folder}")
    folder.write_json(ABOUT, about)
    if folder.has(SUMMARY):
        _reopen(writer)


def conclude(writer: RunWriter, about: dict[str, Any], pool: Pool) -> Run:
    """Once the trials have ended."""
    from tune.execution.winner import score, store_runners_up  # It imports Ray, which must be set up first.

    workload, study, folder = writer.workload, writer.study, writer.workload.folder
    winner, plan = workload.bound(study.leaders[0]), stored_plan(study)
    note(f"Scoring the winner, trial {winner.trial}, on test")
    checkpoint = workload.checkpoint(winner)
    winner, test = score(pool, winner, checkpoint, plan.test_frames if plan else None)
    store_runners_up(pool, workload, study.leaders[1 : 1 + _RUNNERS_UP])
    limits = {"trials": workload.trials, "seconds": workload.seconds}
    details = about | {
        "trials_ended": len(study.records) - len(study.unfinished()),
        "limits": {name: limit if limit < math.inf else None for name, limit in limits.items()},
        "seconds": writer.seconds,
        "hardware": sorted(pool.devices),
    }
    with excused():
        write_winner(folder, workload.dataset, winner, checkpoint, test, details, _report)
    return SearchRun.open(folder.location)
