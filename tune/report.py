"""`python -m tune.report`"""

from amc import cli
from tune.options import ReportOptions


def main() -> None:
    options = dict(vars(cli.parse(ReportOptions, "python -m tune.report")))
    from tune.commands.report import report

    print(report(*options.pop("runs"), **options).describe())


if __name__ == "__main__":
    cli.run(main)
