"""Hands the rows that are due to an orchestrator, and their results to the file."""

from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass, field
from itertools import count

import anyio
import anyio.to_thread

from retinue import Orchestrator, Result, RunArguments, Task, Usage
from retinue.frontends.rows.job import Job
from retinue.frontends.rows.ledger import Entry, Ledger
from retinue.frontends.rows.results import Results


@dataclass
class Tally:
    due: int
    statuses: Counter[str] = field(default_factory=Counter)
    usage: Usage = field(default_factory=Usage)

    @property
    def failed(self) -> int:
        return self.statuses.total() - self.statuses["completed"]

    @property
    def left(self) -> int:
        return self.due - self.statuses.total()

    def add(self, result: Result) -> None:
        self.statuses[result.status] += 1
        self.usage += result.usage


class Batch:
    def __init__(self, job: Job, ledger: Ledger, results: Results) -> None:
        self.tally = Tally(ledger.count_due())
        self._job = job
        self._ledger = ledger
        self._results = results

    async def run(
        self, orchestrator: Orchestrator, arguments: RunArguments, seen: Callable[[Entry, Result], None]
    ) -> None:
        disk = anyio.CapacityLimiter(1)  # the ledger and the file take one thread at a time
        under_way: dict[int, Entry] = {}

        async def draw(entries: Iterator[Entry]) -> Entry | None:
            return await anyio.to_thread.run_sync(lambda: next(entries, None), limiter=disk)

        async def tasks() -> AsyncIterator[Task]:
            entries, indexes = self._ledger.due(), count()
            while entry := await draw(entries):
                under_way[next(indexes)] = entry
                yield self._job.task(entry.goal)

        async def keep(entry: Entry, result: Result) -> None:
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(self._results.add, entry, result, limiter=disk)
                self.tally.add(result)
                seen(entry, result)

        async def deliver(index: int, result: Result) -> None:
            await keep(under_way.pop(index), result)

        handle = orchestrator.submit_each(tasks(), deliver, title=f"map: {self._job.template.text}", **arguments)
        await handle
        # A run that reaches its time budget draws no more tasks, and each row is owed a record.
        missed = Result(
            run_id=handle.id, task_id="", status="cancelled", text="", error="the run ended before its turn"
        )
        due = self._ledger.due()
        while left := await draw(due):
            if not left.record:  # an earlier answer is worth more
                await keep(left, missed)
