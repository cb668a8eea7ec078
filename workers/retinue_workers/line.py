"""One attempt's line to the orchestrator: requests out, and their answers back."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

import anyio

from retinue_protocol import messages as bus
from retinue_protocol.conversation import Call, ToolResult
from retinue_protocol.link import Link
from retinue_workers.providers import Tools

_PULSE_SECONDS = 0.5


class Line:
    def __init__(self, link: Link, task: str, attempt: int) -> None:
        self.scope = anyio.CancelScope()
        self._link = link
        self._task = task
        self._attempt = attempt
        # Every step waits on two futures, and the loop's own cost a tenth of anyio's.
        self._loop = asyncio.get_running_loop()
        self._turn: asyncio.Future[tuple[bus.TurnGranted, Tools]] = self._loop.create_future()
        self._calls: dict[str, asyncio.Future[ToolResult]] = {}
        self._streaming = False
        self._pulsed = 0.0

    def tell(self, kind: Callable[..., bus.FromWorker], /, **fields: Any) -> None:
        self._link.send(kind(task=self._task, attempt=self._attempt, **fields))

    def want_turn(self) -> None:
        self._turn = self._loop.create_future()
        self.tell(bus.TurnWanted)

    async def next_turn(self) -> tuple[bus.TurnGranted, Tools]:
        granted, tools = await self._turn
        self._streaming, self._pulsed = granted.stream, self._loop.time()
        return granted, tools

    def want_call(self, call: Call, *, inner: bool = False) -> asyncio.Future[ToolResult]:
        answer = self._calls[call.id] = self._loop.create_future()
        self.tell(bus.CallWanted, call=call, inner=inner)
        return answer

    def crashed(self, error: BaseException) -> None:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        self.tell(bus.Crashed, message=repr(error)[:2000])

    def show(self, text: str) -> None:
        """Pass streamed text on if anybody is watching. Otherwise just show, now and then, that it flows."""
        if self._streaming and text:
            self.tell(bus.Delta, text=text)
        elif (now := self._loop.time()) > self._pulsed + _PULSE_SECONDS:
            self._pulsed = now
            self.tell(bus.Delta)

    def receive(self, message: bus.AttemptMessage, tools: Mapping[str, Tools]) -> None:
        match message:
            case bus.TurnGranted() if not self._turn.done():
                self._turn.set_result((message, tools[message.tools]))
            case bus.CallAnswered(result=result):
                # Its waiter may have been cancelled.
                if (answer := self._calls.pop(result.call_id, None)) and not answer.done():
                    answer.set_result(result)
            case bus.Stop():
                self.scope.cancel()
