"""The options of the commands here. amc/options.py says how they are declared."""

import math
import os
import re
from dataclasses import dataclass
from typing import Annotated, Any

from tyro.conf import Positional, UseAppendAction, arg

from amc.errors import UserError
from amc.options import IDENTITY, LOCAL, Code, Count, Input, ModelRecipe, Number, Options, Out, Placement, Recipe, text

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}

Runs = Annotated[tuple[Any, ...], Positional, arg(constructor=list[str], metavar="RUN...", help_behavior_hint="")]
DataOrDemo = Annotated[Input, arg(help="A prepared folder, or a source file. By default a small synthetic set.")]
Decibels = Annotated[float | None, text("DB", float), IDENTITY]


def parse_duration(duration: str | float) -> float:
    if not isinstance(duration, str):
        seconds = float(duration)
    elif re.fullmatch(r"(\d+(\.\d+)?[smhd])+", duration):
        seconds = sum(float(n) * _UNITS[unit] for n, unit in re.findall(r"([\d.]+)(\w)", duration))
    else:
        seconds = 0
    if not 0 < seconds < math.inf:
        raise UserError(f"--time {duration} is not a duration. Give a number with a unit: 90s, 10m or 2h.")
    return seconds


@dataclass(frozen=True, kw_only=True)
class Parallel(Placement):
    parallel: Annotated[Count, LOCAL] = None
    """The most trials at once. With 1, a seed repeats a search."""
    per_device: Annotated[Count, LOCAL] = None
    """Trials on each GPU or core. By default it is measured."""
    dashboard: Annotated[bool, LOCAL] = False
    """Serve Ray's dashboard on this machine's loopback."""


@dataclass(frozen=True, kw_only=True)
class SearchOptions(Parallel, ModelRecipe):
    """Search a model's hyperparameters. Running the same command again continues the search."""

    data: DataOrDemo = None
    out: Out = None
    """The folder for the results. By default runs/MODEL-DATASET."""
    trials: Count = None
    """50, unless --time is given."""
    time: Annotated[str | float | None, text("90s|10m|2h")] = None
    """Finish within this time. Trials are shortened to fit it."""
    space: Annotated[Any, text("FILE.toml")] = None
    """What to search, beside the recipe. By default the model's own space."""
    include: Annotated[Any, arg(metavar="FILE.py:CLASS", constructor=UseAppendAction[list[str]])] = ()
    """A model of your own for auto to try too."""
    start_from: Annotated[Any, arg(name="from", metavar="RUN", constructor=UseAppendAction[list[str]]), IDENTITY] = ()
    """Start from the best configurations of an earlier run."""
    init: Annotated[Any, text("MODEL_DIR|general|none"), IDENTITY] = None
    """Trained weights to start from. By default auto tries general's, and a single model none."""
    max_parameters: Annotated[Count, IDENTITY] = None
    """The largest network that may win."""
    max_latency: Annotated[float | None, text("MS", float), IDENTITY] = None
    """The slowest network that may win, for one frame on one CPU core."""
    objective_min_snr: Decibels = None
    """Choose on the validation frames at this SNR or above."""
    objective_max_snr: Decibels = None
    """Choose on the validation frames at this SNR or below."""
    prune: Annotated[bool, IDENTITY] = True
    """Train every trial to its end."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_latency is not None and not 0 < self.max_latency < math.inf:
            raise UserError(f"--max-latency must be a number of milliseconds above 0, not {self.max_latency}.")
        for name in ("start_from", "include"):
            given = getattr(self, name)
            listed = [given] if isinstance(given, str | os.PathLike) else given or []
            object.__setattr__(self, name, list(map(str, listed)) or None)
        object.__setattr__(self, "init", self.init and str(self.init))
        if not isinstance(self.time, str | None):
            object.__setattr__(self, "time", f"{parse_duration(self.time):f}s")


@dataclass(frozen=True, kw_only=True)
class ConfirmOptions(Parallel):
    """Retrain finalists and the search's start on fresh seeds, and compare them with intervals."""

    runs: Runs
    """Finished searches or trainings, all on one dataset and split."""
    seeds: Number = 5
    finalists: Number = 3
    """Of each run."""
    data: Input = None
    """Only if the dataset has moved."""
    out: Out = None
    """For the report. By default RUN/confirm, or confirmations/A-vs-B."""
    code: Code = None


@dataclass(frozen=True, kw_only=True)
class CompareOptions(Parallel, Recipe):
    """Tune models alike from scratch, retrain each winner on fresh seeds, and write a paper's table and figures.

    Running the same command again continues it. With one more model, it trains only that one.
    """

    models: Annotated[Runs, arg(metavar="MODEL...")]
    """Names such as lagnet or iqformer, or FILE.py:CLASS."""
    data: Input
    """A prepared folder, or a source file."""
    out: Out
    """The folder for the results."""
    trials: Count = None
    """For each model. 20, unless --time is given."""
    time: Annotated[str | float | None, text("90s|10m|2h")] = None
    """For each model's search. The models then take turns, and retraining comes on top."""
    seeds: Number = 5
    """Fresh ones, on which each winner is trained again."""
    label: Annotated[Any, arg(metavar="MODEL=NAME", constructor=UseAppendAction[list[str]])] = ()
    """A model's name in the tables and figures."""
    space: Annotated[Any, arg(metavar="MODEL=FILE.toml", constructor=UseAppendAction[list[str]])] = ()
    """What to search in that model. By default its own space."""
    split: Annotated[str, text("60/20/20")] = "60/20/20"
    """Percentages of training, validation and test."""
    split_seed: Number = 0
    """The seed of the split."""
    impair: bool = False
    """Train and validate under the carrier and clock offsets, phase noise and echoes of real radios."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("label", "space"):
            if not isinstance(given := getattr(self, name), dict):
                object.__setattr__(self, name, dict(word.partition("=")[::2] for word in given))


@dataclass(frozen=True, kw_only=True)
class ReportOptions(Options):
    """Report on a run, finished or not, or compare several: HTML, PDF figures, CSV and LaTeX tables.

    Given the folder of a tune.compare or a tune.reproduce, it writes that report again, with no data or weights.
    """

    runs: Runs
    out: Out = None
    """By default RUN/report, or reports/A-vs-B."""


@dataclass(frozen=True, kw_only=True)
class ReproduceOptions(Parallel, Recipe):
    """Run experiments of the CTGNet or FCT paper. Running the same command again continues them."""

    experiment: Annotated[Any, Positional, arg(constructor=list[str], metavar="EXPERIMENT...")] = ()
    """Several of one paper share their trainings. Without any, they are listed."""
    seeds: Number = 1
    """Trainings of each arm, from --seed on."""
    data: DataOrDemo = None
    out: Out = None
    """By default runs/EXPERIMENT-DATASET."""
    quick: Annotated[bool, IDENTITY] = False
    """Few frames and epochs, to end within minutes on a CPU."""
