"""The journal's runs as a whole: listing them and removing them."""

import json
import time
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
    "SELECT started.body, finished.body FROM runs AS started LEFT JOIN events AS finished INDEXED BY run_events"
    " ON finished.task = '' AND finished.run = started.run AND finished.type = 'run_finished'"
    " WHERE {} ORDER BY started.at DESC LIMIT ?"
)


class RunSummary(Record):
    id: str
    title: str
    started_at: float
    front_end: str
    workspace: str
    label: str | None
    conversation: str | None
    status: Status | Literal["running", "interrupted"]
    degraded: bool = False
    seconds: float | None = None
    usage: Usage | None = None
    resumable: bool = False


async def list_runs(
    journal: Journal,
    home: Path,
    limit: int,
    *,
    unfinished: bool = False,
    label: str | None = None,
    conversation: str | None = None,
) -> list[RunSummary]:
    """Newest first. A negative limit is none."""
    wanted = {key: value for key, value in (("label", label), ("conversation", conversation)) if value is not None}
    conditions = ["finished.body IS NULL" if unfinished else "1", *(f"started.{key} = ?" for key in wanted)]
    return await _select(journal, home, " AND ".join(conditions), *wanted.values(), limit)


async def find_run(journal: Journal, home: Path, name: str) -> RunSummary:
    """By its id, or by the start or the end of its id."""
    in_part = "(substr(started.run, 1, length(?1)) = ?1 OR substr(started.run, -length(?1)) = ?1)"
    found = await _select(journal, home, "started.run = ?", name, 1) or await _select(journal, home, in_part, name, 2)
    if len(found) != 1:
        cause = "more than one run matches" if found else "the journal has no run"
        raise UsageError(f"{cause} '{name}'; `retinue runs` lists them")
    return found[0]


async def prune(
    journal: Journal, home: Path, days: float, *, interrupted: bool = False, dry_run: bool = False
) -> list[RunSummary]:
    """Remove the runs that started more than `days` ago. A conversation stays whole while any turn of it does."""
    if not days >= 0:
        raise UsageError("the age of the runs to remove has to be 0 days or more")
    cutoff = time.time() - days * 86_400
    in_use = "SELECT 1 FROM runs AS later WHERE later.conversation = started.conversation AND later.at >= ?1"
    old = await _select(journal, home, f"started.at < ?1 AND NOT EXISTS ({in_use})", cutoff, -1)
    kept = [run for run in old if run.status == "running" or (run.resumable and not interrupted)]
    ids, conversations = {run.id for run in kept}, {run.conversation for run in kept} - {None}
    doomed = [run for run in old if run.id not in ids and run.conversation not in conversations]
    if doomed and not dry_run:
        # One at a time, so that runs which are going on can write in between.
        for run in doomed:
            await journal.remove(run.id)
        await journal.shrink()
    return doomed


async def _select(journal: Journal, home: Path, condition: str, *parameters: object) -> list[RunSummary]:
    await journal.flush()
    runs = await _read(journal, home, condition, *parameters)
    # One that ended between the query and the look at its lock only seems interrupted.
    if doubted := [run.id for run in runs if run.status == "interrupted"]:
        among = "started.run IN (SELECT value FROM json_each(?))"
        again = {run.id: run for run in await _read(journal, home, among, json.dumps(doubted), -1)}
        return [again.get(run.id, run) for run in runs]
    return runs


async def _read(journal: Journal, home: Path, condition: str, *parameters: object) -> list[RunSummary]:
    rows = await journal.query(_RUNS.format(condition), *parameters)
    return await anyio.to_thread.run_sync(lambda: [_summary(journal, home, *row) for row in rows]) if rows else []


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
        label=started.options.label,
        conversation=started.options.conversation,
        status=status,
        degraded=bool(finished and finished.degraded),
        seconds=finished.at - started.at if finished else None,
        usage=finished.usage if finished else None,
        resumable=status == "interrupted" and not started.options.streamed,
    )
