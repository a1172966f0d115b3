"""`python -m tune.reproduce`"""

from amc import cli
from tune.options import ReproduceOptions
from tune.papers.experiments import EXPERIMENTS


def main() -> None:
    options = cli.parse(ReproduceOptions, "python -m tune.reproduce")
    if not options.experiment:
        print(*(f"{name:<18}{experiment.shows}" for name, experiment in EXPERIMENTS.items()), sep="\n")
        return
    from tune.papers.reproduction import run_experiments

    print(*(written.describe() for written in run_experiments(options)), sep="\n\n\n")


if __name__ == "__main__":
    cli.run(main)
