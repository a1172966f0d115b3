"""A network with all that is needed to use it, and its form on disk: a MODEL_DIR."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from amc.dsp.front_end.feeding import Feeding
from amc.errors import DamagedError, StorageError, UserError
from amc.models import configure, network_class, short_name
from amc.models.class_names import match_classes
from amc.models.layers.common import unit_power
from amc.models.own import with_code
from amc.models.own.code import LISTING, UnknownCodeError, source_of, write
from amc.models.weights import Tensors, decode, encode
from amc.storage import Folder
from amc.system.console import note

_WEIGHTS, DESCRIPTION = "model.safetensors", "model.json"
_CODE = "code"
GENERAL = "general"
"""The name of the model that ships with the package."""


class Classifier(nn.Module):
    """Maps raw frames (batch, 2, length) to logits (batch, classes)."""

    def __init__(self, model: str, config: Mapping[str, Any], length: int, classes: Sequence[str]) -> None:
        super().__init__()
        self.model, self.length, self.classes = model, length, list(classes)
        self.config = configure(model, config, length)
        self.network = network_class(model)(self.config, length, len(classes))
        self.trained_on: dict[str, Any] = {}
        """The dataset's name and fingerprint, the split, and as `init` the stored model that it began from."""
        self.temperature = 1.0
        """Divides the logits, so that their softmax is calibrated."""
        self.level = 1.0
        """The RMS amplitude of a typical frame of that dataset."""
        self.feeding = Feeding()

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

    def start_from(self, other: Classifier) -> None:
        """Take over its weights wherever their names and shapes fit.

        Of a layer that gives the classes, each class takes the weights of the one of its name, however spelled.
        """
        mine, theirs = self.state_dict(), other.state_dict()
        matched = match_classes(self.classes, other.classes)
        rows, their_rows = list(map(self.classes.index, matched)), list(map(other.classes.index, matched.values()))
        by_class = self._by_class() & other._by_class()
        for name in mine.keys() & theirs.keys():
            if name in by_class and mine[name].shape[1:] == theirs[name].shape[1:]:
                mine[name][rows] = theirs[name][their_rows].to(mine[name])
            elif mine[name].shape == theirs[name].shape:
                mine[name].copy_(theirs[name])

    def _by_class(self) -> set[str]:
        """The names of the weights that have a row for each class: those that would change with their number."""
        with torch.random.fork_rng(devices=[]):
            wider = Classifier(self.model, self.config.model_dump(), self.length, [*self.classes, ""]).state_dict()
        rows = {name: value.shape[:1] for name, value in self.state_dict().items()}
        return {name for name in rows if rows[name] == (len(self.classes),) and rows[name] != wider[name].shape[:1]}

    def save(self, folder: Folder) -> None:
        weights = {name: value.to("cpu", copy=True).contiguous() for name, value in self.state_dict().items()}
        folder.delete(DESCRIPTION)  # so that new weights are never read with an old description
        folder.write(_WEIGHTS, encode(weights))
        if files := source_of(self.model):
            write(files, folder / _CODE)
        description = {
            "model": self.model,
            "config": self.config.model_dump(),
            "length": self.length,
            "classes": self.classes,
            "preprocessing": self.preprocessing,
            "level": self.level,
            "temperature": self.temperature,
            "trained_on": self.trained_on,
            "signals": self.feeding.description(),
        }
        folder.write_json(DESCRIPTION, description)

    @classmethod
    def load(cls, location: str | os.PathLike[str], code: str | os.PathLike[str] | None = None) -> Classifier:
        """From a MODEL_DIR, the `best` of a run, or the name `general`. The result is on the CPU, ready to evaluate.

        A user's own model needs `code` on a machine that has not run it: its file, or the MODEL_DIR's code/ folder.
        """
        folder = model_folder(location)
        saved = folder.read_json(DESCRIPTION)
        try:
            classifier = cls(with_code(saved["model"], code), saved["config"], saved["length"], saved["classes"])
            classifier.trained_on = saved["trained_on"]
            classifier.feeding = Feeding(**saved.get("signals", {}))
            classifier.temperature, classifier.level = float(saved["temperature"]), float(saved["level"])
        except UnknownCodeError:
            if not (folder / _CODE).has(LISTING):
                raise
            raise UserError(
                f"This model is {short_name(saved['model'])}, whose code has not been run on this machine. It is "
                f"stored with the model. If you trust it, add: --code {folder / _CODE}"
            ) from None
        except KeyError, TypeError, ValueError, AttributeError:
            raise UserError(f"{folder / DESCRIPTION} is damaged.") from None
        try:
            classifier.load_state_dict(stored_weights(folder))
        except RuntimeError:
            raise UserError(f"{folder / _WEIGHTS} belongs to another model.") from None
        return classifier.eval()


def model_folder(location: str | os.PathLike[str]) -> Folder:
    """The MODEL_DIR that a user means. The bare word `general` is the shipped model, in any working directory."""
    if location == GENERAL:
        if any(Path(GENERAL, part, DESCRIPTION).is_file() for part in ("", "best")):
            note(f"{GENERAL} is the model that ships with amc-search. For the folder of that name, write ./{GENERAL}.")
        location = Path(__file__).parent / GENERAL
    folder = Folder.at(location)
    if not folder.has(DESCRIPTION):
        folder /= "best"
    if not (folder.has(DESCRIPTION) and folder.has(_WEIGHTS)):
        raise UserError(f"{location} holds no model. Give the best/ folder of a finished run.")
    return folder


def stored_weights(folder: Folder) -> Tensors:
    """Of a MODEL_DIR."""
    try:
        return decode(folder.read(_WEIGHTS))[0]
    except ValueError:
        raise DamagedError(
            f"{folder / _WEIGHTS} is damaged. Restore it, or repeat the command of its run, which writes it anew."
        ) from None


def weights_digest(folder: Folder) -> str:
    return hashlib.sha256(folder.read(_WEIGHTS)).hexdigest()[:16]


def is_whole(folder: Folder) -> bool:
    """Whether a MODEL_DIR has both its files, undamaged. It runs no model's code."""
    try:
        return bool(folder.read_json(DESCRIPTION) and stored_weights(folder))
    except (FileNotFoundError, UserError) as error:
        if type(error) is StorageError:
            raise
        return False
