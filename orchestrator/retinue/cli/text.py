"""Writing text from models and tools to a terminal, where it has to stay text."""

import os
import re
import select
import shlex
import sys
from typing import IO

from retinue import RetinueError

# Control characters start escape codes, and direction overrides reorder what a person reads before approving it.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def inert(text: str) -> str:
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int) -> str:
    line = inert(" ".join(text.split(maxsplit=width))[: width + 1])
    return line if len(line) <= width else line[: width - 1] + "…"


def is_terminal(stream: IO[str]) -> bool:
    """One that can move its cursor."""
    return stream.isatty() and os.environ.get("TERM", "dumb") not in ("dumb", "unknown", "")


def takes_colour(stream: IO[str]) -> bool:
    return is_terminal(stream) and not os.environ.get("NO_COLOR")


def faint(line: str) -> str:
    """For stderr."""
    return f"\x1b[2m{line}\x1b[0m" if takes_colour(sys.stderr) else line


def write(stream: IO[str], text: str) -> None:
    """Write as UTF-8, whatever the locale says. The loss of stderr is no reason to stop."""
    data = memoryview(text.encode(errors="replace"))
    while data:
        try:
            data = data[os.write(stream.fileno(), data) :]
        except BlockingIOError:  # another program that shares it has made it non-blocking
            select.select([], [stream], [])
        except OSError as error:
            if stream is sys.stderr:
                return
            if isinstance(error, BrokenPipeError):
                raise
            raise RetinueError(f"can't write to standard output: {error.strerror}") from None


def complaint(text: str) -> str:
    """Later lines are indented, so that none can pass for a message of ours."""
    return "retinue: " + inert(text).replace("\n", "\n  ")


def complain(text: str) -> None:
    write(sys.stderr, complaint(text) + "\n")


def show(text: str) -> None:
    """A pipe gets the exact text."""
    write(sys.stdout, f"{inert(text) if sys.stdout.isatty() else text}\n")


def show_table(rows: list[tuple[str, ...]], indent: str = "") -> None:
    rows = [tuple(inert(" ".join(cell.split())) for cell in row) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        show(indent + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def command_line(*words: str, **options: str | None) -> str:
    """A command to run next, with those of the options that are set."""
    given = [word for name, value in options.items() if value for word in (f"--{name}", value)]
    return shlex.join(["retinue", *words, *given])


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
