"""Leads a task's conversation, over as many attempts as that takes."""

import math
from functools import partial
from typing import TYPE_CHECKING

import anyio
from anyio.abc import TaskGroup

from retinue import events
from retinue.bus.needs import Needs
from retinue.journal.replay import Past, read_history
from retinue.runs.answers import Accepted, Judge
from retinue.runs.attempt import Attempt, AttemptLostError
from retinue.runs.calls import Calls
from retinue.runs.digest import digest
from retinue.runs.endings import Ending
from retinue.runs.turns import Turns, unexpected
from retinue.tools.workspace import NEED_THE_WORKSPACE
from retinue_protocol import messages as bus
from retinue_protocol.conversation import Prompt, Reply

if TYPE_CHECKING:
    from retinue.runs.task import LiveTask


class Driver:
    def __init__(self, task: "LiveTask", past: Past, group: TaskGroup) -> None:
        terms = task.terms
        self.turns = Turns(task, terms.models, terms.max_turns, terms.turns_setting)
        self.judge = Judge(terms.parser, past.later)
        self.answer: Accepted | None = None
        self.began: float | None = None
        self._task = task
        self._group = group
        self._calls = Calls(task, past.later)

    async def run(self) -> None:
        task, run = self._task, self._task.run
        # The parent agent is no child, so it takes none of their slots.
        lane, limit = (run.id, run.concurrency) if task.depth else (f"{run.id}/parent", math.inf)
        needs_folder = not NEED_THE_WORKSPACE.isdisjoint(task.view.toolsets)
        with task.placement.scheduled(
            lane, limit, Needs(task.terms.labels, task.workbench.workspace.root if needs_folder else None)
        ):
            try:
                while True:
                    await self._see_out(await task.placement.next_attempt())
            except Ending as ending:
                task.end(ending)
            finally:
                await task.placement.stop()

    async def _see_out(self, attempt: Attempt) -> None:
        if self.began is None:
            self.began = anyio.current_time()
            if self._task.terms.max_seconds:
                self._group.start_soon(self._time_out, self._task.terms.max_seconds)
        try:
            await self._start(attempt)
            await self._converse(attempt)
        except AttemptLostError as loss:
            self._task.emit(events.AttemptLost(reason=self._task.run.services.setup.variables.hide_all(str(loss))))

    async def _time_out(self, seconds: float) -> None:
        await anyio.sleep(seconds)
        self._task.end(Ending("timed_out", f"it ran for its limit of {seconds:g} s"))

    async def _start(self, attempt: Attempt) -> None:
        task = self._task
        is_fresh = not task.tally.attempts and not task.has_history
        history = (
            [task.task.opening] if is_fresh else await read_history(task.run.services.journal, task.run.id, task.id)
        )
        # The last attempt may have got its answer, and been cut off before that was judged.
        if isinstance(last := history[-1], Reply) and not last.calls and not task.messages:
            await self._consider(last)
        task.emit(events.AttemptStarted(attempt=attempt.number, worker=attempt.peer.name, toolsets=task.view.toolsets))
        attempt.tell(bus.Start, system=task.terms.system, history=history)
        task.placement.started(attempt)
        await task.workbench.isolation.set_up(attempt, task.workbench.workspace)

    async def _converse(self, attempt: Attempt) -> None:
        while True:
            match await attempt.hear():
                case bus.CallWanted(call=call, inner=inner):
                    self._calls.want(call, self._group, inner=inner)
                case bus.TurnWanted() as wanted if self._calls.are_open:
                    self._calls.when_answered = partial(attempt.deliver, wanted)
                case bus.TurnWanted():
                    self._calls.repeats.check()
                    if reply := await self.turns.take(attempt):
                        self._calls.next_turn()
                        if reply.calls:
                            self.judge.begun = ""
                        else:
                            await self._consider(reply)
                case message:
                    raise unexpected(message)

    async def _consider(self, reply: Reply) -> None:
        """End the task if this is its answer. It is not while the task has yet to hear something."""
        task = self._task
        if unheard := task.children.undelivered():
            self.judge.begun = ""
            with task.placement.waiting():
                for child in unheard:
                    await child.done.wait()
        elif task.messages:
            self.judge.begun = ""
        else:
            verdict = self.judge.verdict(reply, task.view.callable)
            if isinstance(verdict, Accepted):
                self.answer = verdict
                raise Ending("completed")
            task.messages.append(verdict)

    async def take_prompts(self) -> list[Prompt]:
        """What the task is to hear before its next turn: results of background children, and messages."""
        task, added = self._task, []
        if finished := [child for child in task.children.undelivered() if child.result]:
            news = await digest(finished, task)
            text = f"Background tasks have finished. This is their report, not a message from the user:\n{news.text}"
            added.append(events.PromptAdded(prompt=Prompt(text=text), delivers=news.delivers))
        added += [events.PromptAdded(prompt=Prompt(text=text)) for text in task.messages]
        task.messages.clear()
        for event in added:
            task.emit(event)
        return [event.prompt for event in added]
