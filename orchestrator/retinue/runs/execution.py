"""Takes a run from its first top-level task to its last event."""

from collections.abc import AsyncIterator, Awaitable, Callable

import anyio

from retinue import events
from retinue.errors import RetinueError, for_the_caller
from retinue.journal.replay import Past
from retinue.runs.endings import Ending
from retinue.runs.preparation import prepare
from retinue.runs.run import Run
from retinue.runs.task import LiveTask
from retinue.tasks import Result, Status


class Execution:
    def __init__(self, run: Run, deliver: Callable[[Result], Awaitable[None]]) -> None:
        self._run = run
        self._deliver = deliver
        self._status: Status = "completed"
        # Only so many top-level tasks are alive at once, so memory stays flat.
        self._window = anyio.Semaphore(2 * run.concurrency)

    async def execute(self, roots: AsyncIterator[Past]) -> None:
        run = self._run
        try:
            async with anyio.create_task_group() as watchers:
                watchers.start_soon(_prepare_and_time, run)
                await self._work_through(roots)
                watchers.cancel()
            run.is_open = False
            status = run.ending.status if run.ending else self._status
            run.feed.emit(events.RunFinished(status=status, usage=run.budget.usage, degraded=run.degraded))
            await run.services.journal.flush(run.id)
        except Exception as error:
            run.error = for_the_caller(error)
        except BaseException:
            run.error = RetinueError(f"the orchestrator was closed before the run {run.id} ended; it can be resumed")
            raise
        finally:
            run.is_open = False
            run.cleanup.close()
            run.feed.close()
            run.done.set()

    async def _work_through(self, roots: AsyncIterator[Past]) -> None:
        run, broken = self._run, None
        async with anyio.create_task_group() as group:
            try:
                with run.drawing:
                    async for past in roots:
                        run.budget.listed_tasks += 1
                        group.start_soon(self._complete, past, None if past.result else run.enliven(past, None))
                        await self._window.acquire()
            except Exception as error:
                # The tasks that the caller's source gave before it broke still finish, and are delivered.
                broken = for_the_caller(error)
        if broken:
            self._status, run.error = "failed", run.error or broken

    async def _complete(self, past: Past, live: LiveTask | None) -> None:
        run = self._run
        if live:
            await live.supervise()
        result = live.result if live else past.result
        assert result
        if result.status != "completed":
            self._status = "failed" if run.options.batch else result.status
        # Nobody is told of a success that the journal does not have.
        await run.services.journal.flush(run.id)
        try:
            if not run.error:  # a run that could not start only raises
                await self._deliver(result.model_copy(update={"notices": tuple(run.notices), "degraded": run.degraded}))
        except Exception as error:
            run.error = run.error or for_the_caller(error)
            run.stop(Ending("failed", "the caller could take no more results"))
        self._window.release()


async def _prepare_and_time(run: Run) -> None:
    seconds = min(filter(None, (run.config.budget.max_seconds, run.config.agent.run_budget_seconds)), default=None)
    with anyio.move_on_after(seconds):
        await prepare(run)
        await anyio.sleep_forever()
    run.stop(Ending("over_budget", f"the run reached its budget of {seconds:g} s; raise budget.max_seconds"))
