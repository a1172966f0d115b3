"""`python -m tune.report`"""

from argparse import ArgumentParser

from amc import cli


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="python -m tune.report",
        description="Report on a run, finished or not, or compare several: HTML, PDF figures, CSV and LaTeX tables.",
    )
    parser.add_argument("runs", nargs="+", metavar="RUN")
    parser.add_argument("--out", metavar="DIR", help="default: RUN/report, or reports/A-vs-B")
    return parser


def main() -> None:
    options = _parser().parse_args()
    from tune.reporting import report

    print(report(*options.runs, out=options.out).describe())


if __name__ == "__main__":
    cli.run(main)
