"""`python -m tune.search`"""

import time
from argparse import ArgumentParser

from amc import cli


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="python -m tune.search",
        description="Search a model's hyperparameters. Running the same command again continues the search.",
    )
    add, count = parser.add_argument, cli.whole_number(1)
    add("model", metavar="MODEL", help="auto, a name such as ctgnet or lagnet, or FILE.py:CLASS")
    add("--data", metavar="DATASET", help=f"{cli.DATASET_HELP} (default: a small synthetic set)")
    add("--out", metavar="RUN", help="the folder for the results (default: runs/MODEL-DATASET)")
    add("--trials", type=count, metavar="N", help="default: 50, unless --time is given")
    add("--time", metavar="90s|10m|2h", help="finish within this time; trials are shortened to fit it")
    add("--space", metavar="FILE.toml", help="what to search (default: the model's own space)")
    add("--max-parameters", type=count, metavar="N", help="the largest network that may win")
    add("--max-latency", type=float, metavar="MS", help="the slowest that may win: one frame on one CPU core")
    add("--objective-min-snr", type=float, metavar="DB", help="choose on validation frames at this SNR or above")
    add("--objective-max-snr", type=float, metavar="DB", help="and at this or below")
    cli.add_training_options(parser)
    cli.add_parallel_options(parser)
    add("--no-prune", dest="prune", action="store_false", help="train every trial to its end")
    cli.add_data_options(parser)
    return parser


def main() -> None:
    began = time.monotonic()
    options = cli.arguments(_parser().parse_args())
    from tune.driver import search

    print(search(began=began, **options).describe())


if __name__ == "__main__":
    cli.run(main)
