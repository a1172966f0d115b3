"""The `Tuner` of a search, and the callback that keeps the run's folder and the screen current."""

import logging
import tempfile
import warnings
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.schedulers import FIFOScheduler

from amc.cluster.ray_private import session_folder
from amc.errors import StorageError
from amc.system.environment import environment
from amc.system.signals import on_interrupt
from tune.execution.dispatch import Dispatcher
from tune.execution.pool import Pool
from tune.execution.scheduler import Sparing, SuccessiveHalving
from tune.execution.searcher import StudySearcher
from tune.execution.stopper import SearchStopper, Unsaved
from tune.execution.trainable import Trial
from tune.execution.writer import RunWriter
from tune.outputs.progress import ProgressView
from tune.outputs.tensorboard import TensorBoard

_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",
    "TUNE_MAX_PENDING_TRIALS_PG": "64",
    "RAY_AIR_NEW_OUTPUT": "0",
}


class _Outputs(Unsaved, tune.Callback):
    def __init__(
        self, writer: RunWriter, view: ProgressView, scratch: str, trials: Dispatcher, stopper: SearchStopper
    ) -> None:
        self._writer, self._view, self._trials, self._stopper = writer, view, trials, stopper
        self._board = cache(lambda run: TensorBoard(run, Path(tempfile.mkdtemp(dir=scratch))))

    def on_step_end(self, **_: Any) -> None:
        with self._stopper.guard():
            self._view.update(self._trials.running, self._writer.seconds)
            if not isinstance(self._stopper.problem, StorageError):
                self._writer.publish(self._trials.running, when_due=True)

    def on_trial_result(self, trial: Any, result: dict[str, Any], **_: Any) -> None:
        with self._stopper.guard():
            run, record = self._writer.origin(trial.config["trial"])
            self._board(run).log(record.trial, result)

    def on_trial_complete(self, trial: Any, **_: Any) -> None:
        with self._stopper.guard():
            run, record = self._writer.origin(trial.config["trial"])
            self._view.ended(record)
            self._board(run).end(record)

    on_trial_error = on_trial_complete


def fit(writer: RunWriter, pool: Pool) -> None:
    """Return when nothing more will start and every trial has ended, with the run's folder up to date."""
    for name in ("ray.tune", "ray.air", "ray.train"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    workload, study, pruner = writer.workload, writer.study, writer.workload.strategy.pruner
    scheduler = Sparing(workload.scheduler or (SuccessiveHalving(pruner, study) if pruner else FIFOScheduler()), study)
    trials, stopper = Dispatcher(workload, study, pool), SearchStopper(writer, pool, scheduler.kill)
    view = ProgressView(study, workload.trials, workload.seconds, workload.strategy.shown)

    def idle() -> None:
        stopper.stop_all()
        outputs.on_step_end()

    with (
        environment(_ENVIRONMENT),
        tempfile.TemporaryDirectory(dir=session_folder()) as scratch,
        warnings.catch_warnings(),
        view.live or nullcontext(),
        on_interrupt(lambda: stopper.abort(KeyboardInterrupt())),
    ):
        warnings.filterwarnings("ignore", module="ray")
        outputs = _Outputs(writer, view, scratch, trials, stopper)
        with stopper.guard():
            tune.Tuner(
                Trial,
                tune_config=tune.TuneConfig(
                    metric="val_accuracy",
                    mode="max",
                    search_alg=StudySearcher(writer, trials, stopper, idle),
                    scheduler=scheduler,
                    num_samples=-1,
                    reuse_actors=True,
                    trial_name_creator=lambda trial: f"trial-{trial.config['trial']}",
                    trial_dirname_creator=lambda trial: trial.trial_id,
                ),
                run_config=tune.RunConfig(
                    storage_path=scratch,
                    stop=stopper,
                    callbacks=[outputs, *workload.callbacks],
                    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                    verbose=0,
                ),
            ).fit()
        writer.publish_last(stopper.problem)
