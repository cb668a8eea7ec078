"""Writing text from models and tools to a terminal, where it has to stay text."""

import re
import sys

# Control characters start escape codes, and direction overrides reorder what a person reads before approving it.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def inert(text: str) -> str:
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int) -> str:
    line = inert(" ".join(text[: 4 * width].split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def complain(text: str) -> None:
    print(f"retinue: {inert(text)}", file=sys.stderr, flush=True)


def show(text: str) -> None:
    """A pipe gets the exact text, as UTF-8 whatever the locale says."""
    sys.stdout.buffer.write(f"{inert(text) if sys.stdout.isatty() else text}\n".encode(errors="replace"))
    sys.stdout.buffer.flush()


def show_table(rows: list[tuple[str, ...]], indent: str = "") -> None:
    rows = [tuple(inert(" ".join(cell.split())) for cell in row) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        show(indent + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
