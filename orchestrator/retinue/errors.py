"""The errors that callers can handle. Each message names the cause and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class RetinueError(Exception):
    """The base of every error that Retinue raises on purpose."""


class UsageError(RetinueError):
    """The request can't be carried out as it stands. No model was called."""


class ConfigError(UsageError):
    """The config can't be used as it stands. No model was called."""


class JournalError(RetinueError):
    """The journal can't be read or written."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """The tail of a sentence about a name that is not among the known ones."""
    spellings = {each.lower(): each for each in known}
    close = get_close_matches(name.lower(), spellings, n=1)
    return f"; did you mean '{spellings[close[0]]}'?" if close else ""


def innermost(error: BaseException) -> BaseException:
    """The error itself, out of the groups that task groups wrap it in."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def for_the_caller(error: Exception) -> RetinueError:
    """What awaiting a run raises, if this is what ended it."""
    cause = innermost(error)
    if isinstance(cause, RetinueError):
        return cause
    wrapped = RetinueError(f"the run failed: {cause!r}")
    wrapped.__cause__ = cause
    return wrapped
