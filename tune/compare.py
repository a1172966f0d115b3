"""`python -m tune.compare`"""

from amc import cli
from tune.options import CompareOptions


def main() -> None:
    options = dict(vars(cli.parse(CompareOptions, "python -m tune.compare")))
    from tune.commands.compare import compare

    print(compare(*options.pop("models"), **options).describe())


if __name__ == "__main__":
    cli.run(main)
