"""Errors that are shown to the user without a traceback."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """Something that the user can put right. The message names the cause and the fix."""


class StorageError(UserError):
    """Storage could not be read or written, through no fault of a trial. What was written before is whole."""


class DamagedError(StorageError):
    """A file is no longer as it was written."""


class HungError(UserError):
    """Work has stopped making progress."""


class WorkerLostError(UserError):
    """The process that was asked has died, or stopped answering."""


def unknown(kind: str, name: str, known: Iterable[str]) -> UserError:
    """The error for a name that is not one of `known`."""
    known = sorted(known)
    close = difflib.get_close_matches(name, known, n=1)
    hint = f" Did you mean {close[0]}?" if close else ""
    return UserError(f"There is no {kind} named {name!r}.{hint} Choose from: {', '.join(known)}.")
