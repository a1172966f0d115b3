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
    """What to search. By default the model's own space."""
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
        runs = [self.start_from] if isinstance(self.start_from, str | os.PathLike) else self.start_from or []
        object.__setattr__(self, "start_from", list(map(str, runs)) or None)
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
class ReportOptions(Options):
    """Report on a run, finished or not, or compare several: HTML, PDF figures, CSV and LaTeX tables."""

    runs: Runs
    out: Out = None
    """By default RUN/report, or reports/A-vs-B."""


@dataclass(frozen=True, kw_only=True)
class ReproduceOptions(Parallel, Recipe):
    """Run an experiment of the CTGNet or FCT paper. Running the same command again continues it."""

    experiment: Annotated[str, Positional, text("EXPERIMENT")] = ""
    """Without one, they are listed."""
    data: DataOrDemo = None
    out: Out = None
    """By default runs/EXPERIMENT-DATASET."""
    quick: Annotated[bool, IDENTITY] = False
    """Few frames and epochs, to end within minutes on a CPU."""
