"""The config's jobs. Two runs of one job never overlap, in any processes that share a home."""

import fcntl
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import anyio
from pydantic import BaseModel

from retinue import Handle, Orchestrator, Result, RetinueError, RunArguments, RunSummary, UsageError
from retinue.errors import suggestion

GRACE_SECONDS = 600
"""How late a job may start, so that a restart at the wrong moment loses no run."""
_LONGEST_SLEEP = 30  # the clock may be set, or the machine suspended


class JobState(BaseModel):
    name: str
    schedule: str
    timezone: str
    enabled: bool
    enabled_toolsets: tuple[str, ...] | None
    next_run: datetime | None
    last_run: RunSummary | None


class Job:
    def __init__(self, orchestrator: Orchestrator, name: str, service: RunArguments | None = None) -> None:
        """Of the `service`'s arguments, a job takes only what it blocks, and its model."""
        jobs = orchestrator.config.cron
        if name not in jobs:
            hint = suggestion(name, jobs) or "; `retinue cron list` shows those under `cron`"
            raise UsageError(f"the config has no job '{name}'{hint}")
        self._orchestrator, self._name, self._entry = orchestrator, name, jobs[name]
        self._service = service or {}
        # A service resumes only what a service began.
        self._scheduled, self._by_command = f"cron:{name}", f"cron run:{name}"

    def refuse_home(self) -> None:
        """For a command that was given no workspace. System cron and a user's systemd start commands in the home."""
        if self._entry.enabled and not self._entry.workdir and Path.cwd() == Path.home().resolve():
            raise UsageError(f"the job '{self._name}' would work in your home folder; set cron.{self._name}.workdir")

    async def state(self) -> JobState:
        due, zone = self._entry.next_due(time.time()), self._entry.zone
        return JobState(
            name=self._name,
            timezone=str(zone),
            next_run=datetime.fromtimestamp(due, zone) if due else None,
            last_run=await self._last_run(),
            **self._entry.model_dump(include={"schedule", "enabled", "enabled_toolsets"}),
        )

    async def start(self) -> Handle[Result]:
        """Now, whatever its schedule says."""
        if not self._entry.enabled:
            raise UsageError(f"the job '{self._name}' is disabled; set `enabled: true` in its entry")
        async with self._turn():
            return self._submit(self._by_command)

    async def resume(self, log: Callable[[str], None]) -> Handle[Any] | None:
        """Carry on the run that a service left unfinished, unless a later one has taken its place."""
        try:
            async with self._turn() as last:
                if self._entry.enabled and last and last.resumable and last.label == self._scheduled:
                    return await self._orchestrator.resume(last.id)
        except RetinueError as error:
            log(f"job {self._name}: nothing is resumed: {error}")
        return None

    async def keep_schedule(self, resumed: Handle[Any] | None, log: Callable[[str], None]) -> None:
        """A due time that comes while the job runs is skipped. A failure ends only that run."""
        since = time.time() - GRACE_SECONDS
        if resumed:
            log(await self._outcome(resumed))
            since = time.time()
        while (due := self._entry.next_due(since)) is not None:
            if (remaining := due - time.time()) > 0:
                await anyio.sleep(min(remaining, _LONGEST_SLEEP))
                continue
            if remaining < -GRACE_SECONDS:
                log(f"job {self._name}: skipped, since it was due {-remaining / 60:.0f} minutes ago")
                since = time.time() - GRACE_SECONDS
                continue
            # Of several that were missed, only the latest counts.
            while (later := self._entry.next_due(due)) and later <= time.time():
                due = later
            try:
                async with self._turn() as last:
                    handle = None if last and last.started_at >= due else self._submit(self._scheduled)
                if handle:
                    log(await self._outcome(handle))
            except RetinueError as error:
                log(f"job {self._name}: not started: {error}")
            since = max(due, time.time())

    async def _outcome(self, handle: Handle[Any]) -> str:
        try:
            outcome = await handle
        except RetinueError as error:
            return f"job {self._name}: run {handle.id}: {error}"
        result = outcome[0] if isinstance(outcome, list) else outcome
        remarks = [result.error, *(notice.text for notice in result.notices if notice.level != "note")]
        return "; ".join([f"job {self._name}: run {handle.id} {result.status}", *filter(None, remarks)])

    def _submit(self, label: str) -> Handle[Result]:
        entry, expand = self._entry, self._orchestrator.expand
        # The service's address must not be sent the key of the job's provider.
        usual: RunArguments = {} if entry.provider or entry.base_url else self._service
        arguments: RunArguments = {
            "front_end": "cron",
            "label": label,
            "toolsets": entry.enabled_toolsets,
            "block": self._service.get("block", ()),
            "model": expand(entry.model or "") or usual.get("model"),
            "provider": expand(entry.provider or "") or usual.get("provider"),
            "base_url": expand(entry.base_url or "") or usual.get("base_url"),
            "max_turns": entry.max_turns,
            "strict": entry.strict,
        }
        if entry.workdir:
            arguments["workspace"] = expand(entry.workdir)
        return self._orchestrator.submit(entry.prompt, **arguments)

    async def _last_run(self) -> RunSummary | None:
        return max(await self._runs(1), key=lambda run: run.started_at, default=None)

    async def _runs(self, limit: int, *, unfinished: bool = False) -> list[RunSummary]:
        labels = (self._scheduled, self._by_command)
        found = [await self._orchestrator.runs(limit, unfinished=unfinished, label=label) for label in labels]
        return [run for runs in found for run in runs]

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[RunSummary | None]:
        """The right to start a run, and the last one. The lock holds only until the journal has the new run."""
        path = self._orchestrator.home / "locks" / f"job-{self._name}"
        try:
            path.parent.mkdir(mode=0o700, exist_ok=True)
            lock = path.open("ab")
        except OSError as error:
            raise RetinueError(f"can't write {path}: {error.strerror}; check its folder's permissions") from None
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UsageError(f"the job '{self._name}' is running already; another process just began it") from None
            for run in await self._runs(-1, unfinished=True):
                if run.status == "running":
                    raise UsageError(f"the job '{self._name}' is running already, as {run.id}; wait for it, or stop it")
            yield await self._last_run()
            await self._orchestrator.commit()
