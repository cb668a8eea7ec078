"""Turns a caller's request into a run that is under way."""

import os
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar

import anyio
from pydantic import ValidationError

from retinue.errors import UsageError
from retinue.journal.history import find_run
from retinue.journal.ownership import claim_run, claim_turn
from retinue.journal.replay import Past, read_run
from retinue.questions import Ask
from retinue.runs.execution import Execution
from retinue.runs.handle import Handle
from retinue.runs.options import RunArguments, RunOptions
from retinue.runs.run import Run
from retinue.runs.services import CANCEL_SECONDS, Services
from retinue.tasks import Result, Task, as_task, check_writable
from retinue_protocol.arguments import faults_of

T = TypeVar("T")


def new_run(services: Services, arguments: RunArguments, **more: Any) -> Run:
    fields: dict[str, Any] = {**arguments, **more}
    ask, context = fields.pop("ask", None), fields.pop("context", None)
    fields["workspace"] = str(folder(fields.get("workspace") or services.setup.workspace))
    added = fields.get("add_dirs") or ()
    fields["add_dirs"] = [str(folder(path)) for path in ([added] if isinstance(added, str | os.PathLike) else added)]
    for key in ("toolsets", "block", "only"):
        if isinstance(fields.get(key), Iterable) and not isinstance(fields[key], str):
            fields[key] = list(fields[key])
    try:
        options = RunOptions(**fields)
    except ValidationError as error:
        raise UsageError(faults_of(error)) from None
    check_writable(options, "an argument of the run")
    return Run(services, options, ask, context)


def start_one(run: Run, task: Task, continues: tuple[str, str] | None = None) -> Handle[Result]:
    run.open(task.goal)
    return Handle(run, _start(run, [run.create(task, 1, continues)]))


def start_turn(run: Run, task: Task, conversation: str) -> Handle[Result]:
    """The last turn is looked up under the claim, so that a conversation never forks, whoever else has it open."""
    with ExitStack() as claims:
        claims.enter_context(claim_turn(run.services.setup.home, conversation))
        last = run.services.journal.last_turn(conversation)
        handle = start_one(run, task, (last, "1") if last else None)
        run.cleanup.push(claims.pop_all())
    return handle


def start_all(run: Run, tasks: list[Task]) -> Handle[list[Result]]:
    run.open(f"{len(tasks)} tasks: {tasks[0].goal}" if tasks else "no tasks")
    return Handle(run, [_start(run, [run.create(task, number) for number, task in enumerate(tasks, 1)])])


def start_each(
    run: Run, tasks: AsyncIterable[str | Task], deliver: Callable[[int, Result], Awaitable[None]], title: str
) -> Handle[None]:
    async def roots() -> AsyncIterator[Past]:
        number = 0
        async for task in tasks:
            yield run.create(as_task(task), number := number + 1)

    run.open(title)
    execution = Execution(run, lambda result: deliver(int(result.task_id) - 1, result))
    run.services.group.start_soon(execution.execute, roots())
    return Handle(run, [None])


async def resume(services: Services, name: str, ask: Ask | None, context: Any) -> Handle[list[Result]]:
    run_id = (await find_run(services.journal, services.setup.home, name)).id
    with ExitStack() as claims:
        claims.enter_context(claim_run(services.setup.home, run_id))
        services.journal.forgive(run_id)
        past = await read_run(services.journal, run_id)
        if past is None or past.finished:
            raise UsageError(f"the run {run_id} has finished; `retinue runs show {run_id}` shows how")
        if past.started.options.streamed:
            raise UsageError(f"the run {run_id} drew its tasks from a file or a stream; run that command again")
        folder(past.started.options.workspace)
        if conversation := past.started.options.conversation:
            claims.enter_context(claim_turn(services.setup.home, conversation))
        run = Run(services, past.started.options, ask, context, past)
        run.cleanup.push(claims.pop_all())
    run.open(past.started.title)
    return Handle(run, [_start(run, past.roots)])


def _start(run: Run, roots: list[Past]) -> list[Result]:
    """Returns a list that fills up with the results, in the tasks' order."""
    results: list[Result] = []
    early: dict[int, Result] = {}

    async def each() -> AsyncIterator[Past]:
        for root in roots:
            yield root

    async def collect(result: Result) -> None:
        early[int(result.task_id)] = result
        while len(results) + 1 in early:
            results.append(early.pop(len(results) + 1))

    run.services.group.start_soon(Execution(run, collect).execute, each())
    return results


async def see_through(handle: Handle[T]) -> T:
    """A caller who stops waiting has cancelled the run."""
    try:
        return await handle
    finally:
        if not handle.done:
            handle.cancel()
            with anyio.move_on_after(CANCEL_SECONDS, shield=True):
                await handle.wait()


def folder(path: str | os.PathLike[str]) -> Path:
    with suppress(OSError, ValueError, RuntimeError):
        if (found := Path(path).expanduser().resolve()).is_dir():
            return found
    raise UsageError(f"{path} is not a folder that exists")
