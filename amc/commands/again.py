"""`amc train RUN`: the options with which one of a run's trials is trained again."""

import io
import math
from dataclasses import dataclass, replace
from typing import Any, get_args

import pyarrow.parquet

from amc.data.dataset import Dataset
from amc.data.options import Data
from amc.data.prepare import Location, open_dataset
from amc.data.splits import Band, Split
from amc.errors import UserError
from amc.models import MODELS, configure, network_class, own
from amc.options import TrainOptions
from amc.runs.run import ABOUT, INIT, Run
from amc.storage import Folder
from amc.system.console import note

_TIMED = ("short", "medium", "long")
"""The roles of trials whose plan is only a bound."""


@dataclass(frozen=True)
class Earlier:
    run: Run
    trial: dict[str, Any]
    """Its row of trials.parquet."""
    model: str

    @classmethod
    def named_by(cls, options: TrainOptions) -> Earlier | None:
        """None if they name a model."""
        name = options.model
        if name in MODELS or ".py:" in name or not Folder.at(name).has(ABOUT):
            if options.trial is not None:
                raise UserError(f"--trial needs the folder of a run, and {name} is none.")
            return None
        run = Run.open(name, unfinished=True)
        # pandas would turn whole numbers into floats wherever another model leaves the column empty.
        rows = pyarrow.parquet.read_table(io.BytesIO(run.folder.read("trials.parquet"))).to_pylist()
        if (number := run.leader if options.trial is None else options.trial) is None:
            raise UserError(f"{name} has no complete trial yet. Choose one with --trial.")
        if number not in range(len(rows)):
            raise UserError(f"{name} has no trial {number}. Its trials are 0 to {len(rows) - 1}.")
        if "recipe" in options.settings:
            raise UserError("--set recipe chooses defaults, and a trial takes none. Name its model instead of the run.")
        return cls(run, rows[number], own.with_code(rows[number]["model"], options.code))

    def completed(self, options: TrainOptions) -> TrainOptions:
        """What the user has left out is as it was for the trial."""
        split, number = self.split, self.trial["trial"]
        changed = {"epochs": options.epochs, "seed": options.seed}
        name = "".join([f"trial-{number}", *(f"-{key}-{value}" for key, value in changed.items() if value is not None)])
        before = {"split": str(split), "split_seed": split.seed, "seed": self.trial["seed"], "trial": number}
        before |= {"out": (self.run.folder / "again" / name).location, "data": self.run.data}
        return replace(options, **{key: value for key, value in before.items() if getattr(options, key) is None})

    def dataset(self, given: Location | Data | Dataset | None) -> Dataset:
        if given is not None:
            return open_dataset(given)
        try:
            dataset = open_dataset(self.run.data)
        except UserError as error:
            raise UserError(f"{error} Give the dataset of the run as --data.") from None
        if not self.had(dataset):
            raise UserError(f"{self.run.data.location} has changed since the run. To train on it, give it as --data.")
        return dataset

    def had(self, dataset: Dataset) -> bool:
        return bool(dataset.fingerprint == self.run.summary["dataset"]["fingerprint"])

    @property
    def settings(self) -> dict[str, Any]:
        """The table's other columns are those of other models, and an earlier release's lack the later fields."""
        fields = network_class(self.model).Config.model_fields
        stored = {
            name: value
            for name, value in self.trial.items()
            if name in fields and (value is not None or type(None) in get_args(fields[name].annotation))
        }
        return configure(self.model, stored, self.run.summary["dataset"]["length"]).model_dump()

    @property
    def band(self) -> Band:
        return Band(*self.run.summary.get("objective_snr", ()))

    @property
    def split(self) -> Split:
        return Split.stored(self.run.summary)

    @property
    def init(self) -> tuple[Any, str | None]:
        """Where the weights are that it began from, if any, and their name. A search has a copy of them."""
        copy, name = self.run.folder / INIT, self.trial.get("init")
        return name and (copy.location if copy.names() else name), name

    def epochs(self, train_frames: int) -> int:
        """The whole ones in which it sees as many frames as the trial did, or was to."""
        trial = self.trial
        if trial["role"] in _TIMED:
            frames = trial.get("total_frames", trial["frames"])
        else:
            frames = trial["planned_epochs"] * (trial["epoch_frames"] or train_frames)
        return max(1, math.ceil(frames / self.run.summary.get("split_frames", {}).get("train", train_frames)))

    def announce(self, epochs: int) -> None:
        note(f"Training trial {self.trial['trial']} of {self.run.folder} anew, for {epochs} epoch{'s' * (epochs > 1)}.")
