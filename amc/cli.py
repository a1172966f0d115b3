"""From the command line to options, and from errors to exit codes. It imports nothing heavy."""

import shlex
import sys
from collections.abc import Callable
from dataclasses import replace
from inspect import getdoc
from typing import Annotated, Any, NoReturn, TypeVar

import tyro

from amc.data.options import DEFAULT_READING, EVERYTHING, Data, Reading, Selection
from amc.errors import UserError
from amc.options import Recipe, text
from amc.system.signals import interrupt, interruption, on_interrupt

T = TypeVar("T")

_STYLE = tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone
_TYPES = tyro.constructors.ConstructorRegistry()


@_TYPES.primitive_rule
def _names(info: tyro.constructors.PrimitiveTypeInfo) -> tyro.constructors.PrimitiveConstructorSpec | None:
    return (
        text("A,B,...", lambda word: tuple(map(str.strip, word.split(",")))) if info.type == tuple[str, ...] else None
    )


def parse(kind: Callable[..., T], program: str, words: list[str] | None = None) -> T:
    """The options `kind`. If they have `data`, so do those that choose and read frames."""

    def with_data(options: Any, selection: Selection = EVERYTHING, reading: Reading = DEFAULT_READING) -> Any:
        if isinstance(options, Recipe):
            options = replace(options, settings=dict(map(_setting, options.settings)))
        if options.data is None and (selection or reading != DEFAULT_READING):
            raise UserError("The options that choose or read frames need --data.")
        return options if options.data is None else replace(options, data=Data(options.data, reading, selection))

    with_data.__annotations__["options"] = Annotated[kind, tyro.conf.arg(name="")]
    parsed = with_data if "data" in getattr(kind, "__dataclass_fields__", ()) else kind
    return tyro.cli(parsed, prog=program, args=words, description=getdoc(kind), config=_STYLE, registry=_TYPES)


def _setting(word: str) -> tuple[str, str]:
    key, equals, value = (part.strip() for part in word.partition("="))
    if not (key and equals and value):
        raise UserError(f"--set {word} is not KEY=VALUE, such as lr=0.001.")
    return key, value


def run(main: Callable[[], None]) -> NoReturn:
    """Exit 2 for a mistake of the user's and 130 for an interruption, without a traceback."""
    interrupted = interruption()
    try:
        with on_interrupt(interrupt):
            main()
        sys.exit(0)
    except BrokenPipeError:
        sys.exit(1)
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        if not interrupted.is_set():  # A signal also cuts short a wait for storage, which then fails.
            sys.exit(2)
    except KeyboardInterrupt:
        pass
    print(f"Stopped. To continue, run:\n  {shlex.join(['python', *sys.orig_argv[1:]])}", file=sys.stderr)
    sys.exit(130)
