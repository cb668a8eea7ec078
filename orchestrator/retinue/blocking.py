"""The orchestrator for code that is not async. Its loop has a thread of its own, so it works in a notebook too."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import ExitStack
from typing import Self, TypeVar, Unpack

from anyio.from_thread import BlockingPortal, start_blocking_portal

from retinue.errors import UsageError
from retinue.orchestrator import F, Orchestrator
from retinue.runs.options import RunArguments
from retinue.tasks import Result, Task

T = TypeVar("T")


class Blocking:
    """`with Blocking(Orchestrator.from_config(…)) as orchestrator:`, or `open()` and `close()` across cells."""

    def __init__(self, orchestrator: Orchestrator) -> None:
        self._orchestrator = orchestrator
        self._stack = ExitStack()
        self._portal: BlockingPortal | None = None

    def open(self) -> Self:
        with ExitStack() as stack:
            portal = stack.enter_context(start_blocking_portal())
            stack.enter_context(portal.wrap_async_context_manager(self._orchestrator))
            self._stack, self._portal = stack.pop_all(), portal
        return self

    def close(self) -> None:
        self._portal = None
        self._stack.close()

    def __enter__(self) -> Self:
        return self.open()

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(self, task: str | Task, **arguments: Unpack[RunArguments]) -> Result:
        return self.call(lambda orchestrator: orchestrator.run(task, **arguments))

    def map(self, tasks: Iterable[str | Task], **arguments: Unpack[RunArguments]) -> list[Result]:
        return self.call(lambda orchestrator: orchestrator.map(tasks, **arguments))

    def tool(
        self, toolset: str = "functions", *, name: str | None = None, read_only: bool = False, destructive: bool = False
    ) -> Callable[[F], F]:
        register = self._orchestrator.tool(toolset, name=name, read_only=read_only, destructive=destructive)
        return lambda function: self._portal.call(register, function) if self._portal else register(function)

    def call(self, work: Callable[[Orchestrator], Awaitable[T]]) -> T:
        """Use any part of the async API. Ctrl-C cancels the work and leaves the orchestrator open."""
        if self._portal is None:
            raise UsageError("the orchestrator is not open; use it inside `with`, or call open()")
        future = self._portal.start_task_soon(work, self._orchestrator)
        try:
            return future.result()
        finally:
            future.cancel()
