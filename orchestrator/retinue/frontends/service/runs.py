"""The service's runs: what a caller may ask for, and taking them up again after a restart."""

import time
from collections.abc import AsyncGenerator, Callable
from dataclasses import replace
from typing import Any

import anyio
from anyio.abc import TaskGroup

from retinue import Event, Handle, Orchestrator, Report, RetinueError, RunArguments, RunSummary, Task, UsageError
from retinue.events import RunStarted
from retinue.frontends.service.bodies import Failure, Outcome, Submission, listed
from retinue.frontends.service.desk import Desk
from retinue.frontends.service.marks import Mark, read_mark

_FAILURES_KEPT = 1000


class KeyReusedError(UsageError):
    """An idempotency key came again with other work."""


class Runs:
    def __init__(
        self, orchestrator: Orchestrator, arguments: RunArguments, group: TaskGroup, warn: Callable[[str], None]
    ) -> None:
        """`arguments` are the operator's, and bound every run."""
        self.orchestrator = orchestrator
        self.arguments = arguments
        self.desk = Desk()
        self._group = group
        self._warn = warn
        self._failures: dict[str, Failure] = {}
        self._admission = anyio.Lock()

    async def submit(self, submission: Submission, key: str) -> tuple[RunSummary, bool]:
        """The run, once the journal has it, and whether it is new."""
        mark = Mark(submission.attended, key, submission.label or "")
        arguments = self._narrowed(submission, mark)
        async with self._admission:
            earlier = await self._keyed(mark)
            if earlier is None:
                handle = (
                    self.orchestrator.submit(submission.task, **arguments)
                    if submission.task is not None
                    else self.orchestrator.submit_all(submission.tasks or (), **arguments)
                )
                self.watch(handle)
        if earlier is None:
            return await self.find(handle.id), True
        if not await self._is_same(earlier, submission):
            raise KeyReusedError(f"this idempotency key began the run {earlier.id}, with other work; use a new key")
        return _shown(earlier), False

    def _narrowed(self, submission: Submission, mark: Mark) -> RunArguments:
        config = self.orchestrator.config
        usual_turns = config.delegation.max_iterations if submission.tasks else config.agent.max_turns
        most_turns = self.arguments.get("max_turns") or usual_turns
        if most_turns and (submission.max_turns or 0) > most_turns:
            raise UsageError(f"max_turns: the service allows at most {most_turns}")
        if (submission.concurrency or 0) > (most := config.delegation.max_concurrent_children):
            raise UsageError(f"concurrency: the service allows at most {most} (its delegation.max_concurrent_children)")
        return {
            **self.arguments,
            "only": submission.toolsets,
            "block": [*listed(self.arguments.get("block", ())), *listed(submission.block)],
            "strict": submission.strict or self.arguments.get("strict", False),
            "max_turns": submission.max_turns or self.arguments.get("max_turns"),
            "concurrency": submission.concurrency,
            "label": str(mark),
            "ask": self.desk.ask if submission.attended else None,
        }

    async def _keyed(self, mark: Mark) -> RunSummary | None:
        for attended in (True, False) if mark.key else ():
            if found := await self.orchestrator.runs(1, label=str(replace(mark, attended=attended))):
                return found[0]
        return None

    async def _is_same(self, run: RunSummary, submission: Submission) -> bool:
        wanted = [submission.task] if submission.task else submission.tasks or []
        found: list[Task] = []
        async for event in self.orchestrator.events(run.id, follow=False):
            if event.type == "run_started" and not _fits(event, submission):
                return False
            if event.type == "task_created" and event.parent_id is None:
                found.append(event.task)
            elif found:
                break
            if len(found) == len(wanted):
                break
        # A batch's title starts with the number of its tasks.
        return found == wanted and (not submission.tasks or run.title.startswith(f"{len(wanted)} "))

    async def resume_all(self) -> None:
        """Oldest first. Runs that somebody began at a terminal are theirs to resume."""
        for run in reversed(await self.orchestrator.runs(-1, unfinished=True)):
            if run.resumable and (mark := read_mark(run.label)):
                try:
                    handle = await self.orchestrator.resume(run.id, ask=self.desk.ask if mark.attended else None)
                except RetinueError as error:
                    self._note(run.id, RetinueError(f"it can't be resumed: {error}"))
                else:
                    self.watch(handle)

    def watch(self, handle: Handle[Any]) -> None:
        async def note_failure() -> None:
            try:
                await handle
            except RetinueError as error:
                self._note(handle.id, error)

        self._group.start_soon(note_failure)

    def _note(self, run_id: str, error: RetinueError) -> None:
        self._warn(f"run {run_id}: {error}")
        self._failures[run_id] = Failure(detail=str(error), usage=isinstance(error, UsageError))
        if len(self._failures) > _FAILURES_KEPT:
            del self._failures[next(iter(self._failures))]

    async def find(self, name: str) -> RunSummary:
        return _shown(await self.orchestrator.find_run(name))

    async def newest(self, limit: int, unfinished: bool, label: str | None, talk: str | None) -> list[RunSummary]:
        # The journal's index is on the whole mark, so the caller's part of it is searched here.
        found = await self.orchestrator.runs(limit if label is None else -1, unfinished=unfinished, conversation=talk)
        shown = [run for run in map(_shown, found) if label in (None, run.label)]
        return shown if limit < 0 else shown[:limit]

    async def outcome(self, run: RunSummary) -> Outcome:
        return Outcome(run=run, results=await self.orchestrator.results(run.id), failure=self._failures.get(run.id))

    async def has_task(self, run_id: str, task_id: str) -> bool:
        async for event in self.orchestrator.events(run_id, follow=False):
            if event.type == "task_created" and event.task_id == task_id:
                return True
        return False

    async def tools(self) -> Report:
        return await self.orchestrator.tools(self.arguments.get("toolsets"), block=self.arguments.get("block", ()))

    async def events(
        self, run_id: str, after: int, text: bool, types: list[str], *, follow: bool
    ) -> AsyncGenerator[Event]:
        """Only what the journal has committed. A crash would give the numbers of the rest to other events."""
        committed = 0.0
        async for event in self.orchestrator.events(run_id, after=after, text=text, follow=follow):
            if not types or event.type in types:
                if event.seq and event.at >= committed:
                    committed = time.time()
                    await self.orchestrator.commit()
                yield event


def _fits(started: RunStarted, submission: Submission) -> bool:
    """A caller who asks for fewer tools this time must not take the earlier run for that."""
    options = started.options
    asked = options.model_validate({"workspace": "", "only": submission.toolsets, "block": submission.block})
    return (options.batch, options.only) == (bool(submission.tasks), asked.only) and {*asked.block} <= {*options.block}


def _shown(run: RunSummary) -> RunSummary:
    """With the caller's own label in place of the mark."""
    mark = read_mark(run.label)
    return run.model_copy(update={"label": mark.label or None}) if mark else run
