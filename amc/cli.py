"""What the commands share. It imports nothing heavy, so that `--help` answers at once."""

import shlex
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from dataclasses import fields
from typing import Any, NoReturn

from amc.data.options import LAYOUTS, SAMPLE_FORMATS, Data, Reading, Selection
from amc.errors import UserError
from amc.signals import interrupt, on_interrupt

DATASET_HELP = "a prepared folder, or a source file as downloaded"


def whole_number(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isascii() and text.isdigit()) or int(text) < least:
            raise ArgumentTypeError(f"{text!r} is not a whole number of {least} or more")
        return int(text)

    return parse


def add_data_options(parser: ArgumentParser) -> None:
    def names(text: str) -> tuple[str, ...]:
        return tuple(name.strip() for name in text.split(","))

    add = parser.add_argument_group("choosing frames").add_argument
    add("--classes", type=names, metavar="A,B,...")
    add("--min-snr", type=float, metavar="DB")
    add("--max-snr", type=float, metavar="DB")
    add("--fraction", type=float, metavar="F", help="of each class and SNR, such as 0.1")
    add = parser.add_argument_group("reading a source", "An error names the one that is needed.").add_argument
    add("--member", metavar="NAME", help="the file to use, in an archive or folder of several")
    for role in ("iq", "label", "snr"):
        add(f"--{role}-key", metavar="NAME", help=f"the {role} array or column")
    add("--class-names", type=names, metavar="A,B,...", help="for labels that are numbers")
    add("--layout", choices=LAYOUTS)
    add("--frame-length", type=whole_number(1), metavar="N", help="of frames cut from captures (default: 128)")
    add("--sample-format", choices=SAMPLE_FORMATS, help="of raw captures (default: by extension)")


def arguments(args: Namespace) -> dict[str, Any]:
    """The parsed options as a function's arguments, with those of `add_data_options` folded into `data`."""
    options = dict(vars(args))
    if "set" in options:
        options["settings"] = dict(options.pop("set"))
    if "data" in options:
        reading = Reading(**{field.name: options.pop(field.name) for field in fields(Reading)})
        selection = Selection(**{field.name: options.pop(field.name) for field in fields(Selection)})
        if options["data"] is not None:
            options["data"] = Data(options["data"], reading, selection)
        elif selection or reading != Reading():
            raise UserError("The options that choose or read frames need --data.")
    return options


def add_recipe_options(parser: ArgumentParser, epochs: str) -> None:
    add = parser.add_argument
    add("--epochs", type=whole_number(1), metavar="N", help=epochs)
    add("--set", type=_setting, action="append", default=[], metavar="KEY=VALUE", help="fix a hyperparameter")
    add("--seed", type=whole_number(0), default=0, metavar="N", help="seed of training (default: 0)")


def add_training_options(parser: ArgumentParser) -> None:
    add_recipe_options(parser, epochs="default: 30, or the paper's with recipe=paper")
    add = parser.add_argument
    add("--split", default="60/20/20", help="train/validation/test percentages (default: 60/20/20)")
    add("--split-seed", type=whole_number(0), default=0, metavar="N", help="seed of the split (default: 0)")
    add_device_options(parser)


def add_device_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--workers", type=whole_number(1), default=1, metavar="N", help="devices that share one training (default: 1)")
    add("--device", choices=("auto", "cpu", "gpu"), default="auto", help="default: GPUs if there are any")
    add("--address", help="the Ray cluster to join (default: RAY_ADDRESS, or this machine alone)")


def add_parallel_options(parser: ArgumentParser) -> None:
    add, count = parser.add_argument, whole_number(1)
    add("--parallel", type=count, metavar="N", help="the most trials at once; with 1, a seed repeats a search")
    add("--per-device", type=count, metavar="N", help="trials on each GPU or core (default: measured)")


def add_code_option(parser: ArgumentParser) -> None:
    parser.add_argument("--code", metavar="FILE.py", help="of a model of your own, if this machine has not run it")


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


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals and value):
        raise ArgumentTypeError(f"{text!r} is not KEY=VALUE, such as lr=0.001")
    return key, value
