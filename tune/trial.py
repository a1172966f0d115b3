"""Ray Tune's trial: a light client of the engine that trains it. It imports no torch."""

from typing import Any

import ray
from ray.tune import Trainable

from amc.training.job import Report


class Trial(Trainable):
    """Its config holds the engine's name, a key for this attempt, and the pickled job and checkpoint."""

    def setup(self, config: dict[str, Any]) -> None:
        self._engine: Any = None
        self._epochs_seen = 0

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        key = self.config["key"]
        try:
            if self._engine is None:
                self._engine = ray.get_actor(self.config["engine"])
                ray.get(self._engine.start.remote(key, self.config["work"]))
            report = ray.get(self._engine.report.remote(key, self._epochs_seen))
        except (ray.exceptions.RayError, ValueError):
            report = Report(outcome="lost")
        self._epochs_seen += len(report.evaluations)
        return {"report": report}
