"""Ray Tune's `TrialScheduler`: the default one, and the rules that hold under any."""

from dataclasses import replace
from typing import Any

from ray.tune import schedulers
from ray.tune.schedulers import FIFOScheduler, TrialScheduler

from amc.cluster.ray_private import keep_idle_actors, kill_trial_actor
from amc.errors import UserError
from tune.execution.searcher import evaluation_in
from tune.execution.stopper import Unsaved
from tune.strategies.pruning import Pruner
from tune.study.study import Study

_PAUSING = schedulers.HyperBandScheduler, schedulers.PopulationBasedTraining, schedulers.ResourceChangingScheduler


class SuccessiveHalving(FIFOScheduler):
    """Unlike Tune's ASHA it finds its rungs in the study, so that they outlive a crash."""

    def __init__(self, pruner: Pruner, study: Study) -> None:
        super().__init__()
        self._pruner, self._study = pruner, study

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        record = self._study.records[trial.config["trial"]]
        record = replace(record, history=[*record.history[: result["epoch"] - 1], evaluation_in(result)])
        return str(self.STOP if self._pruner.prunes(record, self._study.records) else self.CONTINUE)


class Sparing(Unsaved, TrialScheduler):
    """Any scheduler, but it stops no baseline, and no resumed trial at an epoch that it had passed before."""

    def __init__(self, scheduler: TrialScheduler, study: Study) -> None:
        super().__init__()
        if isinstance(scheduler, _PAUSING):
            raise UserError(f"{type(scheduler).__name__} pauses trials. Give one that only stops them, as ASHA does.")
        self._scheduler, self._study = scheduler, study
        self._controller: Any = None
        for name in ("on_trial_error", "on_trial_complete", "on_trial_remove", "choose_trial_to_run", "debug_string"):
            setattr(self, name, getattr(scheduler, name))

    def kill(self, trial_id: str) -> None:
        """Tune's process for that trial. Only a scheduler is given the means."""
        kill_trial_actor(self._controller, trial_id)

    def set_search_properties(self, metric: str, mode: str, **spec: Any) -> bool:
        self._scheduler.set_search_properties(metric, mode, **spec)  # It keeps a metric of its own.
        return True

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        if not self._controller:  # A trial is proposed just after the last has ended, with its result known.
            keep_idle_actors(tune_controller, trial)
            self._controller = tune_controller
        self._scheduler.on_trial_add(tune_controller, trial)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        record = self._study.records[trial.config["trial"]]
        stops = self._scheduler.on_trial_result(tune_controller, trial, result) == self.STOP
        return str(
            self.STOP if stops and not record.baseline and result["epoch"] > len(record.history) else self.CONTINUE
        )
