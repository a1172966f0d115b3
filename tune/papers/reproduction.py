"""`reproduce`: one of the papers' experiments, with its split and recipe."""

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
from amc.runs.tables import write_table
from amc.storage import Folder, file_name
from amc.training.loop import check_trainable
from amc.training.spec import TrainingSpec
from tune.commands.arms import train_arms
from tune.commands.report import replace_report
from tune.execution.workload import Workload
from tune.options import ReproduceOptions
from tune.papers.experiments import EXPERIMENTS, Arm, Experiment
from tune.papers.leak import LeakySplit
from tune.papers.results import Results, document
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
    options = ReproduceOptions(experiment=experiment, data=data, **keywords)
    if experiment not in EXPERIMENTS:
        raise unknown("experiment", experiment, EXPERIMENTS)
    design, quick = EXPERIMENTS[experiment], options.quick
    fixed = typed_settings([arm.model for arm in design.arms.values()], options.settings or {})
    if varied := fixed.keys() & {name for arm in design.arms.values() for name in arm.settings}:
        raise UserError(f"{experiment} varies {min(varied)} itself, so --set cannot fix it.")

    with cluster.session(options.address, dashboard=options.dashboard):
        whole = demo_dataset(_DATASETS[design.paper][0]) if data is None else open_dataset(data)
        radioml = _radioml(whole, design)
        dataset = _thinned(
            whole, design.quick[0] // whole.length if quick else _FCT_FRAMES if design.paper == "fct" else None
        )
        clean = Split.parse("fct" if design.paper == "fct" else "ctgnet-10b" if radioml == "2016b" else "ctgnet-10a")
        splits = {name: LeakySplit(clean.shares) if arm.leaky else clean for name, arm in design.arms.items()}
        train = {split: split.ids(dataset)["train"] for split in set(splits.values())}
        recipe = {"recipe": "paper"} | (_QUICK if quick else {}) | fixed
        arms = []
        for name, arm in design.arms.items():
            config = configure(
                arm.model, _fitted(arm, dataset.length) | settings_for(arm.model, recipe), dataset.length
            )
            check_trainable(config, dataset, train[splits[name]], options.workers)
            epochs = options.epochs or (design.quick[1] if quick else config.default_epochs)
            lengths: dict[str, Any] = {"epochs": epochs, "epoch_frames": len(train[splits[name]])}
            spec = TrainingSpec(model=arm.model, config=config.model_dump(), seed=options.seed, **lengths)
            latency = latency_ms(Shape.of(arm.model, spec.config, dataset.length, len(dataset.classes)))
            arms.append(Record(trial=0, spec=spec, arm=name, latency_ms=latency))
        out = out or "runs/" + file_name(f"{experiment}-{dataset.name}{'-quick' * quick}")
        folder, options = Folder.at(out), replace(options, settings=fixed, out=f"{out}-again")
        line = options.command("tune.reproduce", experiment)
        about: dict[str, Any] = describe_run(data, dataset, clean) | {"command": line}
        about["data"]["selection"] = vars(dataset.selection)
        records, runs = train_arms(
            Workload(folder, dataset, clean, Fixed(arms), options, arm_splits=splits),
            identify("tune.reproduce", experiment, dataset, clean) | options.identity(),
            about,
            lambda records: [name for name in design.arms if records[name].status == "complete"],
        )

    for name, run in runs.items():
        if design.arms[name].leaky:  # Any later score of this model on its dataset would be inflated.
            for file in (run.folder / "best").names():
                (run.folder / "best").delete(file)
    found = Results(
        name=experiment,
        dataset=dataset,
        records={name: records[name] for name in design.arms},
        runs=runs,
        train={name: train[split] for name, split in splits.items()},
        radioml=radioml or _DATASETS[design.paper][0],
        objection=_objection(whole, design, radioml, changed=bool(quick or options.epochs or fixed)),
    )
    written = replace_report(document(found, line), folder)
    write_table(folder, "results", dict(written.tables["results"].items()))
    return written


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
