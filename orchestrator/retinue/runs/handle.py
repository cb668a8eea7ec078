"""A caller's hold on a run that is under way."""

from collections.abc import AsyncGenerator, Generator
from typing import Any, Generic, TypeVar

from retinue.errors import UsageError
from retinue.events import Event
from retinue.runs.run import Run
from retinue.tasks import as_task

T = TypeVar("T")


class Handle(Generic[T]):
    """Await it for the outcome. The run goes on whether or not anybody does."""

    def __init__(self, run: Run, outcome: "list[T]") -> None:
        self._run = run
        self._outcome = outcome

    @property
    def id(self) -> str:
        return self._run.id

    @property
    def done(self) -> bool:
        return self._run.done.is_set()

    def __await__(self) -> Generator[Any, None, T]:
        return self.result().__await__()

    async def wait(self) -> None:
        """Until the run has ended, however it does."""
        await self._run.done.wait()

    async def result(self) -> T:
        await self.wait()
        if self._run.error:
            raise self._run.error
        return self._outcome[0]

    def events(self, *, after: int = 0, text: bool = False) -> AsyncGenerator[Event]:
        """Every event whose `seq` is above `after`, until the run ends. With `text`, also text as it streams."""
        return self._run.feed.follow(after, text=text)

    def steer(self, message: str, task_id: str = "1") -> None:
        """Have a task read this before its next turn."""
        if not message.strip():
            raise UsageError("the message is empty")
        if not self._run.steer(task_id, as_task(message).goal):
            raise UsageError(f"the run {self.id} has no task {task_id} that is still going")

    def cancel(self, task_id: str | None = None) -> None:
        """Stop the run, or one task and all under it. Each gets the final status `cancelled`."""
        self._run.cancel(task_id)
