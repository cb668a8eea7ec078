"""A row's record as a line of JSON or of CSV, and the way back."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, Protocol, TextIO

from retinue import Result
from retinue.frontends.rows.ledger import KEY, KEY_SHAPE, Entry, Record
from retinue.frontends.rows.objects import as_text
from retinue.frontends.rows.row import is_text
from retinue.frontends.rows.tables import DELIMITERS, distinct
from retinue.frontends.rows.template import folded

_ANSWER = ("status", "text")
_FACTS = ("error", "degraded", "tool_calls", "tool_errors", "branch", "tokens", "cost", "run_id", "task_id")
_FORMULA = re.compile(r"[\t\r]|\s*+[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"-\d++(?:[.,]\d++)?(?:[eE][+-]?\d++)?")


class ForeignLineError(Exception):
    """Its argument is the number of a line that `retinue map` did not write."""


class Format(Protocol):
    def read(self, stream: TextIO) -> Iterator[Record]:
        """Leaves out a last record that a crash cut short."""

    def about(self, entry: Entry) -> Record:
        """The fields that come from the input."""

    def outcome(self, result: Result) -> Record: ...

    def head(self) -> bytes: ...

    def encode(self, record: Record) -> bytes: ...


def is_completed(record: Record) -> bool:
    return record.get("status") == "completed"


def is_degraded(record: Record) -> bool:
    # A spreadsheet saves it as TRUE.
    return is_completed(record) and str(record.get("degraded")).lower() == "true"


def _fields(result: Result) -> Record:
    fields = dict(result) | {"tokens": result.usage.tokens, "cost": result.usage.cost}
    return {name: fields[name] for name in (*_ANSWER, "output", *_FACTS, "files_changed")}


def _is_ours(record: Any) -> bool:
    return isinstance(record, dict) and bool(KEY_SHAPE.fullmatch(str(record.get(KEY)))) and is_text(as_text(record))


class JsonLines:
    _START = '{"row":'

    def read(self, stream: TextIO) -> Iterator[Record]:
        for number, line in enumerate(stream, 1):
            try:
                record = json.loads(line)
            except (ValueError, RecursionError):
                is_torn = not line.endswith(("\n", "\r")) and self._START.startswith(line[: len(self._START)])
                if is_torn or not line.strip():
                    continue
                raise ForeignLineError(number) from None
            if not _is_ours(record):
                raise ForeignLineError(number)
            yield record

    def about(self, entry: Entry) -> Record:
        return {"row": entry.number} | ({"id": entry.id} if entry.id else {}) | {"input": entry.cells}

    def outcome(self, result: Result) -> Record:
        return _fields(result)

    def head(self) -> bytes:
        return b""

    def encode(self, record: Record) -> bytes:
        # Some readers take these for the end of a line.
        line = re.sub("[\x85\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", as_text(record))
        return f"{line}\n".encode(errors="replace")


class Table:
    def __init__(self, inputs: Iterable[str], schema: dict[str, Any] | None, delimiter: str) -> None:
        self._delimiter = delimiter
        self._properties = list((schema or {}).get("properties", ()))
        outputs = [f"output.{name}" for name in self._properties] or ([] if schema is None else ["output"])
        self._results = [*_ANSWER, *outputs, *_FACTS]
        self._inputs: dict[str, str] = {}
        taken = {"row", KEY, *self._results}
        for name in inputs:
            column = name
            while column in taken:
                column = f"input.{column}"
            taken.add(column)
            self._inputs[name] = column
        # The key comes last, so that only a whole record has one.
        self._columns = ["row", *map(_inert, self._inputs.values()), *self._results, KEY]

    def read(self, stream: TextIO) -> Iterator[Record]:
        csv.field_size_limit(2**31 - 1)
        last = ""

        def lines() -> Iterator[str]:
            nonlocal last
            for last in stream:  # noqa: UP028
                yield last

        # A spreadsheet may have saved it again in its own way.
        if not (start := stream.read(2**20)):
            return
        delimiter = next((d for d in DELIMITERS if KEY in next(csv.reader(io.StringIO(start, ""), delimiter=d))), None)
        if delimiter is None:
            raise ForeignLineError(1)
        stream.seek(0)
        reader = csv.reader(lines(), delimiter=delimiter, strict=True)
        try:
            header = distinct(given := next(reader))
            unnamed = [column for column, name in zip(header, given, strict=True) if not name]
            self._keep_added([column for column in header if column not in unnamed])
            for cells in reader:
                if any(cells[len(header) :]):
                    raise ForeignLineError(reader.line_num)
                if _is_ours(record := dict(zip(header, cells, strict=False))):
                    self._columns[-1:-1] = [c for c in unnamed if record.get(c) and c not in self._columns]
                    yield record
                elif any(cells) and (last.endswith(("\n", "\r")) or not cells[0].isdecimal()):
                    raise ForeignLineError(reader.line_num)
        except csv.Error as error:
            if "unexpected end" not in str(error):
                raise ForeignLineError(reader.line_num) from None

    def about(self, entry: Entry) -> Record:
        return {"row": entry.number} | {_inert(column): entry.cells.get(name) for name, column in self._inputs.items()}

    def outcome(self, result: Result) -> Record:
        output = result.output if isinstance(result.output, dict) else {}
        fields = _fields(result) | {f"output.{name}": output.get(name) for name in self._properties}
        return {column: fields[column] for column in self._results}

    def head(self) -> bytes:
        # Without the mark, Excel does not read it as UTF-8.
        return "\ufeff".encode() + self._line(self._columns)

    def encode(self, record: Record) -> bytes:
        return self._line(record.get(column) for column in self._columns)

    def _keep_added(self, header: list[str]) -> None:
        """A column that somebody added to the results is their work."""
        respelt = {folded(column) for column in self._columns if column not in header}
        others = [column for column in header if column not in self._columns and folded(column) not in respelt]
        self._columns[-1:-1] = [column for column in others if column.split(".")[0] != "output"]

    def _line(self, values: Iterable[Any]) -> bytes:
        line = io.StringIO()
        csv.writer(line, delimiter=self._delimiter, quoting=csv.QUOTE_ALL).writerow(map(_inert, map(as_text, values)))
        return line.getvalue().encode(errors="replace")


def _inert(cell: str) -> str:
    """A spreadsheet would run it as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell
