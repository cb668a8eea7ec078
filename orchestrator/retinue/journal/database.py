"""The journal's file and its format. What may wait for a lock runs in a thread."""

import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from retinue.errors import JournalError

FORMAT = 1
_BUSY_SECONDS = 30
_SCHEMA = (
    "CREATE TABLE events (run TEXT NOT NULL, seq INTEGER NOT NULL, task TEXT NOT NULL, type TEXT NOT NULL,"
    " body TEXT NOT NULL, UNIQUE (run, seq))",
    "CREATE INDEX events_of_task ON events (run, task, seq)",
    "CREATE INDEX run_events ON events (run, type) WHERE task = ''",
    # An index of the run_started events, which the trigger keeps.
    "CREATE TABLE runs (run TEXT PRIMARY KEY, at REAL NOT NULL, label TEXT, conversation TEXT, body TEXT NOT NULL)",
    "CREATE INDEX runs_by_time ON runs (at)",
    "CREATE INDEX runs_by_label ON runs (label, at) WHERE label IS NOT NULL",
    "CREATE INDEX runs_by_conversation ON runs (conversation, at) WHERE conversation IS NOT NULL",
    "CREATE TRIGGER index_run AFTER INSERT ON events WHEN new.type = 'run_started' BEGIN INSERT INTO runs VALUES"
    " (new.run, json_extract(new.body, '$.at'), json_extract(new.body, '$.options.label'),"
    " json_extract(new.body, '$.options.conversation'), new.body); END",
    "CREATE TABLE texts (handle TEXT NOT NULL, part INTEGER NOT NULL, run TEXT NOT NULL, size INTEGER NOT NULL,"
    " body TEXT NOT NULL, UNIQUE (handle, part))",
    "CREATE INDEX texts_of_run ON texts (run)",
    f"PRAGMA user_version = {FORMAT}",
)
# One statement for a whole batch: the thread then takes the interpreter's lock once, not once for each row.
_APPEND = (
    "INSERT INTO events SELECT json_extract(value, '$.run_id'), json_extract(value, '$.seq'),"
    " json_extract(value, '$.task_id'), json_extract(value, '$.type'), value FROM json_each(CAST(? AS TEXT))"
)
_REMEDIES = {
    sqlite3.SQLITE_FULL: "free some disk space",
    sqlite3.SQLITE_IOERR: "check that the disk has room and is sound",
    sqlite3.SQLITE_BUSY: "another program holds it locked; close that program",
    sqlite3.SQLITE_CORRUPT: "it is damaged; move it aside and a new one is made",
    sqlite3.SQLITE_NOTADB: "it is damaged; move it aside and a new one is made",
}


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._explained():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # SQLite gives its side files the mode of this one. Closing a descriptor of the file would drop
            # this process's locks on it, so only a file that is new is opened here.
            if not path.exists():
                os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
            self._connection = sqlite3.connect(
                path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            try:
                self._prepare()
            except BaseException:
                self._connection.close()
                raise

    def _prepare(self) -> None:
        execute = self._connection.execute
        # A commit then survives the death of this process at once, and a power cut from the next checkpoint.
        execute("PRAGMA synchronous = NORMAL")
        execute("PRAGMA cache_size = -512")
        if execute("PRAGMA user_version").fetchone()[0] == 0:
            self._use_wal()
            with self._transaction():
                if execute("PRAGMA user_version").fetchone()[0] == 0:
                    for statement in _SCHEMA:
                        execute(statement)
        if (found := execute("PRAGMA user_version").fetchone()[0]) != FORMAT:
            raise JournalError(
                f"the journal {self.path} has format {found}, and this release reads {FORMAT}; upgrade Retinue"
            )

    def _use_wal(self) -> None:
        """SQLite does not wait for the lock that this takes, and several processes may be making the file."""
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                self._connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
                self._connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def append(self, events: Sequence[bytes]) -> None:
        self.query(_APPEND, b"[%b]" % b",".join(events))

    def write(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        with self._explained(), self._transaction():
            self._connection.executemany(statement, rows)

    def remove(self, run_id: str) -> None:
        with self._explained(), self._transaction():
            for table in ("runs", "events", "texts"):
                self._connection.execute(f"DELETE FROM {table} WHERE run = ?", (run_id,))

    def shrink(self) -> None:
        with self._explained():
            self._connection.executescript("PRAGMA incremental_vacuum")

    def query(self, statement: str, *parameters: object) -> list[Any]:
        with self._explained():
            return self._connection.execute(statement, parameters).fetchall()

    def last_turn(self, conversation: str) -> str | None:
        """This never waits: it has a connection of its own, and in WAL mode no writer holds up a reader."""
        query = "SELECT run FROM runs WHERE rowid = (SELECT max(rowid) FROM runs WHERE conversation = ?)"
        with self._explained(), closing(sqlite3.connect(self.path)) as connection:
            return next((run_id for (run_id,) in connection.execute(query, (conversation,))), None)

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self._connection.execute("BEGIN IMMEDIATE")
        with self._connection:
            yield

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            remedy = _REMEDIES.get(code, "make its folder writable, or set RETINUE_HOME to one that is")
            raise JournalError(f"can't use the journal {self.path} ({error}): {remedy}") from None
