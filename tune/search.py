"""`python -m tune.search`"""

import time

from amc import cli
from tune.options import SearchOptions


def main() -> None:
    began, options = time.monotonic(), cli.parse(SearchOptions, "python -m tune.search")
    from tune.commands.search import search

    print(search(**vars(options), began=began).describe())


if __name__ == "__main__":
    cli.run(main)
