"""`amc`, or `python -m amc`: datasets, and single models."""

import json
import sys
from argparse import REMAINDER, ArgumentParser, RawDescriptionHelpFormatter
from dataclasses import dataclass
from inspect import getdoc
from typing import Annotated, Any, Literal

from tyro.conf import Positional

import amc
from amc import cli
from amc.errors import unknown
from amc.options import (
    Code,
    Count,
    IdentifyOptions,
    Input,
    ModelDir,
    Number,
    Options,
    Out,
    PredictOptions,
    TrainOptions,
    text,
)


@dataclass(frozen=True, kw_only=True)
class Prepare(Options):
    """Write a source file as Arrow shards."""

    data: Annotated[Any, Positional, text("SOURCE")]
    """A dataset's file, archive or folder."""
    out: Out

    def run(self) -> None:
        Info(data=amc.prepare(self.data, self.out)).run()


@dataclass(frozen=True, kw_only=True)
class Synth(Options):
    """Make a synthetic dataset of many modulations, or in the shape of a RadioML dataset."""

    shape: Positional[Literal["general", "2016a", "2016b", "2018"]]
    out: Out
    per_cell: Count = None
    """Frames for each class and SNR. By default as many as the real dataset has, and 100 in the general set."""
    frame_length: Count = None
    """Samples in a frame of the general set; 1024 by default."""
    seed: Number = 0

    def run(self) -> None:
        Info(data=amc.synthesize(**vars(self))).run()


@dataclass(frozen=True, kw_only=True)
class Info(Options):
    """Show what a dataset holds."""

    data: Annotated[Input, Positional]
    """A prepared folder, or a source file as downloaded."""
    plot: Annotated[str | None, text("FILE.png")] = None
    """Draw each class's waveform, constellation and spectrum."""
    json: bool = False

    def run(self) -> None:
        dataset = amc.open_dataset(self.data)
        from amc.reports import overview

        if self.plot:
            overview.draw(dataset, self.plot)
        details = {"counts": overview.counts(dataset).to_dict("index"), "errata": overview.known_errata(dataset)}
        print(json.dumps(dataset.info() | details) if self.json else overview.describe(dataset))


@dataclass(frozen=True, kw_only=True)
class Models(Options):
    """List the models, or one model's hyperparameters, defaults and space."""

    model: Annotated[str, Positional, text("MODEL")] = ""
    """A name, or FILE.py:CLASS."""
    frame_length: Number = 128
    """The samples in a frame, on which some defaults depend."""

    def run(self) -> None:
        from tune.commands.models import details, listing

        print(details(self.model, self.frame_length) if self.model else listing(self.frame_length))


class Train(TrainOptions):
    def run(self) -> None:
        print(amc.train(**vars(self)).describe())


@dataclass(frozen=True, kw_only=True)
class Evaluate(Options):
    """Score a trained model."""

    model_dir: ModelDir
    data: Input
    split: Literal["test", "val", "train", "all"] = "test"
    out: Annotated[Any, text("FILE.parquet")] = None
    """Write each frame's prediction, with every class's probability."""
    code: Code = None
    json: bool = False

    def run(self) -> None:
        scores = amc.evaluate(self.model_dir, self.data, split=self.split, code=self.code, out=self.out)
        grouped = f" in {scores['groups']:,} groups" * (scores["groups"] < scores["frames"])
        lines = [f"{scores['frames']:,} frames{grouped} of {scores['dataset']}, split: {self.split}"]
        lines += [f"{name:>9} {scores[name]:7.2%}" for name in ("accuracy", "f1", "recall", "majority")]
        lines += [f"{name:>9} {recall:7.2%} recalled" for name, recall in scores["by_class"].items()]
        lines += [f"{snr:6g} dB {accuracy:7.2%}" for snr, accuracy in scores["by_snr"].items()]
        print(json.dumps(scores) if self.json else "\n".join(lines))


class Predict(PredictOptions):
    def run(self) -> None:
        from amc.deploy.predict import tally

        print(tally(self).to_string(na_rep="", formatters={"frames": "{:,}".format, "confidence": "{:.1%}".format}))


class Identify(IdentifyOptions):
    def run(self) -> None:
        from amc.deploy.identify import describe, signal_table

        print(describe(signal_table(self)))


@dataclass(frozen=True, kw_only=True)
class Export(Options):
    """Write a trained model as ONNX."""

    model_dir: ModelDir
    out: Annotated[str, text("FILE.onnx")]
    code: Code = None

    def run(self) -> None:
        difference = amc.export(**vars(self))
        print(f"Wrote {self.out}. In onnxruntime its probabilities are within {difference:.0e} of torch's.")


@dataclass(frozen=True, kw_only=True)
class Doctor(Options):
    """Check this machine, and each level of the fast path on it."""

    json: bool = False
    """For a bug report."""

    def run(self) -> None:
        from amc.commands.doctor import describe, doctor

        report = doctor()
        print(json.dumps(report, indent=2) if self.json else describe(report))
        sys.exit(not report["ok"])


def parse(words: list[str] | None = None) -> Any:
    commands = Prepare, Synth, Info, Models, Train, Evaluate, Predict, Identify, Export, Doctor
    kinds = {kind.__name__.lower(): kind for kind in commands}
    listing = "\n".join(f"  {name:10}{str(getdoc(kind)).partition('.')[0]}" for name, kind in kinds.items())
    parser = ArgumentParser("amc", "amc COMMAND ...", listing, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("command", metavar="COMMAND")
    parser.add_argument("options", nargs=REMAINDER, help="see amc COMMAND --help")
    given = parser.parse_args(words)
    if given.command not in kinds:
        raise unknown("command", given.command, kinds)
    return cli.parse(kinds[given.command], f"amc {given.command}", given.options)


def main() -> None:
    cli.run(lambda: parse().run())


if __name__ == "__main__":
    main()
