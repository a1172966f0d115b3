"""`python -m amc`: datasets, and single models."""

import json
import sys
from argparse import ArgumentParser
from typing import Any

import amc
from amc import cli
from amc.data.options import SAMPLE_FORMATS, Data


def _prepare(data: Data, out: str) -> None:
    _info(amc.prepare(data, out))


def _synth(**options: Any) -> None:
    _info(amc.synthesize(**options))


def _info(data: Any, as_json: bool = False, plot: str | None = None) -> None:
    dataset = amc.open_dataset(data)
    from amc.data import overview

    if plot:
        overview.draw(dataset, plot)
    if as_json:
        details = {"counts": overview.counts(dataset).to_dict("index"), "errata": overview.known_errata(dataset)}
        print(json.dumps(dataset.info() | details))
    else:
        print(overview.describe(dataset))


def _train(**options: Any) -> None:
    print(amc.train(**options).describe())


def _evaluate(model_dir: str, data: Data, split: str, code: str | None, as_json: bool) -> None:
    scores = amc.evaluate(model_dir, data, split=split, code=code)
    if as_json:
        print(json.dumps(scores))
        return
    print(f"{scores['frames']:,} frames of {scores['dataset']}, split: {split}")
    for name in ("accuracy", "f1", "recall"):
        print(f"{name:>9} {scores[name]:7.2%}")
    for snr, accuracy in scores["by_snr"].items():
        print(f"{snr:6g} dB {accuracy:7.2%}")


def _predict(**options: Any) -> None:
    print(amc.predict(**options).to_string(formatters={"frames": "{:,}".format, "confidence": "{:.1%}".format}))


def _export(**options: Any) -> None:
    difference = amc.export(**options)
    print(f"Wrote {options['out']}. In onnxruntime its probabilities are within {difference:.0e} of torch's.")


def _doctor(as_json: bool) -> None:
    from amc.doctor.report import describe, doctor

    report = doctor()
    print(json.dumps(report, indent=2) if as_json else describe(report))
    if not report["ok"]:
        sys.exit(1)


def _parser() -> ArgumentParser:
    parser = ArgumentParser(prog="python -m amc", description="Prepare datasets; train and use one model.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(action: object, name: str, summary: str) -> ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(action=action)
        if name in ("evaluate", "predict", "export"):
            sub.add_argument("model_dir", metavar="MODEL_DIR", help="the best/ folder of a run")
            cli.add_code_option(sub)
        if name in ("prepare", "info", "train", "evaluate"):
            cli.add_data_options(sub)
        return sub

    sub = command(_prepare, "prepare", "Write a source file as Arrow shards.")
    sub.add_argument("data", metavar="SOURCE", help="a dataset's file, archive or folder")
    sub.add_argument("--out", required=True, metavar="DIR")

    sub = command(_synth, "synth", "Make a synthetic dataset in the shape of a RadioML dataset.")
    sub.add_argument("shape", choices=("2016a", "2016b", "2018"))
    sub.add_argument("--out", required=True, metavar="DIR")
    sub.add_argument(
        "--per-cell",
        type=cli.whole_number(1),
        metavar="N",
        help="frames per class and SNR (default: full size)",
    )
    sub.add_argument("--seed", type=cli.whole_number(0), default=0, metavar="N")

    sub = command(_info, "info", "Show what a dataset holds.")
    sub.add_argument("data", metavar="DATASET", help=cli.DATASET_HELP)
    sub.add_argument("--plot", metavar="FILE.png", help="draw each class's waveform, constellation and spectrum")
    sub.add_argument("--json", dest="as_json", action="store_true")

    sub = command(_train, "train", "Train one model and score it on test.")
    sub.add_argument("model", metavar="MODEL", help="a name such as lagnet or ctgnet, or FILE.py:CLASS")
    sub.add_argument("--data", required=True, metavar="DATASET", help=cli.DATASET_HELP)
    sub.add_argument("--out", required=True, metavar="DIR")
    cli.add_training_options(sub)

    sub = command(_evaluate, "evaluate", "Score a trained model.")
    sub.add_argument("--data", required=True, metavar="DATASET", help=cli.DATASET_HELP)
    sub.add_argument("--split", choices=("test", "val", "train", "all"), default="test")
    sub.add_argument("--json", dest="as_json", action="store_true")

    add = command(_predict, "predict", "Classify each frame of a capture, or of a folder of captures.").add_argument
    add("recording", metavar="RECORDING", help="SigMF, a raw capture, or a folder of them")
    add("--out", required=True, metavar="FILE.parquet|FILE.csv")
    add("--resample", default="1", metavar="RATIO", help="the model's samples per symbol over the capture's: 8/100")
    add("--hop", type=cli.whole_number(1), metavar="N", help="samples from frame to frame (default: no overlap)")
    add("--sample-format", choices=SAMPLE_FORMATS, help="of raw captures (default: by extension)")
    add("--annotations", metavar="NEW.sigmf-meta", help="also write SigMF; for several recordings, give a folder")
    add("--device", choices=("auto", "cpu", "gpu"), default="auto", help="default: a GPU if there is one")

    command(_export, "export", "Write a trained model as ONNX.").add_argument(
        "--out", required=True, metavar="FILE.onnx"
    )
    sub = command(_doctor, "doctor", "Check this machine, and each level of the fast path on it.")
    sub.add_argument("--json", dest="as_json", action="store_true", help="for a bug report")
    return parser


def main() -> None:
    options = cli.arguments(_parser().parse_args())
    options.pop("action")(**options)


if __name__ == "__main__":
    cli.run(main)
