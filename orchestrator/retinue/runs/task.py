"""One task, from its creation to its one final status."""

import math
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from anyio.abc import TaskGroup

from retinue import events
from retinue.errors import JournalError, UsageError, innermost
from retinue.events import Event
from retinue.journal.replay import Past, Tally, read_history
from retinue.runs.answers import Accepted, Judge
from retinue.runs.calls import Calls
from retinue.runs.children import Children
from retinue.runs.digest import digest
from retinue.runs.endings import Ending
from retinue.runs.placement import Attempt, AttemptLostError, Placement
from retinue.runs.terms import Terms, terms_of
from retinue.runs.turns import Turns, unexpected
from retinue.runs.views import View
from retinue.tasks import Result
from retinue.toolsets.catalogue import Catalogue
from retinue_protocol import messages as bus
from retinue_protocol.codec import FrameError
from retinue_protocol.conversation import Prompt, Reply

if TYPE_CHECKING:
    from retinue.runs.run import Run

_PARTIAL_CHARS = 20_000


class LiveTask:
    terms: Terms
    _turns: Turns
    _judge: Judge

    def __init__(self, run: "Run", past: Past, parent: "LiveTask | None") -> None:
        self.run = run
        self.parent = parent
        self.id = past.created.task_id
        self.task = past.created.task
        self.depth: int = parent.depth + 1 if parent else int(run.options.batch)
        self.workspace: Path = parent.workspace if parent else Path(run.options.workspace)
        self.result: Result | None = None
        self.tally = Tally()
        for event in past.later:
            self.tally.add(event)
        self.cleanup = ExitStack()
        self.children = Children(self, past)
        self.placement = Placement(
            f"{run.id}/{self.id}", run.services.dispatcher, self.tally.attempts, self._fail, self._show
        )
        self._past = past
        self._calls = Calls(self, past.later)
        self._scope = anyio.CancelScope()
        self._ending: Ending | None = None
        self._answer: Accepted | None = None
        self._prompts: list[str] = []
        self._view: tuple[Catalogue, View] | None = None
        self._began: float | None = None

    @property
    def view(self) -> View:
        catalogue = self.run.services.toolbox.catalogue
        if self._view is None or self._view[0] is not catalogue:
            window = self._turns.model.endpoint.context_length
            self._view = catalogue, self.run.views.get(self.terms.grant, self.depth, window, catalogue)
        return self._view[1]

    @property
    def room(self) -> int:
        """How many characters of one result its model is given: no more than about a quarter of its window."""
        most = self.run.config.tool_output.max_bytes
        return min(most, max(self._turns.model.endpoint.context_length or most, 1000))

    @property
    def has_history(self) -> bool:
        return bool(self.tally.turns or self._past.created.continues)

    def emit(self, event: Event) -> None:
        vars(event).update(task_id=self.id, attempt=event.attempt or self.tally.attempts)
        self.tally.add(event)
        self.run.feed.emit(event)

    def steer(self, text: str) -> bool:
        if self._ending is None:
            self._prompts.append(text)
        return self._ending is None

    def end(self, ending: Ending) -> None:
        self._ending = self._ending or ending
        self._scope.cancel()

    async def supervise(self) -> None:
        """If this is cancelled from outside the run, the task gets no final status and can be resumed."""
        try:
            with self.cleanup, self._scope:
                await self._live()
        finally:
            del self.run.tasks[self.id]
            if ending := self._ending or self._ending_from_above():
                self._finish(ending)

    async def _live(self) -> None:
        try:
            async with anyio.create_task_group() as group:
                try:
                    await self._begin(group)
                except Ending as ending:
                    self.end(ending)
                except (UsageError, FrameError) as error:
                    self._fail(str(error))
        except Exception as error:
            if isinstance(cause := innermost(error), JournalError):
                raise
            self._fail(f"an internal error in Retinue: {cause!r}")

    async def _begin(self, group: TaskGroup) -> None:
        try:
            await self.run.ready.wait()
            self.terms = await terms_of(self, self._past)
        finally:
            # Also when it is ended first: its children from before a resume need their final statuses.
            self.children.start(group)
        self._turns = Turns(self, self.terms.models, self.terms.max_turns, self.terms.turns_setting)
        self._judge = Judge(self.terms.parser)
        limit = self.run.options.concurrency or self.run.config.delegation.max_concurrent_children
        # The parent agent is no child, so it takes none of their slots.
        with self.placement.scheduled(*((self.run.id, limit) if self.depth else (f"{self.run.id}/parent", math.inf))):
            while True:
                attempt = await self.placement.next_attempt()
                if self._began is None:
                    self._began = anyio.current_time()
                    if self.terms.max_seconds:
                        group.start_soon(self._time_out, self.terms.max_seconds)
                try:
                    await self._drive(attempt, group)
                except AttemptLostError as loss:
                    self.emit(events.AttemptLost(reason=str(loss)))
                finally:
                    attempt.close()

    async def _time_out(self, seconds: float) -> None:
        await anyio.sleep(seconds)
        self.end(Ending("timed_out", f"it ran for its limit of {seconds:g} s"))

    async def _drive(self, attempt: Attempt, group: TaskGroup) -> None:
        is_fresh = not self.tally.attempts and not self.has_history
        history = (
            [self.task.opening] if is_fresh else await read_history(self.run.services.journal, self.run.id, self.id)
        )
        # The last attempt may have got its answer and been cut off before that was judged.
        if isinstance(last := history[-1], Reply) and not last.calls and not self._prompts:
            await self._consider(last)
        self.emit(events.AttemptStarted(attempt=attempt.number, worker=attempt.peer.name, toolsets=self.view.toolsets))
        attempt.tell(bus.Start, system=self.terms.system, history=history)
        while True:
            match await attempt.hear():
                case bus.CallWanted(call=call):
                    self._calls.want(call, group)
                case bus.TurnWanted() as wanted if self._calls.are_open:
                    self._calls.when_answered = partial(attempt.deliver, wanted)
                case bus.TurnWanted():
                    self._calls.repeats.check()
                    if reply := await self._turns.take(attempt):
                        self._calls.next_turn()
                        if not reply.calls:
                            await self._consider(reply)
                case message:
                    raise unexpected(message)

    async def _consider(self, reply: Reply) -> None:
        """End the task if this is its answer. It is not while the task has yet to hear something."""
        if unheard := self.children.undelivered():
            with self.placement.waiting():
                for child in unheard:
                    await child.done.wait()
        elif not self._prompts:
            verdict = self._judge.verdict(reply, self.view.callable)
            if isinstance(verdict, Accepted):
                self._answer = verdict
                raise Ending("completed")
            self._prompts.append(verdict)

    async def take_prompts(self) -> list[Prompt]:
        """What the task is to hear before its next turn: results of background children, and messages."""
        added = []
        if finished := [child for child in self.children.undelivered() if child.result]:
            news = await digest(finished, self)
            text = f"Background tasks have finished. This is their report, not a message from the user:\n{news.text}"
            added.append(events.PromptAdded(prompt=Prompt(text=text), delivers=news.delivers))
        added += [events.PromptAdded(prompt=Prompt(text=text)) for text in self._prompts]
        self._prompts = []
        for event in added:
            self.emit(event)
        return [event.prompt for event in added]

    def _ending_from_above(self) -> Ending | None:
        if self.run.ending or self.parent is None:
            return self.run.ending
        above = self.parent._ending or self.parent._ending_from_above()
        return above and Ending("cancelled", f"its parent ended ({above.status})")

    def _finish(self, ending: Ending) -> None:
        children = tuple(child.result for child in self.children if child.result)
        result = Result(
            run_id=self.run.id,
            task_id=self.id,
            status=ending.status,
            text=self._answer.text if self._answer else self._partial_text(),
            error=ending.reason and self.run.services.setup.variables.hide_all(ending.reason),
            output=self._answer.output if self._answer else None,
            toolsets=self._view[1].toolsets if self._view else (),
            tool_calls=self.tally.tool_calls,
            tool_errors=self.tally.tool_errors,
            seconds=round(anyio.current_time() - self._began, 3) if self._began else 0,
            usage=sum((child.usage for child in children), self.tally.usage),
            own_usage=self.tally.usage,
        )
        self.emit(events.TaskFinished(result=result))
        self.result = result.model_copy(update={"children": children}) if children else result

    def _partial_text(self) -> str:
        if self._view and self._judge.begun:
            return self._judge.begun
        results = "\n".join(self.tally.last_results)
        unread = f"Its last tool results:\n{results[:_PARTIAL_CHARS]}" if results else ""
        return f"{self.tally.last_words}\n\n{unread}".strip()

    def _fail(self, reason: str) -> None:
        self.end(Ending("failed", reason))

    def _show(self, text: str) -> None:
        self.emit(events.TextStreamed(text=text))
