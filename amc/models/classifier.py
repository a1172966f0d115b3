"""A network with all that is needed to use it, and its form on disk: a MODEL_DIR."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from torch import Tensor, nn

from amc.errors import DamagedError, StorageError, UserError
from amc.models import configure, network_class
from amc.models.layers.common import unit_power
from amc.models.own import with_code
from amc.models.weights import Tensors, decode, encode
from amc.storage import Folder

_WEIGHTS, _DESCRIPTION = "model.safetensors", "model.json"


class Classifier(nn.Module):
    """Maps raw frames (batch, 2, length) to logits (batch, classes)."""

    def __init__(self, model: str, config: Mapping[str, Any], length: int, classes: Sequence[str]) -> None:
        super().__init__()
        self.model, self.length, self.classes = model, length, list(classes)
        self.config = configure(model, config, length)
        self.network = network_class(model)(self.config, length, len(classes))
        self.trained_on: dict[str, Any] = {}
        """The dataset's name and fingerprint, and the split."""
        self.temperature = 1.0
        """Divides the logits, so that their softmax is calibrated."""
        self.level = 1.0
        """The RMS amplitude of a typical frame of that dataset."""

    @cached_property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    @property
    def preprocessing(self) -> str:
        """The name of what `preprocess` does, as files record it."""
        return "unit_power" if self.config.normalize else "none"

    def preprocess(self, iq: Tensor) -> Tensor:
        return unit_power(iq) if self.config.normalize else iq

    def forward(self, iq: Tensor) -> Tensor:
        return self.network(self.preprocess(iq)) / self.temperature

    def start_from(self, other: "Classifier") -> None:
        """Take over its weights wherever their names and shapes fit."""
        shapes = {name: value.shape for name, value in self.state_dict().items()}
        self.load_state_dict({n: v for n, v in other.state_dict().items() if v.shape == shapes.get(n)}, strict=False)

    def save(self, folder: Folder) -> None:
        weights = {name: value.to("cpu", copy=True).contiguous() for name, value in self.state_dict().items()}
        folder.delete(_DESCRIPTION)  # so that new weights are never read with an old description
        folder.write(_WEIGHTS, encode(weights))
        description = {
            "model": self.model,
            "config": self.config.model_dump(),
            "length": self.length,
            "classes": self.classes,
            "preprocessing": self.preprocessing,
            "level": self.level,
            "temperature": self.temperature,
            "trained_on": self.trained_on,
        }
        folder.write_json(_DESCRIPTION, description)

    @classmethod
    def load(cls, location: str | os.PathLike[str], code: str | os.PathLike[str] | None = None) -> "Classifier":
        """From a MODEL_DIR, or from the `best` of a run. The result is on the CPU, ready to evaluate.

        `code` is the file of a user's own model, needed on a machine that has not run it before.
        """
        folder = Folder.at(location)
        if not folder.has(_DESCRIPTION):
            folder /= "best"
        if not (folder.has(_DESCRIPTION) and folder.has(_WEIGHTS)):
            raise UserError(f"{location} holds no model. Give the best/ folder of a finished run.")
        saved = folder.read_json(_DESCRIPTION)
        try:
            classifier = cls(with_code(saved["model"], code), saved["config"], saved["length"], saved["classes"])
            classifier.trained_on = saved["trained_on"]
            classifier.temperature, classifier.level = float(saved["temperature"]), float(saved["level"])
        except (KeyError, TypeError, ValueError, AttributeError):
            raise UserError(f"{folder / _DESCRIPTION} is damaged.") from None
        try:
            classifier.load_state_dict(stored_weights(folder))
        except RuntimeError:
            raise UserError(f"{folder / _WEIGHTS} belongs to another model.") from None
        return classifier.eval()


def stored_weights(folder: Folder) -> Tensors:
    """Of a MODEL_DIR."""
    try:
        return decode(folder.read(_WEIGHTS))[0]
    except ValueError:
        raise DamagedError(
            f"{folder / _WEIGHTS} is damaged. Restore it, or repeat the command of its run, which writes it anew."
        ) from None


def is_whole(folder: Folder) -> bool:
    """Whether a MODEL_DIR has both its files, undamaged. It runs no model's code."""
    try:
        return bool(folder.read_json(_DESCRIPTION) and stored_weights(folder))
    except (FileNotFoundError, UserError) as error:
        if type(error) is StorageError:
            raise
        return False
