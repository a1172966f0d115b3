"""`python -m amc`: datasets, and single models."""

import json
from argparse import ArgumentParser, Namespace

import amc
from amc import cli


def _prepare(args: Namespace) -> None:
    print(amc.prepare(args.source, args.out).describe())


def _synth(args: Namespace) -> None:
    print(amc.synthesize(args.shape, args.out, per_cell=args.per_cell, seed=args.seed).describe())


def _info(args: Namespace) -> None:
    dataset = amc.open_dataset(args.dataset)
    print(json.dumps(dataset.info()) if args.json else dataset.describe())


def _train(args: Namespace) -> None:
    options = {name: value for name, value in vars(args).items() if name not in ("action", "set")}
    print(amc.train(settings=dict(args.set), **options).describe())


def _evaluate(args: Namespace) -> None:
    scores = amc.evaluate(args.model_dir, args.data, split=args.split)
    if args.json:
        print(json.dumps(scores))
        return
    print(f"{scores['frames']:,} frames of {scores['dataset']}, split: {args.split}")
    for name in ("accuracy", "f1", "recall"):
        print(f"{name:>9} {scores[name]:7.2%}")
    for snr, accuracy in scores["by_snr"].items():
        print(f"{snr:6g} dB {accuracy:7.2%}")


def _parser() -> ArgumentParser:
    parser = ArgumentParser(prog="python -m amc", description="Prepare datasets; train and use one model.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(action: object, name: str, summary: str) -> ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(action=action)
        return sub

    sub = command(_prepare, "prepare", "Write a source file as Arrow shards.")
    sub.add_argument("source", metavar="SOURCE", help="a RadioML pickle or HDF5 file, or its archive")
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
    sub.add_argument("dataset", metavar="DATASET", help=cli.DATASET_HELP)
    sub.add_argument("--json", action="store_true")

    sub = command(_train, "train", "Train one model and score it on test.")
    sub.add_argument("model", metavar="MODEL", help="such as ctgnet or fct")
    sub.add_argument("--data", required=True, metavar="DATASET", help=cli.DATASET_HELP)
    sub.add_argument("--out", required=True, metavar="DIR")
    cli.add_training_options(sub)

    sub = command(_evaluate, "evaluate", "Score a trained model.")
    sub.add_argument("model_dir", metavar="MODEL_DIR", help="the best/ folder of a run")
    sub.add_argument("--data", required=True, metavar="DATASET", help=cli.DATASET_HELP)
    sub.add_argument("--split", choices=("test", "val", "train", "all"), default="test")
    sub.add_argument("--json", action="store_true")
    return parser


def main() -> None:
    args = _parser().parse_args()
    args.action(args)


if __name__ == "__main__":
    cli.run(main)
