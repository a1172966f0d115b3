"""Ray Tune's trial: a light client of the worker that trains it. It imports no torch."""

import math
from dataclasses import asdict
from typing import Any

import ray
from ray.tune import PlacementGroupFactory, Trainable

from amc.training.report import Report

WORKER = "_worker"
"""The key of a config that names its worker. The others are `trial`, `model` and the hyperparameters."""
TRIAL_BYTES = 2**27
_PATIENCE_SECONDS = 2


class Trial(Trainable):
    """It gives one result for each epoch, from the first. The last result says how the training ended."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> PlacementGroupFactory:
        """It computes nothing, and its process is kept for the next. On a worker it would keep the node from idling."""
        driver = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        return PlacementGroupFactory([{"memory": TRIAL_BYTES}], bundle_label_selector=[driver])

    def setup(self, config: dict[str, Any]) -> None:
        self._worker: Any = None
        self._report, self._epochs = Report(outcome="running"), 0
        self._scores: dict[str, Any] = {"epoch": 0, "val_accuracy": math.nan}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        while self._report.outcome == "running" and len(self._report.history) <= self._epochs:
            try:
                self._worker = self._worker or ray.get_actor(self.config[WORKER])
                self._report = ray.get(self._worker.report.remote(self.trial_id, self._epochs, _PATIENCE_SECONDS))
            except ray.exceptions.RayError, ValueError:
                self._report = Report(outcome="lost")
        report, outcome = self._report, self._report.outcome
        if len(report.history) > self._epochs:
            self._scores, self._epochs = asdict(report.history[self._epochs]), self._epochs + 1
            if outcome != "complete" or len(report.history) > self._epochs:
                outcome = "running"  # The scheduler sees no last result, and must still judge this epoch.
        ending = {
            "outcome": outcome,
            "error": None if outcome == "running" else report.error,
            "done": outcome != "running",
        }
        return self._scores | ending | {"training_iteration": self._epochs, "progress": report.progress()}
