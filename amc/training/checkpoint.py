"""A training's state in one safetensors file, written in the background."""

import json
import os
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace

from amc.errors import DamagedError, StorageError, UserError
from amc.models.classifier import is_whole, stored_weights
from amc.models.weights import Tensors as Tensors
from amc.models.weights import decode, encode
from amc.storage import FORMAT_VERSION, Folder
from amc.system.console import note
from amc.system.hangs import excused
from amc.training.report import Evaluation

_writer = ThreadPoolExecutor(max_workers=2, thread_name_prefix="checkpoint")


@dataclass(frozen=True, kw_only=True)
class State:
    """Random draws and data order are functions of the step, so the step stands for both."""

    step: int
    seconds: float
    history: list[Evaluation]
    tensors: dict[str, Tensors]
    """By section: `best` weights and, until the training is finished, `model`, `optimizer` and `average`."""
    inherited_frames: int = 0

    @property
    def finished(self) -> bool:
        return "model" not in self.tensors


def _interval() -> float:
    try:
        return float(os.environ.get("AMC_CHECKPOINT_SECONDS", 30))
    except ValueError:
        raise UserError("AMC_CHECKPOINT_SECONDS must be a number.") from None


@dataclass(frozen=True)
class Checkpoint:
    folder: Folder
    name: str
    interval: float = field(default_factory=_interval)
    """Seconds of training between saves."""

    def load(self) -> State | None:
        """What goes wrong is a `StorageError`, which halts the run and keeps the trial and its file."""
        file = self.folder / self.name
        try:
            with excused():
                flat, metadata = decode(self.folder.reached().read(self.name))
            progress = json.loads(metadata["progress"])
        except FileNotFoundError:
            return None
        except OSError as error:
            raise StorageError(
                f"Cannot read {file}: {error.strerror or error}. Put that right, then run the same command again."
            ) from None
        except ValueError, KeyError:
            raise DamagedError(f"{file} is damaged. Run the same command again, and it is trained anew.") from None
        tensors: dict[str, Tensors] = {}
        for key, tensor in flat.items():
            section, name = key.split("/", 1)
            tensors.setdefault(section, {})[name] = tensor
        history = [Evaluation(**evaluation) for evaluation in progress["history"]]
        return State(**progress | {"history": history}, tensors=tensors)

    def vetted(self) -> State | None:
        """`load`, for whoever is about to start the training: a damaged file is named and deleted."""
        try:
            return self.load()
        except DamagedError:
            note(f"{self.folder / self.name} is damaged, and is not used.")
            self.folder.delete(self.name)
            return None

    def recover(self, model: Folder, history: list[Evaluation], inherited_frames: int) -> None:
        """If a finished training's file is lost, write it anew from the `model` that was stored from it."""
        if not ((state := self.vetted()) and state.finished) and is_whole(model):
            note(f"The weights of {self.name} are recovered from {model}.")
            tensors = {"best": stored_weights(model)}
            state = State(step=0, seconds=history[-1].seconds, history=history, tensors=tensors)
            self.save(replace(state, inherited_frames=inherited_frames)).result()

    def save(self, state: State) -> Future[None]:
        """Copies the tensors now, and writes them while the caller goes on."""
        flat = {
            f"{section}/{name}": tensor.to("cpu", copy=True).contiguous()
            for section, tensors in state.tensors.items()
            for name, tensor in tensors.items()
        }
        progress = {name: getattr(state, name) for name in ("step", "seconds", "inherited_frames")}
        progress["history"] = list(map(asdict, state.history))
        metadata = {"format_version": str(FORMAT_VERSION), "progress": json.dumps(progress)}
        return _writer.submit(excused()(lambda: self.folder.write(self.name, encode(flat, metadata))))
