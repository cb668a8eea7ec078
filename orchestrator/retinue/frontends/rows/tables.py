"""Rows from CSV as spreadsheets save it. The names that the prompt uses tell which line is the header."""

import csv
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice

from retinue import UsageError
from retinue.frontends.rows.row import MAX_ROW_CHARS, Row
from retinue.frontends.rows.template import column_for, matching

DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50
# With one column, a spreadsheet whose delimiter is a semicolon leaves commas unquoted.
_NO_DELIMITER = "\0"


@dataclass(frozen=True)
class _Header:
    cells: list[str]
    delimiter: str
    first_line: int
    last_line: int

    @property
    def names(self) -> list[str]:
        return [cell.strip().lstrip("\ufeff") for cell in self.cells]


def read_table(lines: Iterator[str], name: str, wanted: list[str], note: Callable[[str], None]) -> Iterator[Row]:
    csv.field_size_limit(MAX_ROW_CHARS)
    top = list(islice(lines, _HEADER_WITHIN))
    if not (header := _find_header(top, wanted)):
        return
    names = header.names
    places = {key: names.index(column_for(key, names, f"{name}:{header.first_line}")) for key in wanted}
    if any(line.strip(DELIMITERS + ' "\n') for line in top[: header.first_line - 1]):
        note(f"{name}: the header is on line {header.first_line}, and what is above it is passed over")
    columns = _distinct(names)
    # Spaces round a cell are text, unless the header shows that the whole file is laid out with them.
    is_padded = len(names) > 1 and any(cell != cell.strip() for cell in header.cells)
    rest = chain(top[header.last_line :], lines)
    for line, cells in _records(rest, header, name, is_padded):
        if not any(map(str.strip, cells)) or (len(cells) > 1 and _Header(cells, "", 0, 0).names == names):
            continue
        if any(map(str.strip, cells[len(names) :])) or len(cells) <= max(places.values()):
            advice = f"put quotes round a cell that holds {header.delimiter!r} or a line break, or remove the line"
            raise UsageError(f"{name}:{line}: the header has {len(names)} cells and this row {len(cells)}; {advice}")
        cells = [cell.strip() if is_padded else cell for cell in cells] + [""] * (len(names) - len(cells))
        kept = {column: cell for column, given, cell in zip(columns, names, cells, strict=False) if given or cell}
        yield Row(line, kept, {key: cells[place] for key, place in places.items()})


def _find_header(top: list[str], wanted: list[str]) -> _Header | None:
    """The first line with the most of the wanted names. A line of one cell may be a title, so it comes second."""

    def merit(header: _Header) -> tuple[int, bool, int, int]:
        names = header.names
        found = sum(bool(matching(key, names)) for key in wanted)
        return found, sum(map(bool, names)) > 1, -header.first_line, len(names)

    return max((header for delimiter in DELIMITERS for header in _candidates(top, delimiter)), key=merit, default=None)


def _candidates(top: list[str], delimiter: str) -> Iterator[_Header]:
    reader, done = csv.reader(top, delimiter=delimiter), 0
    with suppress(csv.Error):
        for cells in reader:
            if len(cells) > 1 and cells[-1].startswith(" "):
                spaced = next(csv.reader(top[done:], delimiter=delimiter, skipinitialspace=True))
                cells = [f" {cell}" for cell in spaced]
            if any(map(str.strip, cells)):
                yield _Header(cells, delimiter if len(cells) > 1 else _NO_DELIMITER, done + 1, reader.line_num)
            done = reader.line_num


def _records(lines: Iterable[str], header: _Header, name: str, is_padded: bool) -> Iterator[tuple[int, list[str]]]:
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


def _distinct(names: list[str]) -> list[str]:
    columns: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        column = name or f"column {number}"
        while column in columns:
            column += f" ({number})"
        columns[column] = None
    return list(columns)
