"""A tool call is a system call: it is checked against the grant and journalled before anything happens."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from anyio.abc import TaskGroup
from pydantic_core import from_json, to_json

from retinue import events
from retinue.errors import JournalError, suggestion
from retinue.events import Event
from retinue.questions import Answer, Question
from retinue.runs.approvals import NotApprovedError
from retinue.runs.repeats import Repeats
from retinue.tasks import check_json
from retinue.tools.search import Invoke
from retinue.tools.source import UNKNOWN_OUTCOME, Output
from retinue.toolsets.catalogue import Tool
from retinue_protocol import messages as bus
from retinue_protocol.arguments import ToolError, unquoted
from retinue_protocol.conversation import Call, ToolResult

if TYPE_CHECKING:
    from retinue.runs.task import LiveTask

_PREVIEW_CHARS = 8000


@dataclass(slots=True)
class OpenCall:
    """A call under way, as the tool's source sees it."""

    task: "LiveTask"
    id: str

    @property
    def run_id(self) -> str:
        return self.task.run.id

    @property
    def task_id(self) -> str:
        return self.task.id

    @property
    def workspace(self) -> Path:
        return self.task.workspace

    @property
    def context(self) -> Any:
        return self.task.run.context

    @property
    def room(self) -> int:
        return self.task.room

    async def ask(self, question: Question) -> Answer:
        return await self.task.run.approvals.ask(question.model_copy(update={"call_id": self.id}), self.task)

    def progress(self, progress: float, total: float | None, message: str | None) -> None:
        message = message and self.task.run.services.setup.variables.hide(message)
        self.task.emit(events.CallProgressed(call_id=self.id, progress=progress, total=total, message=message))

    def at_end(self, callback: Callable[[], object]) -> None:
        self.task.cleanup.callback(callback)


class Calls:
    """The calls of one task. They belong to the task, not to an attempt, so they go on when a worker dies."""

    def __init__(self, task: "LiveTask", past: list[Event]) -> None:
        self.repeats = Repeats()
        self.when_answered: Callable[[], None] | None = None
        self._task = task
        self._open = 0
        self._services = task.run.services
        self._of_this_turn: dict[str, ToolResult | None] = {}
        self._begun_before = {
            event.call.id for event in past if isinstance(event, events.CallStarted) and not event.refused
        }

    @property
    def are_open(self) -> bool:
        return self._open > 0

    def next_turn(self) -> None:
        self._of_this_turn = {}
        self.repeats.next_turn()

    def want(self, call: Call, group: TaskGroup, *, inner: bool) -> None:
        if inner:
            group.start_soon(self._guarded, self._answer_script, call)
        elif call.id not in self._of_this_turn:
            self._of_this_turn[call.id] = None
            self._open += 1
            group.start_soon(self._guarded, self._answer, call)
        elif result := self._of_this_turn[call.id]:
            self._send(result)

    async def _guarded(self, answer: Callable[[Call], Awaitable[None]], call: Call) -> None:
        try:
            await answer(call)
        except Exception as error:
            self._task.fail_with(error)

    async def _answer(self, call: Call) -> None:
        started = time.monotonic()
        call, output = await self._perform(call, inner=False)
        text = await self._fit(output)
        tool = self._task.view.callable.get(call.name)
        gist = "" if tool and tool.polls else _gist_of(output)
        text += self.repeats.note(call.name, call.arguments, gist, time.monotonic() - started)
        result = ToolResult(call_id=call.id, text=text, images=output.images, is_error=output.is_error)
        self._record(call, result, output, inner=False)
        self._of_this_turn[call.id] = result
        self._send(result)
        self._open -= 1
        if not self._open and (answered := self.when_answered):
            self.when_answered = None
            answered()

    async def _answer_script(self, call: Call) -> None:
        """A script gets the whole text: it is there to boil bulk down."""
        call, output = await self._perform(call, inner=True)
        result = ToolResult(call_id=call.id, text=await self._fit(output), is_error=output.is_error)
        self._record(call, result, output, inner=True)
        self._send(result.model_copy(update={"text": self._services.setup.variables.hide(output.text)}))

    def _record(self, call: Call, result: ToolResult, output: Output, *, inner: bool) -> None:
        self._task.emit(
            events.CallFinished(
                tool=call.name, result=result, inner=inner, delivers=output.delivers, unapproved=output.unapproved
            )
        )

    async def _perform(self, call: Call, *, inner: bool) -> tuple[Call, Output]:
        """Returns the call as it was understood, and what came of it."""
        began = False
        try:
            call = self._unwrapped(call)
            tool = self._granted(call, inner)
            arguments, caller = _arguments_of(call), OpenCall(self._task, call.id)
            await self._task.run.approvals.check(tool, arguments, caller)
            self._task.emit(events.CallStarted(call=call, server=tool.server, inner=inner))
            began = True
            await self._services.journal.flush(self._task.run.id)
            return call, await self._services.toolbox.source_of(tool).call(tool, arguments, caller)
        except JournalError:
            raise
        except Exception as error:
            if not began:
                self._task.emit(events.CallStarted(call=call, refused=True, inner=inner))
            text = str(error) if isinstance(error, ToolError) else f"{type(error).__name__}: {error}"
            text = self._services.setup.variables.hide_all(text)
            return call, Output(text, is_error=True, unapproved=isinstance(error, NotApprovedError))

    def _unwrapped(self, call: Call) -> Call:
        if call.fault:
            raise ToolError(f"this call was not run: {call.fault}")
        if call.name != "tool_call" or call.name not in self._task.view.callable:
            return call
        given = from_json(call.arguments)
        inside = Invoke.parse(given | {"arguments": unquoted(given.get("arguments"))})
        return Call(id=call.id, name=inside.name, arguments=to_json(inside.arguments).decode())

    def _granted(self, call: Call, inner: bool) -> Tool:
        """Whatever the model was shown and whatever the worker sends, only the grant decides."""
        tools = self._task.view.callable
        tool = tools.get(call.name)
        if call.id in self._begun_before and not (tool and tool.repeatable):
            raise ToolError(f"Retinue was stopped during this call. {UNKNOWN_OUTCOME}")
        if tool is None or call.name == "tool_call":
            raise ToolError(f"'{call.name}' is not among this task's tools{suggestion(call.name, list(tools))}")
        if inner and call.name in ("execute_code", "delegate_task"):
            raise ToolError(f"a script can't call {call.name}")
        return tool

    async def _fit(self, output: Output) -> str:
        """What does not fit is kept whole in the journal, where any worker's task can read it by its handle."""
        journal, run_id, room = self._services.journal, self._task.run.id, self._task.room
        text = self._services.setup.variables.hide(output.text).encode(errors="replace").decode()
        if len(text) > room and not output.whole:
            handle, shown = await journal.keep_text(run_id, text), min(room, _PREVIEW_CHARS)
            mark = (
                f'[Cut: {shown:,} of {len(text):,} characters are shown. read_result(handle="{handle}") has them all.]'
            )
            text = f"{text[: shown * 3 // 4]}\n{mark}\n{text[-(shown // 4) :]}"
        for description, data in output.attachments:
            text += f'\n[{description}; as base64 in read_result(handle="{await journal.keep_text(run_id, data)}")]'
        return text if text.strip() else "(no output)"

    def _send(self, result: ToolResult) -> None:
        if attempt := self._task.placement.attempt:
            attempt.tell(bus.CallAnswered, result=result)


def _arguments_of(call: Call) -> Any:
    try:
        check_json(arguments := from_json(call.arguments))
    except ValueError as error:
        raise ToolError(f"this call was not run: {error}") from None
    return arguments


def _gist_of(output: Output) -> str:
    """What has to differ for a result to be news."""
    return str(hash((output.text, output.images, output.attachments))) if output.gist is None else output.gist
