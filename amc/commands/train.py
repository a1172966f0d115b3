"""`amc train`: one training, written as a run of one trial."""

import itertools
import os
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

import torch

from amc import cluster
from amc.commands.again import Earlier
from amc.data.dataset import MANIFEST, Dataset
from amc.data.options import Data
from amc.data.prepare import Location, open_dataset
from amc.data.sharing import share
from amc.data.splits import ALL_SNRS, Split
from amc.errors import UserError
from amc.models import configure, impaired, own, parse_settings, short_name
from amc.models.classifier import DESCRIPTION, GENERAL, Classifier, is_whole, model_folder, weights_digest
from amc.models.fine_tuning import check_unseen, fine_tuning_settings
from amc.options import ModelRecipe, TrainOptions
from amc.reports.runs import run_report
from amc.runs.about import describe_run
from amc.runs.lock import CHECKPOINTS, IDENTITY, claim, identify
from amc.runs.run import ABOUT, SUMMARY, Run
from amc.runs.tables import TrialRecord, check_names, write_trials
from amc.runs.winner import began_from, score_on_test, write_winner
from amc.storage import Folder
from amc.system.console import note, notices, progress
from amc.system.device import describe, is_gpu, local_device
from amc.system.signals import on_interrupt
from amc.training.checkpoint import Checkpoint
from amc.training.harmless import harmless
from amc.training.loop import check_trainable
from amc.training.report import Report
from amc.training.spec import TrainingSpec
from amc.workers.readiness import worth_compiling
from amc.workers.resources import Device, check_nodes_reach, choose_device
from amc.workers.retries import Retries
from amc.workers.worker import Setup, Worker


def train(
    model: Location, data: Location | Data | Dataset | None = None, out: Location | None = None, **keywords: Any
) -> Run:
    """Train `model`, or a trial of the run in that folder. Keep its best epoch on validation, and score that on test.

    The keywords are the fields of `TrainOptions`. The same call again continues an interrupted training.
    """
    options = TrainOptions(model=os.fspath(model), data=data, out=out, **keywords)
    earlier = Earlier.named_by(options)
    model = earlier.model if earlier else own.adopt(options.model)
    settings = fixed = parse_settings(model, impaired(options.settings, options.impair))
    options = earlier.completed(options) if earlier else _completed(options)
    split, folder = Split.parse(options.split, options.split_seed), Folder.at(options.out)
    inherited, init, init_name = {}, options.init, None
    if earlier:
        inherited = earlier.settings
        init, init_name = (init, None) if init else earlier.init
    stored = init and Classifier.load(init, options.code)
    with cluster.session(options.address), ExitStack() as stack:
        dataset = earlier.dataset(data) if earlier else open_dataset(options.data)
        same_data = earlier and earlier.had(dataset)
        if earlier and same_data:  # The first release placed groups in another way.
            split = replace(split, mends=earlier.split.mends)
        about, train_ids = describe_run(options.data, dataset, split), split.ids(dataset)["train"]
        if stored:
            check_unseen(stored, dataset, split, init)
            settings = fine_tuning_settings(stored, model, inherited | fixed, init, len(train_ids))
        # What a trial had on its own data stands. On other data, its augmentation may merge classes.
        asked = inherited | fixed if same_data else fixed
        config = configure(model, inherited | settings | harmless(asked, dataset, train_ids), dataset.length)
        check_trainable(config, dataset, train_ids, options.workers)
        if code := own.source_of(model):
            check_names(config.model_dump())
            own.rehearse(model, config.model_dump(), dataset.length, len(dataset.classes))
        epochs = options.epochs or (earlier.epochs(len(train_ids)) if earlier else config.default_epochs)
        options = replace(options, settings=fixed, epochs=epochs, out=f"{options.out}-again")
        spec = TrainingSpec(model=model, config=config.model_dump(), seed=options.seed, epochs=epochs, code=code)
        spec = replace(spec, split=split, epoch_frames=len(train_ids))
        identity = identify("amc train", model, dataset, split) | options.identity() | {"--set": spec.config}
        if earlier:
            earlier.announce(epochs)
            if same_data and earlier.band != ALL_SNRS:
                spec = replace(spec, band=earlier.band)
                about["objective_snr"] = identity["objective"] = earlier.band
        if stored:
            source = model_folder(init)
            spec = replace(spec, init=GENERAL if init == GENERAL else source.location)
            if init_name:
                spec = replace(spec, init=init_name, init_copy=spec.init)
            identity["--init"] = f"weights {weights_digest(source)}"
            note(began_from(spec.init))
        check_claim = stack.enter_context(claim(folder, identity, defaults=config.model_construct().model_dump()))
        if folder.has(SUMMARY) and is_whole(folder / "best"):
            note(f"{folder} already holds this training, finished.")
            return Run.open(folder.location)
        about |= {"model": model, "init": spec.init, "command": options.command("amc train", options.model)}
        folder.write_json(ABOUT, about)
        checkpoint = Checkpoint(folder / CHECKPOINTS, "trial-0.safetensors")
        checkpoint.vetted()
        worker = stack.enter_context(closing(Worker(_setup(options, dataset, folder, spec, stack))))
        record = _follow(worker, spec, checkpoint, folder, check_claim)
        test, hardware = worker.call(lambda feed: (score_on_test(spec, checkpoint, feed), describe(feed.device)))
        check_claim()
        details = about | {"hardware": [hardware], "workers": options.workers}
        return write_winner(folder, dataset, record, checkpoint, test, details, lambda run: run_report(run).html())


def _completed(options: TrainOptions) -> TrainOptions:
    if missing := [f"--{name}" for name in ("data", "out") if getattr(options, name) is None]:
        raise UserError(f"Give {' and '.join(missing)}. Only a run that is trained again has defaults for them.")
    usual = ModelRecipe(model=options.model)
    left_out = [name for name in ("seed", "split", "split_seed") if getattr(options, name) is None]
    return replace(options, **{name: getattr(usual, name) for name in left_out})


def _setup(options: TrainOptions, dataset: Dataset, folder: Folder, spec: TrainingSpec, stack: ExitStack) -> Setup:
    """One device of this machine needs no Ray."""
    if options.workers == 1 and not (options.address or os.environ.get("RAY_ADDRESS")):
        device = Device(gpu=is_gpu(local_device(options.device)), threads=torch.get_num_threads())
        data = share(dataset, folder, other_machines=False)
        return Setup(data=data, device=device, compiled_for=worth_compiling(spec))
    stack.enter_context(cluster.connect())
    device = choose_device(options.device, options.workers, at_once=1)
    data = share(dataset, folder, other_machines=cluster.joined())
    device.wait_for(options.workers)
    weights = spec.init_copy or spec.init
    start = [(Folder.at(weights), DESCRIPTION)] if weights and weights != GENERAL else []
    check_nodes_reach((folder, IDENTITY), (data.folder, MANIFEST), *start)
    return Setup(data=data, device=device, team=options.workers)


def _follow(
    worker: Worker, spec: TrainingSpec, checkpoint: Checkpoint, folder: Folder, check_claim: Callable[[], None]
) -> TrialRecord:
    """Train to the end, keeping the screen and the tables current."""
    interrupted, notice, retries, keys = threading.Event(), notices(), Retries(), map(str, itertools.count())
    record, report = TrialRecord(trial=0, spec=spec, status="running"), Report(outcome="lost")
    total = spec.epochs * (spec.epoch_frames or 0)
    with progress(f"Training {short_name(spec.model)}", total) as advance, on_interrupt(interrupted.set):
        while report.outcome == "running" or (report.outcome == "lost" and not interrupted.is_set()):
            if report.outcome == "lost":
                worker.start(key := next(keys), retries.applied(spec), checkpoint)
            elif interrupted.is_set():
                worker.stop()
            report = worker.report(key, retries.epochs, timeout=0.1)
            check_claim()
            notice(report.step_fallback)
            if report.parameters:
                record = replace(record, history=report.history, **report.progress())
                advance(report.frames)
            if new := report.history[retries.epochs :]:
                retries.reached(len(report.history))
                write_trials(folder, [record])
            for last in new:
                scores = f"loss {last.train_loss:.4f}, validation {last.val_accuracy:.2%}"
                note(f"epoch {last.epoch}/{spec.epochs}: {scores}, {last.frames_per_second:,.0f} frames/s")
            if report.outcome == "lost" and (report := retries.after_loss(report.error, alone=True)).outcome == "lost":
                note(f"A worker was lost, and the training continues from its checkpoint. {report.error}")
    if report.outcome != "halted":
        status = "interrupted" if report.outcome == "lost" else report.outcome
        record = replace(record, status=status, error=report.error)
        write_trials(folder, [record])
    if report.outcome != "complete":
        raise KeyboardInterrupt if interrupted.is_set() else UserError(report.error)
    return record
