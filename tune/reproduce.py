"""`python -m tune.reproduce`"""

from argparse import ArgumentParser

from amc import cli
from tune.papers.experiments import EXPERIMENTS


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="python -m tune.reproduce",
        description="Run an experiment of the CTGNet or FCT paper. Running the same command again continues it.",
    )
    add = parser.add_argument
    add("experiment", nargs="?", metavar="EXPERIMENT", help="without one, they are listed")
    add("--data", metavar="DATASET", help=f"{cli.DATASET_HELP} (default: a small synthetic set)")
    add("--out", metavar="RUN", help="default: runs/EXPERIMENT-DATASET")
    add("--quick", action="store_true", help="few frames and epochs, to end within minutes on a CPU")
    cli.add_recipe_options(parser, epochs="default: the paper's")
    cli.add_device_options(parser)
    cli.add_parallel_options(parser)
    cli.add_data_options(parser)
    return parser


def main() -> None:
    options = cli.arguments(_parser().parse_args())
    if options["experiment"] is None:
        print(*(f"{name:<18}{experiment.shows}" for name, experiment in EXPERIMENTS.items()), sep="\n")
        return
    from tune.papers.reproduction import reproduce

    print(reproduce(**options).describe())


if __name__ == "__main__":
    cli.run(main)
