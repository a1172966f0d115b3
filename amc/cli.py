"""From the command line to options, and from errors to exit codes. It imports nothing heavy."""

import atexit
import errno
import gc
import os
import shlex
import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from inspect import getdoc
from pathlib import Path
from typing import Annotated, Any, NoReturn

import tyro

from amc.cluster.local import family, kill
from amc.data.options import DEFAULT_READING, EVERYTHING, Data, Reading, Selection
from amc.errors import UserError
from amc.options import Recipe, text
from amc.system.cache import cache_folder, unfit
from amc.system.console import Expendable, note
from amc.system.signals import enforce_ending, interrupt, interruption, on_interrupt

_STYLE = tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone
_TYPES = tyro.constructors.ConstructorRegistry()


@_TYPES.primitive_rule
def _names(info: tyro.constructors.PrimitiveTypeInfo) -> tyro.constructors.PrimitiveConstructorSpec | None:
    return (
        text("A,B,...", lambda word: tuple(map(str.strip, word.split(",")))) if info.type == tuple[str, ...] else None
    )


def parse[T](kind: Callable[..., T], program: str, words: list[str] | None = None) -> T:
    """The options `kind`. If they have `data`, so do those that choose and read frames."""

    def with_data(options: Any, selection: Selection = EVERYTHING, reading: Reading = DEFAULT_READING) -> Any:
        if isinstance(options, Recipe):
            options = replace(options, settings=dict(map(_setting, options.settings)))
        if options.data is None and (selection or reading != DEFAULT_READING):
            raise UserError("The options that choose or read frames need --data.")
        return options if options.data is None else replace(options, data=Data(options.data, reading, selection))

    with_data.__annotations__["options"] = Annotated[kind, tyro.conf.arg(name="")]
    parsed = with_data if "data" in getattr(kind, "__dataclass_fields__", ()) else kind
    words = [part for word in (sys.argv[1:] if words is None else words) for part in _apart(word)]
    try:
        options = tyro.cli(parsed, prog=program, args=words, description=getdoc(kind), config=_STYLE, registry=_TYPES)
    except SystemExit as ending:
        if ending.code and "settings" in getattr(kind, "__dataclass_fields__", ()):
            note("Hyperparameters are given as --set lr=0.001. `amc models MODEL` lists them.")
        raise
    note(f"Starting {program.removeprefix('python -m ')}")  # Importing torch and Ray takes seconds.
    return options


def _apart(word: str) -> list[str]:
    """tyro suggests nothing for a mistyped option that is joined to its value."""
    flag, _, value = word.partition("=")
    return [flag, value] if flag.startswith("--") and value and not value.startswith("-") else [word]


def _setting(word: str) -> tuple[str, str]:
    key, equals, value = (part.strip() for part in word.partition("="))
    if not (key and equals and value):
        raise UserError(f"--set {word} is not KEY=VALUE, such as lr=0.001.")
    return key, value


def run(main: Callable[[], None]) -> NoReturn:
    """Exit 2 for a mistake of the user's and 130 for an interruption, without a traceback."""
    sys.stdout, sys.stderr = Expendable(sys.stdout), Expendable(sys.stderr)
    gc.set_threshold(50_000)  # By default, collections take a tenth of the time of the imports.
    # Collecting torch's objects holds up the exit by half a second. Triton would report them as leaks.
    atexit.register(lambda: None if "triton" in sys.modules else gc.freeze())
    enforce_ending(_leave)
    interrupted = interruption()
    try:
        with on_interrupt(interrupt):
            main()
        sys.exit(0)
    except (UserError, OSError) as error:
        print(f"error: {_explained(error) if isinstance(error, OSError) else error}", file=sys.stderr)
        if not interrupted.is_set():  # A signal also cuts short a wait for storage, which then fails.
            sys.exit(2)
    except KeyboardInterrupt:
        pass
    print(_stopped(), file=sys.stderr)
    sys.exit(130)


def _stopped() -> str:
    return f"Stopped. To continue, run:\n  {shlex.join(['python', *sys.orig_argv[1:]])}"


def _explained(error: OSError) -> str:
    """With the folder that is at fault, which the error of a write does not name."""
    if error.errno not in (None, errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES, errno.ENOTDIR):
        return str(error)
    folders = {"AMC_CACHE": cache_folder(), "TMPDIR": Path(os.environ.get("TMPDIR") or "/tmp")}
    for variable, folder in folders.items():
        concerned = not error.filename or Path(str(error.filename)).is_relative_to(folder)
        if concerned and (problem := unfit(folder, 2**20)):
            return f"{str(error).rstrip('.')}. Note that {problem}: set {variable} to another folder."
    return str(error)


def _leave(signalled: bool) -> None:
    """Every file is whole at any moment, so this loses no more than `kill -9` does."""
    message = _stopped() if signalled else f"error: It hangs, and its time is over. {_stopped()}"
    teller = threading.Thread(target=os.write, args=(2, f"{message}\n".encode()))  # A full pipe may be what hangs.
    teller.start()
    teller.join(1)
    kill(family([os.getpid()])[1:])
    os._exit(130 if signalled else 2)
