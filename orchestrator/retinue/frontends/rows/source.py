"""Opens the input, and tells CSV from JSON Lines."""

import sys
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path

from retinue import UsageError
from retinue.frontends.rows.objects import read_objects
from retinue.frontends.rows.row import Row, lines_of
from retinue.frontends.rows.tables import read_table

_SNIFFED_LINES = 50


def name_of(path: str) -> str:
    return "standard input" if path == "-" else path


def read_rows(path: str, wanted: list[str], warn: Callable[[str], None]) -> Iterator[Row]:
    name = name_of(path)
    if path == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise UsageError("there are no rows; name a CSV or JSONL file, or pipe one in")
    try:
        with open(0 if path == "-" else path, encoding="utf-8-sig", errors="surrogateescape", closefd=path != "-") as f:
            lines = lines_of(f, name)
            top = list(islice(lines, _SNIFFED_LINES))
            lines = chain(top, lines)
            rows = read_objects(lines, name, wanted) if _is_json(path, top) else read_table(lines, name, wanted, warn)
            yield from _noting_gaps(rows, name, warn)
    except OSError as error:
        raise UsageError(f"can't read {name}: {error.strerror}; check the path and its permissions") from None


def _noting_gaps(rows: Iterator[Row], name: str, warn: Callable[[str], None]) -> Iterator[Row]:
    """A model answers "What does  sell?" as readily as any other question."""
    first, number = "", 0
    for row in rows:
        if empty := [key for key, value in row.values.items() if not value.strip()]:
            first, number = first or f"{name}:{row.line}: '{empty[0]}' is empty", number + 1
        yield row
    if first:
        warn(f"{first}; rows with such a gap ({number:,} in all) get a task like any other")


def _is_json(path: str, top: list[str]) -> bool:
    suffix = Path(path).suffix.lower()
    if suffix in (".csv", ".tsv"):
        return False
    first = next(filter(None, map(str.strip, top)), "")
    return suffix in (".jsonl", ".ndjson", ".json") or first.startswith(("{", "[{")) or first == "["
