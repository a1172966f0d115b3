"""`compare`: a search of each model, and a confirmation of their winners."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import fields, replace
from time import monotonic
from typing import TYPE_CHECKING, Any

from amc import cluster
from amc.data.prepare import open_dataset
from amc.data.splits import Split
from amc.errors import UserError, unknown
from amc.models import MODELS, own, settings_for, short_name, typed_settings
from amc.reports.document import Written
from amc.runs.lock import claim, identify
from amc.runs.run import ABOUT, Run
from amc.storage import Folder, file_name
from tune.analysis.comparison import Contender, measure
from tune.analysis.intervals import Sample
from tune.analysis.stored import STORED
from tune.commands.confirm import Retraining, check_seeds, finalists, fresh_seeds, retrain
from tune.commands.joint import JointWriter
from tune.commands.report import rebuild
from tune.commands.search import begin, claimed, conclude, finished, search
from tune.execution import run_trials
from tune.options import CompareOptions, SearchOptions

if TYPE_CHECKING:
    from tune.execution.pool import Pool

_DEFAULT_TRIALS = 20
_OUTPUTS = "runs", "tables", "figures", "results.parquet", "differences.parquet", STORED


def compare(*models: str, **keywords: Any) -> Written:
    """Tune each model alike from scratch, retrain its winner on fresh seeds, and compare them on test.

    The keywords are the fields of `CompareOptions`; `label` and `space` are dicts by model. Each search is kept in
    `out`/runs, so that another call continues it or reuses it.
    """
    options = CompareOptions(models=models, **keywords)
    check_seeds(options.seeds)
    if options.trials is None and options.time is None:
        options = replace(options, trials=_DEFAULT_TRIALS)
    adopted, folder = _adopted(models), Folder.at(options.out)
    labels, searches = _labels(options.label, adopted), _searches(options, adopted, folder)
    line = replace(options, out=f"{options.out}-again").command("tune.compare", *models)

    with cluster.session(options.address, dashboard=options.dashboard):
        dataset, split = open_dataset(options.data), Split.parse(options.split, options.split_seed)
        with claim(folder, identify("tune.compare", "several", dataset, split), *_OUTPUTS):
            with _searched(searches, later_trials=options.seeds * len(models)) as pool:
                runs = [Run.open(each.out) for each in searches]
                seeds = fresh_seeds(runs, options.seeds)
                winners = [Retraining(run=run, finalists=finalists(run, 1), seeds=seeds) for run in runs]
                confirmed = retrain(winners, dataset, options, line, pool)
            contenders = [
                Contender(label, run, replace(each.chosen, name=short_name(run.summary["model"])))
                for label, run, each in zip(labels, runs, confirmed, strict=True)
            ]
            measure(contenders, Sample.of_test(dataset, split), line).save(folder)
            return rebuild(folder, folder)


def _adopted(models: Sequence[str]) -> dict[str, str]:
    """The full name of each, by the name that was given."""
    adopted = {given: own.adopt(given) for given in models}
    for model in adopted.values():
        if model not in MODELS and not own.is_own(model):
            raise unknown("model", model, MODELS)
    if not models or len(set(map(short_name, adopted.values()))) < len(models):
        raise UserError("Give one model or more, each of them once. Your own must differ in file name or class.")
    return adopted


def _by_model(flag: str, values: Mapping[str, Any], adopted: dict[str, str]) -> dict[str, Any]:
    """By full name. A user's own model may be named as it was given, or without its folder, or by its class."""
    found = {}
    for key, value in values.items():
        named = [m for given, m in adopted.items() if key in (given, short_name(m), short_name(m).rpartition(":")[2])]
        if len(named) != 1 or not str(value).strip():
            raise UserError(f"{flag} {key}={value} must name one of {', '.join(adopted)}, and give it a value.")
        found[named[0]] = value
    return found


def _labels(given: Mapping[str, str], adopted: dict[str, str]) -> list[str]:
    """By default the name of its class, unless another model's is the same."""
    labels, models = _by_model("--label", given, adopted), adopted.values()
    classes = [MODELS[m].__name__ if m in MODELS else short_name(m).rpartition(":")[2] for m in models]
    names = [
        labels.get(model, name if classes.count(name) == 1 else short_name(model))
        for model, name in zip(models, classes, strict=True)
    ]
    if len(set(names)) < len(names):
        raise UserError(f"Two models would both be called {max(names, key=names.count)}. Give another --label.")
    return names


def _searches(options: CompareOptions, adopted: dict[str, str], folder: Folder) -> list[SearchOptions]:
    """`--set` applies to each model that has the name."""
    spaces, settings = _by_model("--space", options.space, adopted), options.settings or {}
    typed_settings(list(adopted.values()), settings)
    shared = {each.name: getattr(options, each.name) for each in fields(SearchOptions) if hasattr(options, each.name)}
    searches = []
    for given, model in adopted.items():
        home = folder / "runs" / file_name(short_name(model))
        if home.has(ABOUT) and home.read_json(ABOUT)["model"] != model:
            raise UserError(f"{given} has changed since its search. Move {home} away: the other models are reused.")
        shared |= {"out": home.location, "space": spaces.get(model), "settings": settings_for(model, settings)}
        searches.append(SearchOptions(model=given, **shared))
    return searches


@contextmanager
def _searched(searches: list[SearchOptions], later_trials: int) -> Iterator[Pool | None]:
    """Finish the searches. Yields their workers, if those can go on to train more."""
    with ExitStack() as stack:
        opened = [stack.enter_context(claimed(each, monotonic())) for each in searches]
        pending = [(*each, options) for each, options in zip(opened, searches, strict=True) if not finished(each[0])]
        if not pending:
            yield None
        elif searches[0].time:  # Equal times are equal tuning only if each model has all the devices to itself.
            stack.close()
            with cluster.connect():
                for *_, options in pending:
                    search(**vars(options))
            yield None
        else:
            for writer, about, _ in pending:
                begin(writer, about)
            with run_trials(JointWriter([writer for writer, *_ in pending], later_trials)) as pool:
                for writer, about, _ in sorted(pending, key=lambda each: not each[0].study.leaders):
                    if not writer.study.leaders:
                        raise writer.no_winner()
                    conclude(writer, about, pool)
                yield pool
