"""The journal's runs as a whole: listing them and removing them."""

from pathlib import Path
from typing import Literal

import anyio.to_thread

from retinue import events
from retinue.errors import UsageError
from retinue.journal.ownership import is_owned
from retinue.journal.store import Journal
from retinue.tasks import Status
from retinue_protocol.conversation import Usage
from retinue_protocol.record import Record

_RUNS = (
    "SELECT started.body, finished.body FROM events AS started INDEXED BY runs"
    " LEFT JOIN events AS finished INDEXED BY runs"
    " ON finished.task = '' AND finished.run = started.run AND finished.type = 'run_finished'"
    " WHERE started.task = '' AND started.type = 'run_started' AND {} ORDER BY started.rowid DESC LIMIT ?"
)


class RunSummary(Record):
    id: str
    title: str
    started_at: float
    front_end: str
    workspace: str
    status: Status | Literal["running", "interrupted"]
    seconds: float | None = None
    usage: Usage | None = None
    resumable: bool = False


async def list_runs(journal: Journal, home: Path, limit: int, *, unfinished: bool = False) -> list[RunSummary]:
    """Newest first."""
    return await _select(journal, home, "finished.body IS NULL" if unfinished else "1", limit)


async def find_run(journal: Journal, home: Path, name: str) -> RunSummary:
    """By its id, or by the start or the end of its id."""
    found = await _select(journal, home, "started.run = ?", name, 1) or await _select(
        journal,
        home,
        "(substr(started.run, 1, ?) = ? OR substr(started.run, ?) = ?)",
        len(name),
        name,
        -len(name),
        name,
        2,
    )
    if len(found) != 1:
        cause = "more than one run matches" if found else "the journal has no run"
        raise UsageError(f"{cause} '{name}'; `retinue runs` lists them")
    return found[0]


async def _select(journal: Journal, home: Path, condition: str, *parameters: object) -> list[RunSummary]:
    await journal.flush()
    rows = await journal.query(_RUNS.format(condition), *parameters)
    return await anyio.to_thread.run_sync(lambda: [_summary(journal, home, *row) for row in rows])


def _summary(journal: Journal, home: Path, start: str, finish: str | None) -> RunSummary:
    started, finished = journal.parse("run_started", start), journal.parse("run_finished", finish) if finish else None
    assert isinstance(started, events.RunStarted) and isinstance(finished, events.RunFinished | None)
    status = finished.status if finished else "running" if is_owned(home, started.run_id) else "interrupted"
    return RunSummary(
        id=started.run_id,
        title=started.title,
        started_at=started.at,
        front_end=started.options.front_end,
        workspace=started.options.workspace,
        status=status,
        seconds=finished.at - started.at if finished else None,
        usage=finished.usage if finished else None,
        resumable=status == "interrupted" and not started.options.streamed,
    )
