"""The hyperparameters of a training that starts from a stored model's weights."""

import math
from collections.abc import Mapping
from typing import Any

import torch

from amc.data.dataset import Dataset
from amc.data.splits import Split
from amc.errors import UserError
from amc.models import short_name
from amc.models.base import Config
from amc.models.classifier import Classifier

FINE_TUNING: dict[str, dict[str, Any]] = {"lagnet": {"lr": 1e-2, "dropout": 0.2}}
"""By model, the best known recipe for fine-tuning, short or long. The rest is as for training from scratch."""
_GENTLE: dict[str, dict[str, Any]] = {"lagnet": {"lr": 3e-3, "dropout": 0.4}}
_FEW_FRAMES = 4000
"""With fewer training frames than these, the gentle recipe takes its place."""


def fine_tuning_settings(
    stored: Classifier, model: str, settings: Mapping[str, Any], name: str, frames: float = math.inf
) -> dict[str, Any]:
    """The network and the input scaling of `stored`, which the user calls `name`, with `FINE_TUNING` and `settings`.

    `settings` may change whatever leaves the weights their shapes, such as `dropout`. `frames` are those to train on.
    """
    if short_name(model) != short_name(stored.model):
        raise UserError(f"--init {name} holds a {short_name(stored.model)}, not a {short_name(model)}.")
    config = stored.config.model_dump()
    kept = {key: value for key, value in config.items() if key == "normalize" or key not in Config.model_fields}
    shapes = _shapes(stored, {})
    for key in sorted(kept.keys() & settings.keys()):
        if settings[key] != kept[key] and _shapes(stored, {key: settings[key]}) != shapes:
            raise UserError(
                f"--set {key}={settings[key]} does not fit the weights of --init {name}, which has {key}={kept[key]}. "
                "Leave out one of the two."
            )
    recipe = (_GENTLE if frames < _FEW_FRAMES else FINE_TUNING).get(model, {})
    return kept | ({} if settings.get("recipe") == "paper" else recipe) | dict(settings)


def check_unseen(stored: Classifier, dataset: Dataset, split: Split, name: str) -> None:
    """Refuse weights that were trained on frames which `split` holds out."""
    origin = stored.trained_on
    if origin.get("fingerprint") == dataset.manifest["fingerprint"]:
        before = Split.stored(origin)
        if ((before.parts(dataset) == 0) & (split.parts(dataset) > 0)).any():
            raise UserError(
                f"--init {name} was trained on frames of {dataset.name} that are now for validation or test, which "
                f"would inflate the scores. It had --split {before} --split-seed {before.seed}."
            )


def _shapes(stored: Classifier, change: dict[str, Any]) -> dict[str, torch.Size] | None:
    """None if the network cannot be built with that change."""
    try:
        with torch.random.fork_rng(devices=[]):
            changed = Classifier(stored.model, stored.config.model_dump() | change, stored.length, stored.classes)
    except UserError:
        return None
    return {key: value.shape for key, value in changed.state_dict().items()}
