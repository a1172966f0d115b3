"""`reproduce`: the papers' experiments, with their splits and recipes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from amc import cluster
from amc.data.catalog import RADIOML, recognise
from amc.data.dataset import Dataset
from amc.data.options import Data
from amc.data.prepare import Location, demo_dataset, open_dataset
from amc.data.splits import Split
from amc.errors import UserError, unknown
from amc.models import configure, settings_for, typed_settings
from amc.reports.document import Written
from amc.runs.about import describe_run
from amc.runs.lock import identify
from amc.storage import Folder, file_name
from amc.training.loop import check_trainable
from amc.training.spec import TrainingSpec
from tune.analysis.seeds import Tested
from tune.commands.arms import Arms, Records, train_arms
from tune.commands.report import rebuild
from tune.execution.workload import Workload
from tune.options import ReproduceOptions
from tune.papers.experiments import EXPERIMENTS, Arm, Experiment
from tune.papers.leak import LeakySplit
from tune.papers.results import Results, measure
from tune.spaces.cost import Shape, latency_ms
from tune.strategies.fixed import Fixed
from tune.study.records import Record

_DATASETS = {"ctgnet": ("2016a", "2016b"), "fct": ("2018",)}
_FCT_FRAMES = 1_500_000
"""The stratified subset that its paper uses."""
_QUICK = {"batch_size": 32, "normalize": True}
"""With the papers' own, several models would still be at chance when a quick run ends."""


def reproduce(
    experiment: str, data: Location | Data | Dataset | None = None, out: Location | None = None, **keywords: Any
) -> Written:
    """Run `experiment`, or continue it in `out`. The keywords are the fields of `ReproduceOptions`."""
    return run_experiments(ReproduceOptions(experiment=[experiment], data=data, out=out, **keywords))[0]


def run_experiments(options: ReproduceOptions) -> list[Written]:
    """All their trainings run together, and an arm that several have is trained once."""
    designs, data, quick = _designs(options.experiment), options.data, options.quick
    design, title = next(iter(designs.values())), "+".join(designs)
    arms = [(name, arm) for each in designs.values() for name, arm in each.arms.items()]
    fixed = typed_settings([arm.model for _, arm in arms], options.settings or {})
    if varied := fixed.keys() & {name for _, arm in arms for name in arm.settings}:
        raise UserError(f"{title} varies {min(varied)} itself, so --set cannot fix it.")

    with cluster.session(options.address, dashboard=options.dashboard):
        whole = demo_dataset(_DATASETS[design.paper][0]) if data is None else open_dataset(data)
        radioml = _radioml(whole, design)
        dataset = _thinned(
            whole, design.quick[0] // whole.length if quick else _FCT_FRAMES if design.paper == "fct" else None
        )
        clean = Split.parse("fct" if design.paper == "fct" else "ctgnet-10b" if radioml == "2016b" else "ctgnet-10a")
        splits = {name: LeakySplit(clean.shares) if arm.leaky else clean for name, arm in arms}
        recipe, epochs = {"recipe": "paper"} | (_QUICK if quick else {}) | fixed, options.epochs
        specs = {
            name: _spec(arm, recipe, epochs or quick * design.quick[1], dataset, splits[name], options.workers)
            for name, arm in arms
        }
        trainings = _trainings(specs, range(options.seed, options.seed + options.seeds), dataset)
        out = options.out or "runs/" + file_name(f"{title}-{dataset.name}{'-quick' * quick}")
        folder, options = Folder.at(out), replace(options, settings=fixed, out=f"{out}-again")
        line = options.command("tune.reproduce", *designs)
        about: dict[str, Any] = describe_run(data, dataset, clean) | {"command": line}
        about["data"]["selection"] = vars(dataset.selection)
        distinct = {str(record.arm): record for each in trainings.values() for record in each}
        own_splits = {name: record.spec.split for name, record in distinct.items()}
        workload = Workload(folder, dataset, clean, Fixed(list(distinct.values())), options, arm_splits=own_splits)
        names = {arm: [str(record.arm) for record in each] for arm, each in trainings.items()}

        def complete(records: Records) -> list[str]:
            sound = (each for each in names.values() if all(records[name].status == "complete" for name in each))
            return list(dict.fromkeys(name for each in sound for name in each))

        identity = identify("tune.reproduce", title, dataset, clean) | options.identity()
        ((records, runs),) = train_arms([Arms(workload, identity, about, complete)])

    for name, run in runs.items():
        if isinstance(own_splits[name], LeakySplit):  # Any later score of this model on its dataset would be inflated.
            for file in (run.folder / "best").names():
                (run.folder / "best").delete(file)
    errors = {arm: records[name].error or "" for arm in names for name in names[arm] if records[name].error}
    written = []
    for experiment, design in designs.items():
        tested = {arm: Tested(arm, [runs[name] for name in names[arm]]) for arm in design.arms if arm not in errors}
        if not tested:
            raise UserError(f"Every arm of {experiment} failed on some seed. See {folder / 'trials.parquet'}.")
        found = Results(
            name=experiment,
            dataset=dataset,
            tested=tested,
            errors={arm: errors[arm] for arm in design.arms if arm in errors},
            splits={arm: splits[arm] for arm in design.arms},
            radioml=radioml or _DATASETS[design.paper][0],
            objection=_objection(whole, design, radioml, changed=bool(quick or epochs or fixed)),
        )
        home = folder / experiment if len(designs) > 1 else folder
        measure(found, line).save(home)
        written.append(rebuild(home, home))
    return written


def _designs(names: Sequence[str]) -> dict[str, Experiment]:
    """With `--quick`, the first one's size holds for all."""
    for name in names:
        if name not in EXPERIMENTS:
            raise unknown("experiment", name, EXPERIMENTS)
    designs = {name: EXPERIMENTS[name] for name in names}
    if len({design.paper for design in designs.values()}) > 1:
        raise UserError("The two papers use different data and splits. Give the experiments of one at a time.")
    return designs


def _spec(arm: Arm, recipe: dict[str, Any], epochs: int, dataset: Dataset, split: Split, workers: int) -> TrainingSpec:
    """With 0 `epochs`, as many as the recipe has."""
    config = configure(arm.model, _fitted(arm, dataset.length) | settings_for(arm.model, recipe), dataset.length)
    check_trainable(config, dataset, train := split.ids(dataset)["train"], workers)
    lengths: dict[str, Any] = {"epochs": epochs or config.default_epochs, "epoch_frames": len(train)}
    return TrainingSpec(model=arm.model, config=config.model_dump(), split=split, **lengths)


def _trainings(specs: dict[str, TrainingSpec], seeds: range, dataset: Dataset) -> dict[str, list[Record]]:
    """By arm, one for each seed. They are named for the first arm that has their spec."""
    trainings = {}
    for arm, spec in specs.items():
        name = next(name for name, other in specs.items() if other == spec)
        latency = latency_ms(Shape.of(spec.model, spec.config, dataset.length, len(dataset.classes)))
        trainings[arm] = [
            Record(
                trial=0,
                spec=replace(spec, seed=seed),
                arm=name + f", seed {seed}" * (seed > seeds[0]),
                latency_ms=latency,
            )
            for seed in seeds
        ]
    return trainings


def _radioml(dataset: Dataset, design: Experiment) -> str | None:
    """Which of the paper's datasets has this one's shape."""
    name = recognise(dataset.classes, dataset.snr_levels, dataset.length, len(dataset.ids))
    return name if name in _DATASETS[design.paper] else None


def _objection(dataset: Dataset, design: Experiment, radioml: str | None, *, changed: bool) -> str | None:
    """Why the published values cannot be set against ours."""
    if dataset.synthetic or not radioml:
        return (
            f"{dataset.name} is not the whole of {' or '.join(RADIOML[name].title for name in _DATASETS[design.paper])}"
        )
    return "--quick, --epochs or --set changed the paper's recipe" if changed else None


def _thinned(dataset: Dataset, frames: int | None) -> Dataset:
    if frames is None or frames >= len(dataset.ids):
        return dataset
    fraction = (dataset.selection.fraction or 1) * frames / len(dataset.ids)
    return dataset.select(replace(dataset.selection, fraction=fraction))


def _fitted(arm: Arm, length: int) -> dict[str, Any]:
    """FCT's patches are given for its own frame length."""
    patches = ("window", "stride") if arm.model == "fct" else ()
    return {name: max(1, value * length // 1024) if name in patches else value for name, value in arm.settings.items()}
