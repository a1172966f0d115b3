"""Options, each declared once. The command line, a run's identity and its repeat command all derive from them.

A function takes them as keyword arguments, under the names of these fields. Nothing heavy is imported here.
"""

import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Annotated, Any, Literal, get_args

from tyro.conf import Positional, UseAppendAction, arg
from tyro.constructors import PrimitiveConstructorSpec

from amc.data.options import Data, SampleFormat
from amc.errors import UserError

IDENTITY, LOCAL = "identity", "local"
"""Marks of an option that makes a run another one, and of one that the repeat command leaves out."""


def text(metavar: str, parse: Callable[[str], Any] = str) -> PrimitiveConstructorSpec:
    """One word on the command line, where Python may give more kinds of value."""
    return PrimitiveConstructorSpec(1, metavar, lambda words: parse(words[0]), lambda _: True, lambda v: [str(v)])


_FLAGS = {"settings": "set", "start_from": "from"}
_WHOLE = text("N", int)
Number = Annotated[int, _WHOLE]
Count = Annotated[int | None, _WHOLE]
Input = Annotated[Any, text("DATASET")]
Out = Annotated[Any, text("DIR")]
Code = Annotated[Any, text("FILE.py|MODEL_DIR/code"), arg(help="Of a model of your own that this machine has not run.")]
ModelDir = Annotated[Any, Positional, text("MODEL_DIR"), arg(help="A run, its best/ folder, or general.")]
Capture = Annotated[
    Any, Positional, text("RECORDING"), arg(help="SigMF, WAV, a raw capture, or a folder or archive of them.")
]


@dataclass(frozen=True, kw_only=True)
class Options:
    def __post_init__(self) -> None:
        for each in fields(self):
            value, least = getattr(self, each.name), int(not each.name.endswith("seed"))
            if value is not None and _WHOLE in get_args(each.type) and value < least:
                raise UserError(f"--{each.name.replace('_', '-')} must be {least} or more, not {value}.")

    def identity(self) -> dict[str, Any]:
        """What makes a run the same one, by flag."""
        return {flag: value for flag, value, marks in self._flags() if IDENTITY in marks}

    def command(self, program: str, *words: object) -> str:
        """For a shell. `words` are the positional arguments."""
        line = ["python", "-m", *program.split(), *map(str, words)]
        for flag, value, marks in self._flags():
            if LOCAL not in marks and Positional not in marks:
                line += _words(flag, value)
        return shlex.join(line)

    def _flags(self) -> Iterator[tuple[str, Any, tuple[Any, ...]]]:
        """A switch has the value True if it is given, and else None."""
        for each in fields(self):
            name, value = _FLAGS.get(each.name, each.name.replace("_", "-")), getattr(self, each.name)
            if isinstance(each.default, bool):
                name, value = "no-" * each.default + name, value != each.default or None
            yield f"--{name}", value, get_args(each.type)


def _words(flag: str, value: Any) -> list[str]:
    if flag == "--data" and value is not None:
        data = Data.of(value)
        parts = {"data": data.location, **vars(data.reading), **vars(data.selection)}
        given = {name: ",".join(v) if isinstance(v, tuple) else v for name, v in parts.items() if v is not None}
        return [f"--{name.replace('_', '-')}={part}" for name, part in given.items()]
    if isinstance(value, Mapping):
        return [f"{flag}={key}={'none' if item is None else item}" for key, item in value.items()]
    if isinstance(value, list):
        return [f"{flag}={each}" for each in value]
    return [] if value is None else [flag if value is True else f"{flag}={value}"]


@dataclass(frozen=True, kw_only=True)
class Placement(Options):
    workers: Number = 1
    """Devices that share one training."""
    device: Annotated[Literal["auto", "cpu", "gpu"], LOCAL] = "auto"
    """auto takes GPUs if torch can compute on any."""
    address: Annotated[str | None, text("HOST:PORT"), LOCAL] = None
    """The Ray cluster to join. By default RAY_ADDRESS, or else this machine alone."""


@dataclass(frozen=True, kw_only=True)
class Recipe(Options):
    epochs: Annotated[Count, IDENTITY] = None
    """Of a full training. By default 30, or the paper's with its recipe."""
    settings: Annotated[Any, arg(name="set", metavar="KEY=VALUE", constructor=UseAppendAction[list[str]]), IDENTITY] = (
        field(default_factory=list)
    )
    """Fix a hyperparameter."""
    seed: Annotated[Number, IDENTITY] = 0
    """Of training, and of a search's proposals."""


@dataclass(frozen=True, kw_only=True)
class ModelRecipe(Recipe):
    model: Annotated[str, Positional, text("MODEL")]
    """A name such as lagnet or ctgnet, or FILE.py:CLASS. A search also takes auto."""
    split: Annotated[str, text("60/20/20")] = "60/20/20"
    """Percentages of training, validation and test."""
    split_seed: Number = 0
    """The seed of the split."""
    impair: Annotated[bool, IDENTITY] = False
    """Train and validate under the carrier and clock offsets, phase noise and echoes of real radios."""


@dataclass(frozen=True, kw_only=True)
class TrainOptions(Placement, ModelRecipe):
    """Train one model, or a run's winner anew, and score it on test. Running the same command again continues it."""

    model: Annotated[str, Positional, text("MODEL|RUN")]
    """A name such as lagnet or ctgnet, FILE.py:CLASS, or the folder of a run, whose options are then the defaults."""
    data: Input = None
    """A prepared folder, or a source file as downloaded."""
    out: Out = None
    """The folder for the results. For a run, by default RUN/again/trial-N."""
    trial: Annotated[int | None, text("N", int)] = None
    """The run's trial to train, in place of its winner."""
    seed: Annotated[Any, _WHOLE, IDENTITY] = None
    """Of training; 0 by default."""
    split: Annotated[Any, text("60/20/20")] = None
    """Percentages of training, validation and test."""
    split_seed: Annotated[Any, _WHOLE] = None
    """The seed of the split; 0 by default."""
    code: Code = None
    init: Annotated[Any, text("MODEL_DIR|general")] = None
    """Fine-tune this stored model, which may have other classes. general ships with the package."""


@dataclass(frozen=True, kw_only=True)
class CaptureOptions(Options):
    out: Annotated[Any, text("FILE.parquet|FILE.csv")] = None
    """Write the table."""
    annotations: Annotated[Any, text("NEW.sigmf-meta")] = None
    """Also write SigMF. For several recordings, give a folder."""
    front_end: tuple[str, ...] | None = None
    """Some of gate,centre,resample, or none for the bare frames. By default as the model was trained."""
    sample_format: SampleFormat | None = None
    """Of raw captures. By default their extension tells."""
    layout: Literal["real", "interleaved"] | None = None
    """What a WAV file with one channel holds: a real signal, or I and Q in turn."""
    code: Code = None
    device: Literal["auto", "cpu", "gpu"] = "auto"
    """auto takes a GPU if torch can compute on one."""


@dataclass(frozen=True, kw_only=True)
class PredictOptions(CaptureOptions):
    """Classify each frame of a capture, or of a folder of captures."""

    model_dir: ModelDir
    recording: Capture
    resample: Annotated[Any, text("RATIO")] = 1
    """The model's samples per symbol over the capture's, such as 8/100."""
    hop: Count = None
    """Samples from frame to frame. By default frames do not overlap."""
    probabilities: bool = False
    """Add a column p_CLASS for each class."""


@dataclass(frozen=True, kw_only=True)
class IdentifyOptions(CaptureOptions):
    """Find the signals of a capture, and name their modulations."""

    recording: Capture
    model: Annotated[Any, text("MODEL_DIR")] = "general"
    """A run, or its best/ folder."""
    plot: Annotated[Any, text("FILE.png")] = None
    """Draw a spectrogram with the signals boxed and named."""
