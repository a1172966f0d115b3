"""`reproduce`: one of the papers' experiments, with its split and recipe."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from amc import cluster
from amc.data.catalog import LAYOUTS, recognise
from amc.data.dataset import Dataset
from amc.data.options import Data
from amc.data.prepare import Location, open_dataset
from amc.data.splits import Split
from amc.errors import UserError, require_counts, unknown
from amc.models import configure, settings_for, typed_settings
from amc.reports.document import Written
from amc.runs.about import command, describe_run
from amc.runs.claim import identify
from amc.runs.tables import Task, write_table
from amc.storage import Folder, file_name
from amc.training.device import DeviceKind
from amc.training.loop import training_pool
from amc.training.peers import check_batch_size
from tune.agenda import Agenda, carry_out
from tune.cost import Shape, latency_ms
from tune.demo import demo_dataset
from tune.experiment import Experiment, Placement
from tune.papers.experiments import EXPERIMENTS, Arm, PaperExperiment
from tune.papers.leak import LeakySplit
from tune.papers.results import Outcome, document
from tune.reporting import replace_report

_DATASETS = {"ctgnet": ("2016a", "2016b"), "fct": ("2018",)}
_FCT_FRAMES = 1_500_000
"""The stratified subset that its paper uses."""
_QUICK = {"batch_size": 32, "normalize": True}
"""With the papers' own, several models would still be at chance when a quick run ends."""


def reproduce(
    experiment: str,
    data: Location | Data | Dataset | None = None,
    out: Location | None = None,
    *,
    quick: bool = False,
    epochs: int | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    parallel: int | None = None,
    per_device: int | None = None,
    workers: int = 1,
    device: DeviceKind = "auto",
    address: str | None = None,
) -> Written:
    """Run `experiment`, or continue it in `out`. The arguments are the options of `python -m tune.reproduce`."""
    if experiment not in EXPERIMENTS:
        raise unknown("experiment", experiment, EXPERIMENTS)
    require_counts(epochs=epochs)
    design = EXPERIMENTS[experiment]
    placement = Placement(device=device, workers=workers, parallel=parallel, per_device=per_device)
    fixed = typed_settings([arm.model for arm in design.arms.values()], settings or {})
    if varied := fixed.keys() & {name for arm in design.arms.values() for name in arm.settings}:
        raise UserError(f"{experiment} varies {min(varied)} itself, so --set cannot fix it.")
    options = {"quick": quick or None, "epochs": epochs, "set": fixed, "seed": seed}

    with cluster.session(address):
        whole = demo_dataset(_DATASETS[design.paper][0]) if data is None else open_dataset(data)
        radioml = _radioml(whole, design)
        dataset = _thinned(
            whole, design.quick[0] // whole.length if quick else _FCT_FRAMES if design.paper == "fct" else None
        )
        clean = Split.parse("fct" if design.paper == "fct" else "ctgnet-10b" if radioml == "2016b" else "ctgnet-10a")
        splits = {name: LeakySplit(clean.shares) if arm.leaky else clean for name, arm in design.arms.items()}
        train = {split: split.ids(dataset)["train"] for split in set(splits.values())}
        recipe = {"recipe": "paper"} | (_QUICK if quick else {}) | fixed
        tasks = []
        for name, arm in design.arms.items():
            config = configure(
                arm.model, _fitted(arm, dataset.length) | settings_for(arm.model, recipe), dataset.length
            )
            check_batch_size(config.batch_size, workers)
            training_pool(dataset, train[splits[name]], config.min_train_snr)
            task = Task(
                model=arm.model,
                config=config.model_dump(),
                seed=seed,
                planned_epochs=epochs or (design.quick[1] if quick else config.default_epochs),
                epoch_frames=len(train[splits[name]]),
                role=name,
                latency_ms=latency_ms(Shape.of(arm.model, config.model_dump(), dataset.length, len(dataset.classes))),
            )
            tasks.append(task)
        out = out or "runs/" + file_name(f"{experiment}-{dataset.name}{'-quick' * quick}")
        folder, line = Folder.at(out), command(["tune.reproduce", experiment], data, options | {"out": f"{out}-again"})
        about: dict[str, Any] = describe_run(data, dataset, clean) | {"command": line}
        about["data"]["selection"] = vars(dataset.selection)
        records, runs = carry_out(
            Experiment(
                folder=folder, dataset=dataset, split=clean, strategy=Agenda(tasks), other_splits=dict(splits.items())
            ),
            identify("tune.reproduce", experiment, dataset, clean, **options),
            about,
            placement,
            lambda records: [name for name in design.arms if records[name].status == "complete"],
        )

    for name, run in runs.items():
        if design.arms[name].leaky:  # Any later score of this model on its dataset would be inflated.
            for file in (run.folder / "best").names():
                (run.folder / "best").delete(file)
    outcome = Outcome(
        name=experiment,
        dataset=dataset,
        records={name: records[name] for name in design.arms},
        runs=runs,
        train={name: train[split] for name, split in splits.items()},
        radioml=radioml or _DATASETS[design.paper][0],
        objection=_objection(whole, design, radioml, changed=bool(quick or epochs or fixed)),
    )
    written = replace_report(document(outcome, line), folder)
    write_table(folder, "results", written.tables["results"])
    return written


def _radioml(dataset: Dataset, design: PaperExperiment) -> str | None:
    """Which of the paper's datasets has this one's shape."""
    name = recognise(dataset.classes, dataset.snr_levels, dataset.length, len(dataset.ids))
    return name if name in _DATASETS[design.paper] else None


def _objection(dataset: Dataset, design: PaperExperiment, radioml: str | None, *, changed: bool) -> str | None:
    """Why the published values cannot be set against ours."""
    if dataset.synthetic or not radioml:
        return (
            f"{dataset.name} is not the whole of {' or '.join(LAYOUTS[name].title for name in _DATASETS[design.paper])}"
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
