"""A conversation: a series of runs, each of which remembers those before it."""

from collections.abc import AsyncIterator
from typing import Unpack

from retinue.events import Event
from retinue.journal.history import list_runs
from retinue.runs import starting
from retinue.runs.handle import Handle
from retinue.runs.options import RunArguments
from retinue.runs.services import Services
from retinue.tasks import Result, Task, as_task


class Conversation:
    def __init__(self, name: str, services: Services, arguments: RunArguments) -> None:
        self.id = name
        self._services = services
        self._arguments = arguments
        self._handle: Handle[Result] | None = None

    async def run(self, task: str | Task, **arguments: Unpack[RunArguments]) -> Result:
        return await starting.see_through(self.submit(task, **arguments))

    def submit(self, task: str | Task, **arguments: Unpack[RunArguments]) -> Handle[Result]:
        """The arguments override the conversation's own, for this turn."""
        task = as_task(task)
        run = starting.new_run(self._services, self._arguments | arguments, conversation=self.id)
        self._handle = starting.start_turn(run, task, self.id)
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
