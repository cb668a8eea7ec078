"""Rows from CSV as spreadsheets save it. The names that the prompt uses tell which line is the header."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

from retinue import UsageError
from retinue.frontends.rows.row import MAX_ROW_CHARS, Row
from retinue.frontends.rows.template import column_for, matching

DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50
# With one column, a spreadsheet whose delimiter is a semicolon leaves commas unquoted.
_NO_DELIMITER = "\0"
_TOTAL = re.compile(r"(?i)(grand |sub-? ?)?totals?:?|sum:?")
_UNIT = re.compile(r"[^\w\s?-]{1,3}|[(\[].{1,12}[)\]]|[a-z/°²³]{1,3}|USD|EUR|GBP")


@dataclass(frozen=True)
class _Header:
    cells: list[str]
    delimiter: str
    first_line: int
    last_line: int

    @property
    def names(self) -> list[str]:
        return _names(self.cells)


def read_table(lines: Iterator[str], name: str, wanted: list[str], warn: Callable[[str], None]) -> Iterator[Row]:
    # While delimiters are tried out, one cell may span every line that is looked at.
    csv.field_size_limit(MAX_ROW_CHARS * _HEADER_WITHIN)
    top = list(islice(lines, _HEADER_WITHIN))
    if not (header := _find_header(top, wanted)):
        return
    names = header.names
    places = {key: names.index(column_for(key, names, f"{name}:{header.first_line}")) for key in wanted}
    if _has_title(top, header, name):
        warn(f"{name}: the header is on line {header.first_line}, and what is above it is passed over")
    columns = distinct(names)
    # Spaces round a cell are text, unless the header shows that the whole file is laid out with them.
    is_padded = len(names) > 1 and any(cell != cell.strip() for cell in header.cells)
    rest = chain(top[header.last_line :], lines)
    number, total = 0, None
    for line, cells in _records(rest, header, name, is_padded):
        filled = [text for cell in cells if (text := cell.strip())]
        # Files that were joined with `cat` repeat their header.
        if not filled or (len(cells) > 1 and _names(cells) == names):
            continue
        if any(map(str.strip, cells[len(names) :])) or len(cells) <= max(places.values()):
            advice = f"put quotes round a cell that holds {header.delimiter!r} or a line break, or remove the line"
            raise UsageError(f"{name}:{line}: the header has {len(names)} cells and this row {len(cells)}; {advice}")
        cells = [cell.strip() if is_padded else cell for cell in cells] + [""] * (len(names) - len(cells))
        kept = {column: cell for column, given, cell in zip(columns, names, cells, strict=False) if given or cell}
        # Nothing but a guess tells these from rows, so they get a task too.
        if (number := number + 1) == 1 and not cells[0].strip() and all(map(_UNIT.fullmatch, filled)):
            warn(f"{name}:{line}: this looks like a row of units; remove it if it should not get a task")
        total = line if _TOTAL.fullmatch(filled[0]) else None
        yield Row(line, kept, {key: cells[place] for key, place in places.items()})
    if total:
        warn(f"{name}:{total}: this looks like a row of totals; remove it if it should not get a task")


def _names(cells: list[str]) -> list[str]:
    return [cell.strip().lstrip("\ufeff") for cell in cells]


def _has_title(top: list[str], header: _Header, name: str) -> bool:
    """Raises if what is above the header is a table: then the header is a row that holds a wanted name by chance."""
    lines = top[: header.first_line - 1]
    above = [sum(map(bool, _names(cells))) for cells in csv.reader(lines, delimiter=header.delimiter)]
    if len(above) > 1 and min(above[-2:]) >= sum(map(bool, header.names)):
        fault = f"the prompt's columns are named on line {header.first_line}, but the lines above it look like rows"
        raise UsageError(f"{name}: {fault}; remove them, or use the names in the real header")
    return any(above)


def _find_header(top: list[str], wanted: list[str]) -> _Header | None:
    """The first line with the most of the wanted names. A line of one cell may be a title, so it comes second."""

    def merit(header: _Header) -> tuple[int, bool, int, int]:
        names = header.names
        found = sum(bool(matching(key, names)) for key in wanted)
        return found, sum(map(bool, names)) > 1, -header.first_line, len(names)

    return max((header for delimiter in DELIMITERS for header in _candidates(top, delimiter)), key=merit, default=None)


def _candidates(top: list[str], delimiter: str) -> Iterator[_Header]:
    reader, done = csv.reader(top, delimiter=delimiter), 0
    for cells in reader:
        if len(cells) > 1 and cells[-1].startswith(" "):
            spaced = next(csv.reader(top[done:], delimiter=delimiter, skipinitialspace=True))
            cells = [f" {cell}" for cell in spaced]
        if any(map(str.strip, cells)):
            yield _Header(cells, delimiter if len(cells) > 1 else _NO_DELIMITER, done + 1, reader.line_num)
        done = reader.line_num


def _records(lines: Iterable[str], header: _Header, name: str, is_padded: bool) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(MAX_ROW_CHARS)
    # Without `strict`, a quote that is never closed would swallow every row after it.
    reader = csv.reader(lines, delimiter=header.delimiter, strict=True, skipinitialspace=is_padded)
    line = header.last_line + 1
    try:
        for cells in reader:
            yield line, cells
            line = header.last_line + reader.line_num + 1
    except csv.Error as error:
        if "limit" in str(error):
            raise UsageError(f"{name}:{line}: a cell is over the limit of {MAX_ROW_CHARS:,} characters") from None
        advice = 'end the cell with one, and write a quote inside it as ""'
        raise UsageError(f"{name}:{line}: a cell starts with a quote and does not end with it; {advice}") from None


def distinct(names: list[str]) -> list[str]:
    columns: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        column = name or f"column {number}"
        while column in columns:
            column += f" ({number})"
        columns[column] = None
    return list(columns)
