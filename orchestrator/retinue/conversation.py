"""A conversation: a series of runs, each of which remembers those before it."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Unpack

from retinue.errors import UsageError
from retinue.events import Event
from retinue.journal.history import list_runs
from retinue.runs import starting
from retinue.runs.handle import Handle
from retinue.runs.options import RunArguments
from retinue.runs.services import Services
from retinue.tasks import Result, Task, as_task


@dataclass
class LatestTurn:
    """Shared by all who have one conversation open, so that it never forks."""

    run_id: str | None = None


class Conversation:
    def __init__(self, name: str, services: Services, arguments: RunArguments, latest: LatestTurn) -> None:
        self.id = name
        self.is_new = latest.run_id is None
        self._services = services
        self._arguments = arguments
        self._latest = latest
        self._handle: Handle[Result] | None = None

    async def run(self, task: str | Task, **arguments: Unpack[RunArguments]) -> Result:
        return await starting.see_through(self.submit(task, **arguments))

    def submit(self, task: str | Task, **arguments: Unpack[RunArguments]) -> Handle[Result]:
        """The arguments override the conversation's own, for this turn."""
        last = self._latest.run_id
        if last in self._services.runs:
            raise UsageError("the conversation's last turn is still going; await it, steer it or cancel it")
        task = as_task(task)
        run = starting.new_run(self._services, self._arguments | arguments, conversation=self.id)
        self._handle = starting.start_one(run, task, (last, "1") if last else None)
        self._latest.run_id = run.id
        return self._handle

    async def events(self) -> AsyncIterator[Event]:
        """Everything that the journal has of it, oldest first."""
        journal = self._services.journal
        for run in reversed(await list_runs(journal, self._services.setup.home, -1, conversation=self.id)):
            async for event in journal.events(run.id):
                yield event

    async def close(self) -> None:
        if self._handle and not self._handle.done:
            self._handle.cancel()
            await self._handle.wait()
