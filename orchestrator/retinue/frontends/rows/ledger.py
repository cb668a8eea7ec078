"""Every row with its prompt and its latest record, in a nameless database on disk, so that memory stays flat."""

import json
import re
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from retinue import UsageError
from retinue.frontends.rows.job import Job, digest
from retinue.frontends.rows.objects import as_text
from retinue.frontends.rows.row import MAX_COLUMNS, MAX_ROW_CHARS, Row

Record = dict[str, Any]

KEY = "retinue_key"
KEY_SHAPE = re.compile(r"r([0-9a-f]{16})-([0-9a-f]{16})")
_TABLES = """
PRAGMA journal_mode = OFF;
CREATE TABLE seen (what PRIMARY KEY, times, line) WITHOUT ROWID;
CREATE TABLE rows (
    number INTEGER PRIMARY KEY,
    identity UNIQUE,  -- which row it is: its id, or else its cells
    asked UNIQUE,     -- what it is asked
    id, goal, cells
);
CREATE TABLE records (number INTEGER PRIMARY KEY, is_current, is_done, record);
"""
_ENTRIES = (
    "SELECT number, identity, asked, id, goal, cells, is_current, record FROM rows LEFT JOIN records USING (number)"
)
_IS_DUE = "NOT coalesce(is_done, 0) AND number <= ?"


@dataclass(frozen=True, slots=True)
class Entry:
    number: int
    key: str
    id: str | None
    goal: str
    cells: dict[str, Any]
    record: Record | None
    is_current: bool
    """Its record is about what it is asked now."""


class Ledger:
    def __init__(self, job: Job, rows: Iterable[Row], name: str, limit: int | None) -> None:
        """Reads every row, so that a fault in the last one is found before any model call."""
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(_TABLES)
        self.columns: dict[str, None] = {}
        self.total = 0
        fingerprint = job.fingerprint
        for row in rows:
            self._add(job, fingerprint, row, f"{name}:{row.line}")
        if not self.total:
            raise UsageError(f"{name} has no rows; a CSV file needs a header, and then a row for each task")
        self.wanted = min(limit or self.total, self.total)

    def close(self) -> None:
        self._database.close()

    def adopt(self, record: Record, *, is_done: bool) -> bool:
        """Give an earlier run's record to its row, wherever that has moved. False if the row is gone."""
        identity, asked = record[KEY][1:].split("-")
        for column, value, conflict in (("asked", asked, "REPLACE"), ("identity", identity, "IGNORE")):
            if found := self._database.execute(f"SELECT number FROM rows WHERE {column} = ?", [value]).fetchone():
                is_current = column == "asked"
                values = (found[0], is_current, is_current and is_done, json.dumps(record))
                self._database.execute(f"INSERT OR {conflict} INTO records VALUES (?, ?, ?, ?)", values)
                return True
        return False

    def settle(self, number: int, record: Record) -> None:
        """The row has had its turn in this run."""
        self._database.execute("REPLACE INTO records VALUES (?, 1, 1, ?)", (number, json.dumps(record)))

    def count_due(self) -> int:
        return self._count(f"rows LEFT JOIN records USING (number) WHERE {_IS_DUE}", self.wanted)

    def count_stale(self) -> int:
        return self._count("records WHERE NOT is_current")

    def due(self) -> Iterator[Entry]:
        """A query for each, because rows are settled meanwhile."""
        query, number = f"{_ENTRIES} WHERE number > ? AND {_IS_DUE} ORDER BY number LIMIT 1", 0
        while entry := next(self._entries(query, number, self.wanted), None):
            number = entry.number
            yield entry

    def recorded(self) -> Iterator[Entry]:
        return self._entries(f"{_ENTRIES} WHERE record IS NOT NULL ORDER BY number")

    def _add(self, job: Job, fingerprint: str, row: Row, place: str) -> None:
        goal = job.template.fill(row.values)
        if not goal.strip():
            raise UsageError(f"{place}: this row's prompt would be empty; fill in its cell, or remove the row")
        if len(goal) > MAX_ROW_CHARS:
            raise UsageError(f"{place}: this row's prompt is over the limit of {MAX_ROW_CHARS:,} characters")
        id_ = row.values[job.id_column].strip() if job.id_column else None
        identity = digest(id_ or sorted(filter(None, map(as_text, row.cells.values()))))
        times, first = self._see(identity, row.line)
        if id_ is not None and (times > 1 or not id_):
            fault = f"the id '{id_[:80]}' is also on line {first}" if id_ else "the id is empty"
            raise UsageError(f"{place}: {fault}; give each row its own, or leave --id-column out")
        # Rows that are alike each get a task of their own, so they are told apart by counting.
        asked = digest(fingerprint, goal)
        keys = digest(identity, times), digest(asked, id_ or self._see(asked, row.line)[0])
        self.total += 1
        self.columns.update(dict.fromkeys(row.cells))
        if len(self.columns) > MAX_COLUMNS:
            raise UsageError(f"{place}: over the limit of {MAX_COLUMNS:,} different columns; remove those not needed")
        values = (self.total, *keys, id_, goal, json.dumps(row.cells))
        self._database.execute("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?)", values)

    def _see(self, what: str, line: int) -> tuple[int, int]:
        """How often it has come up, and on which line first."""
        known = self._database.execute("SELECT times, line FROM seen WHERE what = ?", [what]).fetchone()
        times, first = known or (0, line)
        self._database.execute("REPLACE INTO seen VALUES (?, ?, ?)", (what, times + 1, first))
        return times + 1, first

    def _count(self, source: str, *values: int) -> int:
        return int(self._database.execute(f"SELECT count(*) FROM {source}", values).fetchone()[0])

    def _entries(self, query: str, *values: int) -> Iterator[Entry]:
        for number, identity, asked, id_, goal, cells, is_current, record in self._database.execute(query, values):
            key = f"r{identity}-{asked}"
            yield Entry(number, key, id_, goal, json.loads(cells), record and json.loads(record), bool(is_current))
