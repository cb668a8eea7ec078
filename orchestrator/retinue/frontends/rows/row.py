"""A row of the input, and the lines that rows are read from."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TextIO

from retinue import UsageError

MAX_ROW_CHARS = 8_000_000
MAX_COLUMNS = 2000
_SAVE = 'save it as UTF-8 text (in a spreadsheet, as "CSV UTF-8")'


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: dict[str, Any]
    values: dict[str, str]
    """The text for each name that the prompt or --id-column uses."""


def lines_of(stream: TextIO, name: str) -> Iterator[str]:
    """`stream` escapes the bytes that are not UTF-8, so that the message can name their line."""
    for number, line in enumerate(iter(lambda: stream.readline(MAX_ROW_CHARS + 1), ""), 1):
        if "\0" in line:
            raise UsageError(f"{name}:{number}: it holds a NUL byte, as UTF-16 and workbooks do; {_SAVE}")
        if not is_text(line):
            raise UsageError(f"{name}:{number}: not UTF-8 text; {_SAVE}")
        if len(line) > MAX_ROW_CHARS:
            advice = "put long texts in files, and their paths in the rows"
            raise UsageError(f"{name}:{number}: over the limit of {MAX_ROW_CHARS:,} characters; {advice}")
        yield line


def is_text(text: str) -> bool:
    try:
        text.encode()
    except UnicodeError:
        return False
    return True
