"""A training's state in one safetensors file, written in the background."""

import json
import os
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass, field

import safetensors.torch
from torch import Tensor

from amc.errors import StorageError, UserError
from amc.storage import FORMAT_VERSION, Folder
from amc.training.report import Evaluation

Tensors = dict[str, Tensor]

_writer = ThreadPoolExecutor(max_workers=2, thread_name_prefix="checkpoint")


@dataclass(frozen=True, kw_only=True)
class State:
    """Random draws and data order are functions of the step, so the step stands for both."""

    step: int
    seconds: float
    history: list[Evaluation]
    tensors: dict[str, Tensors]
    """By section: `best` weights and, until the training is finished, `model`, `optimizer` and `average`."""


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
            flat = safetensors.torch.load(content := self.folder.reached().read(self.name))
        except FileNotFoundError:
            return None
        except OSError as error:
            raise StorageError(
                f"Cannot read {file}: {error.strerror or error}. Put that right, then run the same command again."
            ) from None
        except safetensors.SafetensorError:
            raise StorageError(f"{file} is damaged. Delete it to train from the start.") from None
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        progress = json.loads(header["__metadata__"]["progress"])
        tensors: dict[str, Tensors] = {}
        for key, tensor in flat.items():
            section, name = key.split("/", 1)
            tensors.setdefault(section, {})[name] = tensor
        history = [Evaluation(**evaluation) for evaluation in progress["history"]]
        return State(step=progress["step"], seconds=progress["seconds"], history=history, tensors=tensors)

    def save(self, state: State) -> Future[None]:
        """Copies the tensors now, and writes them while the caller goes on."""
        flat = {
            f"{section}/{name}": tensor.to("cpu", copy=True).contiguous()
            for section, tensors in state.tensors.items()
            for name, tensor in tensors.items()
        }
        progress = {"step": state.step, "seconds": state.seconds, "history": list(map(asdict, state.history))}
        metadata = {"format_version": str(FORMAT_VERSION), "progress": json.dumps(progress)}
        return _writer.submit(lambda: self.folder.write(self.name, safetensors.torch.save(flat, metadata)))
