"""One task, from its creation to its one final status."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from anyio.abc import TaskGroup

from retinue import events
from retinue.bus.needs import Needs
from retinue.errors import JournalError, UsageError, innermost
from retinue.events import Event
from retinue.journal.replay import Past, Tally, unheard
from retinue.runs.children import Children
from retinue.runs.driver import Driver
from retinue.runs.endings import Ending
from retinue.runs.placement import Placement
from retinue.runs.terms import Terms, terms_of
from retinue.runs.views import View
from retinue.runs.workbench import Workbench
from retinue.tasks import Result
from retinue.toolsets.catalogue import Catalogue
from retinue.toolsets.report import Notice
from retinue_protocol.arguments import ToolError
from retinue_protocol.codec import FrameError
from retinue_protocol.conversation import Prompt

if TYPE_CHECKING:
    from retinue.runs.run import Run

_PARTIAL_CHARS = 20_000


class LiveTask:
    terms: Terms

    def __init__(self, run: "Run", past: Past, parent: "LiveTask | None") -> None:
        self.run = run
        self.parent = parent
        self.id = past.created.task_id
        self.task = past.created.task
        self.depth: int = parent.depth + 1 if parent else int(run.options.batch)
        self.result: Result | None = None
        self.messages = unheard(past.later)
        """What it is to be told before its next turn."""
        self.tally = Tally()
        for event in past.later:
            self.tally.add(event)
        self.cleanup = ExitStack()
        self.children = Children(self, past)
        self.workbench = Workbench(self, past.later)
        key, dispatcher = f"{run.id}/{self.id}", run.services.dispatcher
        self.placement = Placement(
            key, dispatcher, self.tally.attempts, fail=self._fail, show=self._show, stall=self._stall
        )
        self._past = past
        self._scope = anyio.CancelScope()
        self._ending: Ending | None = None
        self._driver: Driver | None = None
        self._view: tuple[Catalogue, View] | None = None

    @property
    def workspace(self) -> Path:
        return Path(self.workbench.workspace.root)

    @property
    def view(self) -> View:
        catalogue = self.run.services.toolbox.catalogue
        if self._view is None or self._view[0] is not catalogue:
            self._view = catalogue, self.run.views.get(self.terms.grant, self.depth, self._window, catalogue)
        return self._view[1]

    @property
    def room(self) -> int:
        """How many characters of one result its model is given: no more than about a quarter of its window."""
        most = self.run.config.tool_output.max_bytes
        return min(most, max(self._window or most, 1000))

    @property
    def _window(self) -> int | None:
        return self._driver.turns.model.endpoint.context_length if self._driver else None

    @property
    def has_history(self) -> bool:
        return bool(self.tally.turns or self._past.created.continues)

    def emit(self, event: Event) -> None:
        vars(event).update(task_id=self.id, attempt=event.attempt or self.tally.attempts)
        self.tally.add(event)
        self.run.feed.emit(event)

    def steer(self, text: str) -> bool:
        if self._ending:
            return False
        self.messages.append(text)
        self.emit(events.TaskSteered(text=text))
        return True

    async def take_prompts(self) -> list[Prompt]:
        assert self._driver
        return await self._driver.take_prompts()

    def end(self, ending: Ending) -> None:
        self._ending = self._ending or ending
        self._scope.cancel()

    def fail_with(self, error: Exception) -> None:
        """Call it before the error reaches the task's group, or its children unwind with no final status."""
        cause = innermost(error)
        if isinstance(cause, JournalError):
            raise cause
        is_expected = isinstance(cause, UsageError | FrameError | ToolError)
        self._fail(str(cause) if is_expected else f"an internal error in Retinue: {cause!r}")

    async def supervise(self) -> None:
        """If this is cancelled from outside the run, the task gets no final status and can be resumed."""
        try:
            with self.cleanup, self._scope:
                async with anyio.create_task_group() as group:
                    await self._live(group)
        except Exception as error:
            self.fail_with(error)
        finally:
            del self.run.tasks[self.id]
            if ending := self._ending or self._ending_from_above():
                await self._finish(ending)

    async def _live(self, group: TaskGroup) -> None:
        try:
            try:
                await self.run.ready.wait()
                async with self.run.setting_out:
                    pass
                self.terms = await terms_of(self, self._past)
                await self.workbench.open(self._continued())
            finally:
                # Also when it is ended first: its children from before a resume need their final statuses.
                self.children.start(group)
            self._driver = Driver(self, self._past, group)
            await self._driver.run()
        except Exception as error:
            self.fail_with(error)

    def _continued(self) -> Result | None:
        """The result of the sibling that this task follows up."""
        link = self._past.created.continues
        return self.parent.children.get(link[1]).result if link and self.parent else None

    def _ending_from_above(self) -> Ending | None:
        if self.run.ending or self.parent is None:
            return self.run.ending
        above = self.parent._ending or self.parent._ending_from_above()
        return above and Ending("cancelled", f"its parent ended ({above.status})")

    async def _finish(self, ending: Ending) -> None:
        children = tuple(child.result for child in self.children if child.result)
        changes = await self.workbench.close(children)
        driver = self._driver
        answer = driver.answer if driver and ending.status == "completed" else None
        result = Result(
            run_id=self.run.id,
            task_id=self.id,
            status=ending.status,
            text=answer.text if answer else self._partial_text(),
            error=ending.reason and self.run.services.setup.variables.hide_all(ending.reason),
            output=answer.output if answer else None,
            toolsets=self._view[1].toolsets if self._view else (),
            tool_calls=self.tally.tool_calls,
            tool_errors=self.tally.tool_errors,
            seconds=round(anyio.current_time() - driver.began, 3) if driver and driver.began else 0,
            usage=sum((child.usage for child in children), self.tally.usage),
            own_usage=self.tally.usage,
            **changes,
        )
        self.emit(events.TaskFinished(result=result))
        self.result = result.model_copy(update={"children": children}) if children else result

    def _partial_text(self) -> str:
        if self._driver and self._driver.judge.begun:
            return self._driver.judge.begun
        # What its children found is its own work, even if it never got to read it.
        unread = [
            f"task {c.id}: {c.result.text}" for c in self.children if c.result and c.result.text and not c.delivered
        ]
        results = "\n".join(["\n".join(self.tally.last_results)[:_PARTIAL_CHARS], *unread]).strip()
        return (
            f"{self.tally.last_words}\n\nIts last tool results:\n{results}".strip()
            if results
            else self.tally.last_words
        )

    def _fail(self, reason: str) -> None:
        self.end(Ending("failed", reason))

    def _show(self, text: str) -> None:
        self.emit(events.TextStreamed(text=text))

    def _stall(self, needs: Needs) -> None:
        if self.run.services.dispatcher.admits_remote:
            self.emit(events.TaskStalled(waits_for=str(needs)))
            self.run.notify(Notice(level="note", text=f"a task is waiting for {needs}"))
        elif needs.labels:
            self._fail(f"it needs {needs}, and only remote workers have labels; run it through `retinue serve`")
