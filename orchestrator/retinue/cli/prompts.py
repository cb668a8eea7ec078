"""A prompt from the command line, from standard input, or from both."""

import fcntl
import os
import sys
import termios
from argparse import Namespace
from contextlib import suppress

from retinue import UsageError
from retinue.cli.text import complain

_MAX_STDIN_BYTES = 32 * 2**20


def read_prompt(words: list[str], arguments: Namespace) -> str:
    """A `-` stands for standard input, and so does no word at all."""
    words = words or ["-"]
    if len(words) > 2 or (len(words) == 2 and words.count("-") != 1):
        raise UsageError("the prompt has to be one argument: put quotes round it, and commas between toolsets")
    if "-" not in words and not arguments.quiet and _input_waits():
        # Reading it unasked would hang under a parent that keeps it open, and eat a shell loop's input.
        complain("note: standard input is not read; to add it to the prompt, put - after the prompt")
    return "\n\n".join(_piped() if word == "-" else os.fsencode(word).decode(errors="replace") for word in words)


def _input_waits() -> bool:
    with suppress(OSError):
        return not sys.stdin.isatty() and any(fcntl.ioctl(sys.stdin, termios.FIONREAD, bytes(4)))
    return False


def _piped() -> str:
    if sys.stdin.isatty():
        raise UsageError('there is no prompt; write retinue -z "your prompt", or pipe it in')
    piped = sys.stdin.buffer.read(_MAX_STDIN_BYTES + 1)
    if len(piped) > _MAX_STDIN_BYTES:
        raise UsageError(
            f"the prompt is over the limit of {_MAX_STDIN_BYTES >> 20} MiB; let the agent read it with a tool"
        )
    try:
        text = piped.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"standard input is not UTF-8 text (at byte {error.start:,}); convert it with iconv") from None
    if "\0" in text:
        raise UsageError("standard input is binary or UTF-16; give it as UTF-8 text")
    return text
