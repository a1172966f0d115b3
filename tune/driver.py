"""`search`: from the user's arguments to a finished run."""

import math
import re
from collections.abc import Mapping
from contextlib import closing
from time import monotonic
from typing import TYPE_CHECKING, Any

from amc import cluster
from amc.console import note
from amc.data.dataset import MANIFEST, NOT_RADIOML, Dataset
from amc.data.options import Data
from amc.data.prepare import Location, open_dataset, synthesize
from amc.data.sharing import share
from amc.data.splits import Split
from amc.errors import StorageError, UserError, require_counts
from amc.models import configure, network_class, parse_settings
from amc.runs.claim import IDENTITY, claim, identify
from amc.runs.run import SUMMARY, Run
from amc.runs.winner import write_winner
from amc.signals import on_interrupt
from amc.storage import Folder
from amc.training.device import DeviceKind
from amc.training.peers import check_batch_size
from tune.budget import Plan, parse_duration
from tune.experiment import Experiment, Limits, Placement
from tune.ledger import Ledger
from tune.proposals import candidates
from tune.space import Space, read_space
from tune.view import View

if TYPE_CHECKING:
    from tune.pool import Pool

DEFAULT_TRIALS = 50
DEMO_TIME = "4m30s"
_DEMO_PER_CELL = {"2016a": 100, "2018": 24}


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
    require_counts(trials=trials, epochs=epochs, parallel=parallel, per_device=per_device, workers=workers)
    if trials is None and time is None:
        trials, time = DEFAULT_TRIALS, DEMO_TIME if data is None else None
    limits = Limits(trials=trials or math.inf, seconds=math.inf if time is None else parse_duration(time))
    placement = Placement(device=device, workers=workers, parallel=parallel or math.inf, per_device=per_device)
    fixed, parts = parse_settings(model, settings or {}), Split.parse(split, split_seed)
    entries = read_space(model, space)

    with cluster.session(address):
        dataset = _demo(model) if data is None else open_dataset(data)
        fitted = Space.fit(model, entries, fixed, dataset, parts)
        paper = fitted.config({})
        check_batch_size(paper["batch_size"], workers)
        if not any(candidates(None, fitted, seed)):
            raise UserError(f"No combination in the space is possible for frames of {dataset.length} samples.")
        sizes = {name: len(ids) for name, ids in parts.ids(dataset).items()}
        experiment = Experiment(
            folder=Folder.at(out or "runs/" + re.sub(r"[^\w.-]+", "_", f"{model}-{dataset.name}")),
            dataset=dataset,
            split=parts,
            space=fitted,
            paper=paper,
            full_plan=Plan(
                epochs=epochs or configure(model, paper, dataset.length).default_epochs,
                epoch_frames=sizes["train"],
                val_frames=sizes["val"],
                test_frames=sizes["test"],
            ),
            seed=seed,
            prune=prune,
        )
        searched = {name: entry for name, entry in entries.items() if name in fitted.distributions}
        identity = identify(
            "tune.search",
            model,
            dataset,
            parts,
            set=fixed,
            space=searched,
            epochs=epochs,
            seed=seed,
            prune=prune,
        )
        with claim(experiment.folder, identity) as check_claim:
            return _run(experiment, limits, placement, Ledger(experiment, began, check_claim))


def _demo(model: str) -> Dataset:
    note(f"No --data was given, so this search runs on a small set of {NOT_RADIOML}.")
    shape = network_class(model).DEMO
    return synthesize(shape, per_cell=_DEMO_PER_CELL[shape])


def _run(experiment: Experiment, limits: Limits, placement: Placement, ledger: Ledger) -> Run:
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

    with cluster.connect():
        # These import Ray, which must wait until its environment is set.
        from tune.coordinator import Coordinator
        from tune.scheduling import run_trials

        with closing(_pool(experiment, limits, placement)) as pool:
            with View(study, limits, list(experiment.space.distributions)) as view:
                coordinator = Coordinator(experiment, limits, ledger, pool, view)
                with on_interrupt(lambda: coordinator.abort(KeyboardInterrupt())):
                    coordinator.tick()
                    run_trials(coordinator)
                    _publish_last(ledger, coordinator.problem)
            if not study.leaders():
                raise ledger.no_winner()
            return _conclude(experiment, limits, ledger, pool)


def _pool(experiment: Experiment, limits: Limits, placement: Placement) -> "Pool":
    """Once it is known that the cluster can give what the search needs, and can reach its storage."""
    from amc.resources import check_nodes_reach, choose_device
    from tune.engine import Setup
    from tune.pool import Pool

    width = min(placement.parallel, limits.trials)
    lanes = placement.per_device if placement.workers == 1 else 1
    setup = Setup(
        folder=experiment.folder,
        device=choose_device(placement.device, placement.workers, at_once=max(1, width / (lanes or 1))),
        data=share(experiment.dataset, experiment.folder, other_machines=cluster.joined()),
        workers=placement.workers,
        paper=experiment.job(experiment.paper, experiment.full_plan),
        lanes=lanes,
        timed=limits.seconds < math.inf,
    )
    check_nodes_reach((setup.folder, IDENTITY), (setup.data.folder, MANIFEST))
    return Pool(setup, width)


def _publish_last(ledger: Ledger, problem: BaseException | None) -> None:
    try:
        ledger.publish()
    except StorageError:
        if problem is None:
            raise
    if problem:
        raise problem


def _conclude(experiment: Experiment, limits: Limits, ledger: Ledger, pool: "Pool") -> Run:
    study, plan = ledger.study, ledger.plan
    assert plan
    winner = study.leaders()[0]
    job, checkpoint = experiment.job(winner.config, plan), experiment.checkpoint(winner, plan)
    note(f"Scoring the winner, trial {winner.trial}, on test")
    test = pool.score(job, checkpoint, plan.test_frames)
    details = {
        "searched": list(experiment.space.distributions),
        "fixed": experiment.space.fixed,
        "trials_ended": len(study.records) - len(study.unfinished()),
        "limits": {
            name: limit if limit < math.inf else None
            for name, limit in (("trials", limits.trials), ("seconds", limits.seconds))
        },
        "seconds": ledger.seconds,
        "hardware": sorted(pool.devices),
    }
    return write_winner(experiment.folder, experiment.dataset, job, checkpoint, winner, test, details)
