"""Ray Tune, driven by a coordinator.

Tune's own files go to a temporary folder and are never read: the study is the only record, since two
records disagree after a crash.
"""

import functools
import logging
import tempfile
import time
import warnings
from collections.abc import Callable
from typing import Any

from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from amc.cluster import environment, this_node
from tune.coordinator import Coordinator
from tune.trial import Trial

_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",
    "TUNE_MAX_PENDING_TRIALS_PG": "64",
    "RAY_AIR_NEW_OUTPUT": "0",
}
_TRIAL_BYTES = 2**27


def most_trials() -> int:
    """As many as the driver's node has memory for."""
    return max(1, int(this_node()[1]["memory"] // _TRIAL_BYTES))


def _guarded(method: Callable[..., Any]) -> Callable[..., Any]:
    """An error in the coordinator stops the search in good order, and is raised once Tune has returned."""

    @functools.wraps(method)
    def guard(self: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return method(self, *args, **kwargs)
        except Exception as error:
            self.coordinator.abort(error)
            return None

    return guard


class _Hook:
    coordinator: Coordinator

    def of(self, coordinator: Coordinator) -> Any:
        self.coordinator = coordinator
        return self

    def __getstate__(self) -> dict[str, Any]:  # Tune pickles its hooks into a snapshot when it ends.
        return {}


class _Searcher(_Hook, Searcher):
    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        while not self.coordinator.done:
            config = self._start(trial_id)
            if config or not self.coordinator.idle:
                return config
            time.sleep(0.02)  # With nothing running, Tune itself would ask only once a second.
            self._tick()
        return str(Searcher.FINISHED)

    @_guarded
    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self.coordinator.lose(trial_id)

    @_guarded
    def _start(self, trial_id: str) -> dict[str, Any] | None:
        return self.coordinator.start(trial_id)

    @_guarded
    def _tick(self) -> None:
        self.coordinator.tick()

    def save(self, checkpoint_path: str) -> None:
        raise NotImplementedError  # which is how a searcher tells Tune that it has no state to save


class _Scheduler(_Hook, FIFOScheduler):
    _keeps_actors = False

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        if not self._keeps_actors:
            # Tune keeps an idle actor only for a trial that is already pending, and else spends seconds on a
            # new one. Ours are proposed just after the last has ended, with its result known.
            controller = getattr(tune_controller, "_tune_controller", tune_controller)
            controller._actor_cache.increase_max(trial.placement_group_factory, by=2**20)
            self._keeps_actors = True

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        return str(self.CONTINUE if self._receive(trial.trial_id, result) else self.STOP)

    @_guarded
    def _receive(self, trial_id: str, result: dict[str, Any]) -> bool:
        return self.coordinator.receive(trial_id, result["report"])


class _Clock(_Hook, tune.Stopper):
    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        self._tick()
        return self.coordinator.overdue

    @_guarded
    def _tick(self) -> None:
        self.coordinator.tick()


def run_trials(coordinator: Coordinator) -> None:
    """Return when the coordinator is done and every trial has ended."""
    for name in ("ray.tune", "ray.air", "ray.train"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    # A trial computes nothing, and its process is kept for the next. On a worker it would keep the node from idling.
    beside_driver = tune.PlacementGroupFactory([{"memory": _TRIAL_BYTES}], bundle_label_selector=[this_node()[0]])
    with environment(_ENVIRONMENT), tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="ray")
        tune.run(
            Trial,
            search_alg=_Searcher().of(coordinator),
            scheduler=_Scheduler().of(coordinator),
            stop=_Clock().of(coordinator),
            num_samples=-1,
            resources_per_trial=beside_driver,
            reuse_actors=True,
            storage_path=scratch,
            trial_dirname_creator=lambda trial: trial.trial_id,
            raise_on_failed_trial=False,
            verbose=0,
        )
