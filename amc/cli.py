"""What the commands share. It imports nothing heavy, so that `--help` answers at once."""

import shlex
import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from typing import NoReturn

from amc.errors import UserError
from amc.signals import interrupt, on_interrupt

DATASET_HELP = "a prepared folder, or a source file as downloaded"


def whole_number(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isascii() and text.isdigit()) or int(text) < least:
            raise ArgumentTypeError(f"{text!r} is not a whole number of {least} or more")
        return int(text)

    return parse


def add_training_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--epochs", type=whole_number(1), metavar="N", help="default: 30, or the paper's with recipe=paper")
    add("--set", type=_setting, action="append", default=[], metavar="KEY=VALUE", help="fix a hyperparameter")
    add("--seed", type=whole_number(0), default=0, metavar="N", help="seed of training (default: 0)")
    add("--split", default="60/20/20", help="train/validation/test percentages (default: 60/20/20)")
    add("--split-seed", type=whole_number(0), default=0, metavar="N", help="seed of the split (default: 0)")
    add("--workers", type=whole_number(1), default=1, metavar="N", help="devices that share one training (default: 1)")
    add("--device", choices=("auto", "cpu", "gpu"), default="auto", help="default: GPUs if there are any")
    add("--address", help="the Ray cluster to join (default: RAY_ADDRESS, or this machine alone)")


def command_line() -> str:
    """The command that is running, as a shell would need it."""
    return shlex.join(["python", *sys.orig_argv[1:]])


def run(main: Callable[[], None]) -> NoReturn:
    """Exit 2 for a mistake of the user's and 130 for an interruption, without a traceback."""
    try:
        with on_interrupt(interrupt):
            main()
    except BrokenPipeError:
        sys.exit(1)
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        print(f"Stopped. To continue, run:\n  {command_line()}", file=sys.stderr)
        sys.exit(130)
    sys.exit(0)


def _setting(text: str) -> tuple[str, str | None]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals and value):
        raise ArgumentTypeError(f"{text!r} is not KEY=VALUE, such as lr=0.001")
    return key, None if value.lower() == "none" else value
