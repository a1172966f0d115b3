"""`python -m tune.confirm`"""

from amc import cli
from tune.options import ConfirmOptions


def main() -> None:
    options = dict(vars(cli.parse(ConfirmOptions, "python -m tune.confirm")))
    from tune.commands.confirm import confirm

    print(confirm(*options.pop("runs"), **options).describe())


if __name__ == "__main__":
    cli.run(main)
