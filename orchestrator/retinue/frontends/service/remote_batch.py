"""Sends a stream of tasks to a service in batches. A batch is whole in the journal, so a restart repeats no task."""

from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable

from retinue import Event, Notice, Result, Task
from retinue.frontends.service.bodies import MAX_BATCH, Submission
from retinue.frontends.service.remote_handle import RemoteHandle

Deliver = Callable[[int, Result], Awaitable[None]]
_BATCH_BYTES = 8 * 2**20


async def deliver_each(
    handle: RemoteHandle[None], pattern: Submission, tasks: AsyncIterable[Task], deliver: Deliver
) -> None:
    offset = 0
    async for batch in _batches(tasks):
        if handle.is_cancelled:
            return
        submission = pattern.model_copy(update={"task": None, "tasks": batch})
        delivery = _Delivery(deliver, offset)
        outcome = await handle.see_through(submission, delivery.observe)
        await delivery.release()
        # As in a run of one's own, no more tasks are drawn once it has been stopped.
        if outcome.run.status in ("cancelled", "over_budget"):
            return
        offset += len(batch)


async def _batches(tasks: AsyncIterable[Task]) -> AsyncIterator[list[Task]]:
    batch: list[Task] = []
    size = 0
    async for task in tasks:
        weight = len(task.model_dump_json().encode())
        if batch and (len(batch) == MAX_BATCH or size + weight > _BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(task)
        size += weight
    if batch:
        yield batch


class _Delivery:
    """A run that can't start fails its tasks and then only raises, so results are held until one task has begun."""

    def __init__(self, deliver: Deliver, offset: int) -> None:
        self._deliver = deliver
        self._offset = offset
        self._notices: dict[Notice, None] = {}
        self._held: list[Result] = []
        self._has_begun = False

    async def observe(self, event: Event) -> None:
        if event.type == "noticed":
            self._notices[event.notice] = None
        elif event.type == "attempt_started":
            self._has_begun = True
        elif event.type == "task_finished" and event.task_id.isdecimal():
            degraded = any(notice.level == "degraded" for notice in self._notices)
            self._held.append(event.result.model_copy(update={"notices": tuple(self._notices), "degraded": degraded}))
        if self._has_begun:
            await self.release()

    async def release(self) -> None:
        held, self._held = self._held, []
        for result in held:
            await self._deliver(self._offset + int(result.task_id) - 1, result)
