"""One attempt at a task on one worker, and the messages between the two."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import anyio

from retinue.bus.peer import Peer
from retinue_protocol import messages as bus
from retinue_protocol.conversation import Call
from retinue_protocol.endpoint import Endpoint
from retinue_protocol.workspace import Outcome, Workspace


class AttemptLostError(Exception):
    """The attempt's worker is gone."""


class Attempt:
    def __init__(self, key: str, number: int, peer: Peer) -> None:
        self.key = key
        self.number = number
        self.peer = peer
        self.loss: str | None = None
        self.is_started = False
        self.endpoint: Endpoint | None = None
        """The one that the worker was last given."""
        self.heard_at = 0.0
        """By `time.monotonic`."""
        # Every message of every task passes through here, and this is much cheaper than a memory stream.
        self._inbox: deque[bus.AttemptMessage] = deque()
        self._arrival = asyncio.Event()
        self._in_turn = False
        self._tools: dict[str, anyio.Future[Outcome | None]] = {}
        self._tools_stopped: anyio.Event | None = None

    @property
    def is_engaged(self) -> bool:
        """Its worker is in the middle of something that would be lost if the task moved now."""
        return self._in_turn or bool(self._tools)

    @property
    def has_run_tools(self) -> bool:
        return self._tools_stopped is not None

    def tell(self, kind: Callable[..., bus.FromOrchestrator], /, **fields: Any) -> None:
        if self.loss is None:
            self.peer.send(kind(task=self.key, attempt=self.number, **fields))
            self._in_turn |= kind is bus.TurnGranted

    async def hear(self) -> bus.AttemptMessage:
        """What the worker sent before it was lost still counts, so that a turn that was paid for is kept."""
        while not self._inbox:
            if self.loss is not None:
                raise AttemptLostError(self.loss)
            self._arrival.clear()
            await self._arrival.wait()
        return self._inbox.popleft()

    async def falls_silent(self, patience: float) -> bool:
        """Wait until there is something to hear. Every turn does, and a timer costs far less than a cancel scope."""
        while not self._inbox and self.loss is None:
            if (left := self.heard_at + patience - time.monotonic()) <= 0:
                return True
            self._arrival.clear()
            alarm = asyncio.get_running_loop().call_later(left, self._arrival.set)
            try:
                await self._arrival.wait()
            finally:
                alarm.cancel()
        return False

    async def run_tool(self, call: Call, workspace: Workspace, seen: dict[str, str], approved: bool) -> Outcome | None:
        """Returns None if the worker is lost before it reports."""
        if self.loss is not None:
            return None
        first = {} if self._tools_stopped else {"workspace": workspace, "seen": seen}
        self.tell(bus.RunTool, call=call, approved=approved, **first)
        self._tools_stopped = self._tools_stopped or anyio.Event()
        outcome = self._tools[call.id] = anyio.Future()
        return await outcome

    async def tools_stopped(self) -> None:
        if self._tools_stopped:
            await self._tools_stopped.wait()

    def deliver(self, message: bus.AttemptMessage) -> None:
        if isinstance(message, bus.ToolRan):
            if outcome := self._tools.pop(message.call_id, None):
                outcome.return_value = message.outcome
        elif isinstance(message, bus.ToolsStopped):
            if self._tools_stopped:
                self._tools_stopped.set()
        else:
            self._in_turn = False
            self._inbox.append(message)
            self._arrival.set()

    def lose(self, reason: str) -> None:
        self.loss = self.loss or reason
        self._arrival.set()
        while self._tools:
            self._tools.popitem()[1].return_value = None
        if self._tools_stopped:
            self._tools_stopped.set()
