"""The journal, from the event loop: appends never wait, and one commit serves everybody who waits for it."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import anyio
import anyio.to_thread

from retinue.errors import JournalError, UsageError
from retinue.events import BY_TYPE, Event
from retinue.journal.database import Database

T = TypeVar("T")
_PART_CHARS = 2**16
_PAGE_ROWS = 500
# How long events that nobody waits for may gather before they are committed.
_GATHER_SECONDS = 0.02


class Journal:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._thread = anyio.CapacityLimiter(1)
        self._batch: list[bytes] = []
        self._runs_in_batch: set[str] = set()
        self._batch_written = anyio.Event()
        self._last_written: anyio.Event | None = None
        self._begun = anyio.Event()
        self._wanted = anyio.Event()
        self._is_closed = False
        self._failures: dict[str, JournalError] = {}

    def append(self, event: Event) -> None:
        # Once a run has lost an event, what came after it would only mislead a resume.
        if event.run_id not in self._failures:
            self._batch.append(event.__pydantic_serializer__.to_json(event))
            self._runs_in_batch.add(event.run_id)
            if self._last_written is not self._batch_written:
                self._last_written = self._batch_written
                self._begun.set()

    async def flush(self, run_id: str = "") -> None:
        """Wait until all that was appended is committed. Raises if an event of this run was not."""
        if self._last_written and not self._last_written.is_set():
            if self._last_written is self._batch_written:
                self._wanted.set()
            await self._last_written.wait()
        self.check(run_id)

    def check(self, run_id: str) -> None:
        if failure := self._failures.get(run_id):
            raise JournalError(str(failure))

    def forgive(self, run_id: str) -> None:
        """The run is about to be resumed from what did get written."""
        self._failures.pop(run_id, None)

    async def _write_batches(self) -> None:
        while True:
            await self._begun.wait()
            with anyio.move_on_after(_GATHER_SECONDS):
                await self._wanted.wait()
            await self._write_batch()

    async def _write_batch(self) -> None:
        batch, runs, written = self._batch, self._runs_in_batch, self._batch_written
        self._batch, self._runs_in_batch = [], set()
        self._batch_written, self._begun, self._wanted = anyio.Event(), anyio.Event(), anyio.Event()
        try:
            with anyio.CancelScope(shield=True):
                await self._in_thread(self._database.append, batch)
        except JournalError as error:
            # The next batch follows events that are now missing, so it goes too.
            self._failures.update(dict.fromkeys(runs | self._runs_in_batch, error))
            self._batch.clear()
        written.set()

    async def events(self, run_id: str, *, task_id: str | None = None, after: int = 0) -> AsyncIterator[Event]:
        await self.flush()
        of_task, task = ("", ()) if task_id is None else ("AND task = ?", (task_id,))
        query = (
            f"SELECT seq, type, body FROM events WHERE run = ? {of_task} AND seq > ? ORDER BY seq LIMIT {_PAGE_ROWS}"
        )
        while True:
            rows = await self.query(query, run_id, *task, after)
            for _, kind, body in rows:
                yield self.parse(kind, body)
            if len(rows) < _PAGE_ROWS:
                return
            after = rows[-1][0]

    def last_turn(self, conversation: str) -> str | None:
        """The id of the conversation's latest run that has been committed."""
        return self._database.last_turn(conversation)

    def parse(self, kind: str, body: str) -> Event:
        try:
            return BY_TYPE[kind].model_validate_json(body)
        except (KeyError, ValueError):
            raise JournalError(f"the journal {self._database.path} holds a damaged '{kind}' event") from None

    async def keep_text(self, run_id: str, text: str) -> str:
        """Store a long text, in parts so that reading a page costs only that page. Returns its handle."""
        handle = f"r_{os.urandom(8).hex()}"
        starts = range(0, len(text), _PART_CHARS)
        rows = [(handle, part, run_id, len(text), text[at : at + _PART_CHARS]) for part, at in enumerate(starts)]
        await self.write("INSERT INTO texts VALUES (?, ?, ?, ?, ?)", rows)
        return handle

    async def read_text(self, handle: str, offset: int, limit: int) -> tuple[str, int] | None:
        """A page of a stored text and the size of the whole, or None if there is no such page."""
        first, last = offset // _PART_CHARS, (offset + limit) // _PART_CHARS
        query = "SELECT body, size FROM texts WHERE handle = ? AND part BETWEEN ? AND ? ORDER BY part"
        rows = await self.query(query, handle, first, last)
        start = offset - first * _PART_CHARS
        page = "".join(body for body, _ in rows)[start : start + limit]
        return (page, rows[0][1]) if page else None

    async def remove(self, run_id: str) -> None:
        await self._in_thread(self._database.remove, run_id)

    async def shrink(self) -> None:
        await self._in_thread(self._database.shrink)

    async def query(self, statement: str, *parameters: object) -> list[Any]:
        return await self._in_thread(self._database.query, statement, *parameters)

    async def write(self, statement: str, rows: list[Any]) -> None:
        await self._in_thread(self._database.write, statement, rows)

    async def _in_thread(self, work: Callable[..., T], *arguments: object) -> T:
        if self._is_closed:
            raise UsageError("the orchestrator is closed; read a run's events inside `async with`")
        return await anyio.to_thread.run_sync(work, *arguments, limiter=self._thread)


@asynccontextmanager
async def open_journal(home: Path) -> AsyncIterator[Journal]:
    database = await anyio.to_thread.run_sync(Database, home / "journal.db")
    journal = Journal(database)
    try:
        async with anyio.create_task_group() as group:
            group.start_soon(journal._write_batches)
            yield journal
            group.cancel()
    finally:
        with anyio.CancelScope(shield=True), suppress(JournalError):
            if journal._batch:
                await journal._write_batch()
            await journal._in_thread(database.close)
        journal._is_closed = True
