"""`search`: from the user's arguments to a finished run."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import replace
from time import monotonic
from typing import Any

from amc import cluster
from amc.console import note
from amc.data.catalog import LAYOUTS
from amc.data.dataset import Dataset
from amc.data.options import Data
from amc.data.prepare import Location, open_dataset
from amc.data.source import Ids
from amc.data.splits import Split
from amc.errors import UserError, require_counts, unknown
from amc.models import MODELS, configure, network_class, own, settings_for, short_name, typed_settings
from amc.runs.about import command, describe_run
from amc.runs.claim import claim, identify
from amc.runs.run import ABOUT, SUMMARY, Run
from amc.runs.tables import check_names
from amc.runs.winner import write_winner
from amc.storage import Folder, file_name
from amc.training.device import DeviceKind
from amc.training.job import Band
from amc.training.peers import check_batch_size
from tune.budget import Plan, parse_duration
from tune.cost import Constraints
from tune.demo import demo_dataset
from tune.experiment import Experiment, Limits, Placement
from tune.halving import Halving
from tune.ladder import Ladder
from tune.ledger import Ledger
from tune.proposals import candidates
from tune.pruning import Pruner
from tune.sitting import sitting
from tune.space import AUTO, Entries, Space, read_spaces
from tune.strategy import Strategy, stored_plan

DEFAULT_TRIALS = 50
DEMO_TIME = "4m30s"
_AUTO_EPOCHS = {True: 100, False: 30}
"""The most in one trial, with `--time` and without."""
_REHEARSED = 4


def search(
    model: str,
    data: Location | Data | Dataset | None = None,
    out: Location | None = None,
    *,
    trials: int | None = None,
    epochs: int | None = None,
    time: str | float | None = None,
    settings: Mapping[str, Any] | None = None,
    space: Location | None = None,
    max_parameters: int | None = None,
    max_latency: float | None = None,
    objective_min_snr: float | None = None,
    objective_max_snr: float | None = None,
    seed: int = 0,
    split: str = "60/20/20",
    split_seed: int = 0,
    parallel: int | None = None,
    per_device: int | None = None,
    prune: bool = True,
    workers: int = 1,
    device: DeviceKind = "auto",
    address: str | None = None,
    began: float | None = None,
) -> Run:
    """Search the hyperparameters of `model`, or continue the same search in `out`.

    The arguments are the options of `python -m tune.search`; `settings` is `--set`. `time` counts from
    `began`, a reading of `time.monotonic`, or else from this call.
    """
    began = began or monotonic()
    require_counts(trials=trials, epochs=epochs, max_parameters=max_parameters)
    if max_latency is not None and not 0 < max_latency < math.inf:
        raise UserError(f"--max-latency must be a number of milliseconds above 0, not {max_latency}.")
    if trials is None and time is None:
        trials, time = DEFAULT_TRIALS, DEMO_TIME if data is None else None
    limits = Limits(trials=trials or math.inf, seconds=math.inf if time is None else parse_duration(time))
    placement = Placement(device=device, workers=workers, parallel=parallel, per_device=per_device)
    constraints = Constraints(max_parameters=max_parameters, max_latency=max_latency)
    band, parts = Band(objective_min_snr, objective_max_snr), Split.parse(split, split_seed)
    given, model = model, own.adopt(model)
    if model == AUTO and not prune:
        raise UserError("auto prunes nothing, so --no-prune has no meaning for it.")
    if not (model == AUTO or model in MODELS or own.is_own(model)):
        raise unknown("model", model, [AUTO, *MODELS])
    settings = typed_settings(list(MODELS) if model == AUTO else [model], settings or {})
    entries = read_spaces(model, space, settings)
    if own.is_own(model):
        check_names(network_class(model).Config.model_fields)

    with cluster.session(address):
        if own.is_own(model) and data is None:
            _rehearse(model, settings, LAYOUTS["2016a"].length, len(LAYOUTS["2016a"].classes))
        dataset = (
            demo_dataset("2016a" if model == AUTO else network_class(model).DEMO)
            if data is None
            else open_dataset(data)
        )
        ids = parts.ids(dataset)
        spaces = _fit_spaces(entries, settings, dataset, ids["train"], constraints, seed)
        paper = configure(*next((name, fitted.config({})) for name, fitted in spaces.items()), dataset.length)
        check_batch_size(paper.batch_size, workers)
        plan = Plan(
            epochs=epochs or (_AUTO_EPOCHS[time is not None] if model == AUTO else paper.default_epochs),
            epoch_frames=len(ids["train"]),
            val_frames=_count_in_band(band, dataset, ids["val"]),
            test_frames=len(ids["test"]),
        )
        strategy: Strategy
        if model == AUTO:
            strategy = Ladder(spaces, plan, seed)
        else:
            strategy = Halving(spaces[model], plan, seed, Pruner() if prune else None)
        out = out or "runs/" + file_name(f"{short_name(model)}-{dataset.name}")
        experiment = Experiment(folder=Folder.at(out), dataset=dataset, split=parts, strategy=strategy, band=band)

        options = {
            "set": settings,
            "epochs": epochs,
            "seed": seed,
            **vars(constraints),
            "objective_min_snr": band.low,
            "objective_max_snr": band.high,
            "no_prune": not prune or None,
        }
        searched = {
            f"{name}.{key}" if model == AUTO else key: entry
            for name in entries
            for key, entry in entries[name].items()
            if key not in settings
        }
        identity = identify("tune.search", model, dataset, parts, space=searched, **options)
        options |= {"space": space, "trials": trials, "time": time if isinstance(time, str | None) else f"{time:f}s"}
        options |= {"split": split, "split_seed": split_seed, "workers": workers, "out": f"{out}-again"}
        about = describe_run(data, dataset, parts) | {
            "model": model,
            "command": command(["tune.search", given], data, options),
            "searched": {name: list(fitted.distributions) for name, fitted in spaces.items()},
            "fixed": settings,
            "objective_snr": band,
            **vars(constraints),
        }
        with claim(experiment.folder, identity) as check_claim:
            return _run(experiment, limits, placement, Ledger(experiment, began, check_claim), about)


def _fit_spaces(
    entries: dict[str, Entries], settings: dict[str, Any], dataset: Dataset, train: Ids, limits: Constraints, seed: int
) -> dict[str, Space]:
    """Those that hold a possible configuration. If none does, the first one's reason is raised."""
    spaces: dict[str, Space] = {}
    problems = []
    for model in entries:
        space = Space.fit(model, entries[model], settings_for(model, settings), dataset, train)
        try:
            paper = space.config({})
            if not (
                drawn := list(itertools.islice(candidates(None, space, seed), _REHEARSED if own.is_own(model) else 1))
            ):
                raise UserError(f"No combination in the space is possible for frames of {dataset.length} samples.")
            if own.is_own(model):
                _rehearse_space(space, paper, drawn)
            space = replace(space, constraints=limits)
            # Finding that nothing fits takes long, so of several models only the first that fits is found now.
            if not spaces and not any(candidates(None, space, seed)):
                raise UserError(
                    "No combination that was drawn from the space is within --max-parameters and --max-latency."
                )
            spaces[model] = space
        except UserError as error:
            problems.append(error)
            if len(entries) > 1:
                note(f"{model} is left out. {error}")
    if not spaces:
        raise problems[0]
    return spaces


def _rehearse(model: str, settings: Mapping[str, Any], length: int, classes: int) -> None:
    own.rehearse(model, configure(model, settings, length), length, classes)


def _rehearse_space(space: Space, default: dict[str, Any], drawn: list[dict[str, Any]]) -> None:
    """The default must work, and some draw. A combination that fails among others that work is a failed trial."""
    _rehearse(space.model, default, space.length, space.classes)
    for config in drawn:
        try:
            return _rehearse(space.model, config, space.length, space.classes)
        except UserError as error:
            problem = UserError(f"No draw from the space works. With {space.params(config)}, {error}")
    raise problem


def _count_in_band(band: Band, dataset: Dataset, val: Ids) -> int:
    if count := int(band.holds(dataset.snrs[val]).sum()):
        return count
    levels = f"SNRs from {dataset.snr_levels[0]} to {dataset.snr_levels[-1]} dB" if dataset.snr_levels else "no SNRs"
    raise UserError(f"The objective's band, {band}, holds no validation frame: {dataset.name} has {levels}.")


def _run(experiment: Experiment, limits: Limits, placement: Placement, ledger: Ledger, about: dict[str, Any]) -> Run:
    study, folder = ledger.study, experiment.folder
    ended = len(study.records) - len(study.unfinished())
    if folder.has(SUMMARY):
        run = Run.open(folder.location)
        before = {name: limit or math.inf for name, limit in run.summary["limits"].items()}
        spent = ended >= limits.trials or ledger.seconds_before >= limits.seconds
        same = limits.trials <= before["trials"] and limits.seconds <= before["seconds"]
        if run.summary["trials_ended"] == ended and (spent or same):
            note("This search is finished. A higher --trials or --time extends it.")
            return run
    note(f"{'Continuing' if study.records else 'Starting'} the search in {folder}")
    folder.write_json(ABOUT, about)

    with sitting(experiment, limits, placement, ledger) as pool:
        winner, plan = study.leaders()[0], stored_plan(study)
        assert plan
        job, checkpoint = experiment.job(winner), experiment.checkpoint(winner)
        note(f"Scoring the winner, trial {winner.trial}, on test")
        test = pool.score(job, checkpoint, plan.test_frames)
        details = about | {
            "trials_ended": len(study.records) - len(study.unfinished()),
            "limits": {name: limit if limit < math.inf else None for name, limit in vars(limits).items()},
            "seconds": ledger.seconds,
            "hardware": sorted(pool.devices),
        }
        return write_winner(folder, experiment.dataset, job, checkpoint, winner, test, details)
