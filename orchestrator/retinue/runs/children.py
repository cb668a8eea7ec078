"""A task's children. They run inside its task group, so none outlives it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import anyio
from anyio.abc import TaskGroup

from retinue import events
from retinue.journal.replay import Past
from retinue.runs.endings import Ending
from retinue.tasks import Task
from retinue_protocol.arguments import ToolError

if TYPE_CHECKING:
    from retinue.runs.task import LiveTask


class Child:
    def __init__(self, past: Past) -> None:
        self.created = past.created
        self.id = past.created.task_id
        self.result = past.result
        self.live: LiveTask | None = None
        self.delivered = False
        self.done = anyio.Event()

    @property
    def status(self) -> str:
        if self.result:
            return self.result.status
        return "running" if self.live and self.live.tally.attempts else "queued"

    def stop(self, reason: str) -> None:
        if self.live:
            self.live.end(Ending("cancelled", reason))

    def steer(self, message: str) -> bool:
        return self.live is not None and self.live.steer(message)


class Children:
    def __init__(self, parent: "LiveTask", past: Past) -> None:
        self._parent = parent
        self._past = past.children
        self._delivered = {
            task_id
            for e in past.later
            if isinstance(e, events.PromptAdded | events.CallFinished)
            for task_id in e.delivers
        }
        self._by_id: dict[str, Child] = {}
        self._in_background: dict[str, Child] = {}
        self._finished = anyio.Event()

    def __iter__(self) -> Iterator[Child]:
        return iter(self._by_id.values())

    def start(self, group: TaskGroup) -> None:
        self._group = group
        while self._past:
            child = self._adopt(self._past.pop(0))
            child.delivered = child.id in self._delivered

    def get(self, task_id: str) -> Child:
        if task_id not in self._by_id:
            raise ToolError(f"you have no sub-agent '{task_id}'; `action: list` shows those that you have")
        return self._by_id[task_id]

    def of_call(self, call_id: str) -> list[Child]:
        return [child for child in self if child.created.call_id == call_id]

    def undelivered(self) -> list[Child]:
        """The background children whose results the parent has yet to see."""
        self._in_background = {key: child for key, child in self._in_background.items() if not child.delivered}
        return list(self._in_background.values())

    def spawn(self, task: Task, call_id: str, background: bool, continues: Child | None = None) -> Child:
        parent = self._parent
        created = events.TaskCreated(
            task_id=f"{parent.id}.{len(self._by_id) + 1}",
            task=task,
            parent_id=parent.id,
            call_id=call_id,
            background=background,
            continues=(parent.run.id, continues.id) if continues else None,
        )
        parent.run.feed.emit(created)
        return self._adopt(Past(created), is_new=True)

    async def next_finish(self) -> None:
        await self._finished.wait()

    def _adopt(self, past: Past, *, is_new: bool = False) -> Child:
        child = self._by_id[past.created.task_id] = Child(past)
        if past.created.background:
            self._in_background[child.id] = child
        if past.result:
            child.done.set()
            return child
        child.live = self._parent.run.enliven(past, self._parent)
        if is_new:
            try:
                self._parent.run.budget.admit_task()
            except Ending as ending:
                child.live.end(ending)
        self._group.start_soon(self._supervise, child, child.live)
        return child

    async def _supervise(self, child: Child, live: "LiveTask") -> None:
        try:
            await live.supervise()
        finally:
            child.result, child.live = live.result, None
            child.done.set()
            self._finished.set()
            self._finished = anyio.Event()
