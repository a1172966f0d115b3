"""`python -m tune.confirm`"""

from argparse import ArgumentParser

from amc import cli


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="python -m tune.confirm",
        description="Retrain finalists and the paper's configuration on fresh seeds, and compare them with intervals.",
    )
    add = parser.add_argument
    add("runs", nargs="+", metavar="RUN", help="finished searches or trainings, all on one dataset and split")
    add("--seeds", type=cli.whole_number(2), default=5, metavar="N", help="default: 5")
    add("--finalists", type=cli.whole_number(1), default=3, metavar="N", help="of each run (default: 3)")
    add("--data", metavar="DATASET", help="only if the dataset has moved")
    add("--out", metavar="DIR", help="for the report (default: RUN/confirm, or confirmations/A-vs-B)")
    cli.add_code_option(parser)
    cli.add_device_options(parser)
    cli.add_parallel_options(parser)
    cli.add_data_options(parser)
    return parser


def main() -> None:
    options = cli.arguments(_parser().parse_args())
    from tune.confirmation import confirm

    print(confirm(*options.pop("runs"), **options).describe())


if __name__ == "__main__":
    cli.run(main)
