"""Connects the agent to an editor that is at the other end of two pipes."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import anyio
from acp import RequestError, core

from retinue import Orchestrator, RunArguments
from retinue.frontends.acp.agent import Agent
from retinue.frontends.acp.projects import Projects

_BACKLOG = 256
_PARTING_SECONDS = 5


async def serve(
    orchestrator: Orchestrator,
    orchestrator_in: Callable[[Path], Orchestrator],
    arguments: RunArguments,
    incoming: anyio.AsyncFile[str],
    outgoing: anyio.AsyncFile[str],
) -> None:
    """Until the input ends. `arguments` go to every run."""
    lines = _Lines(incoming, outgoing)
    async with anyio.create_task_group() as projects, anyio.create_task_group() as group:
        agent = Agent(Projects(orchestrator, orchestrator_in, projects), arguments)
        group.start_soon(lines.write_out)
        connection = core.AgentSideConnection(cast(core.Agent, agent), lines, listening=False)
        try:
            await connection.listen()
        finally:
            with anyio.move_on_after(_PARTING_SECONDS, shield=True):
                await agent.close()
                await lines.all_answered()
            with anyio.CancelScope(shield=True):
                await connection.close()
        group.cancel_scope.deadline = anyio.current_time() + _PARTING_SECONDS
        projects.cancel_scope.deadline = group.cancel_scope.deadline


class _Lines:
    """A transport for the SDK. Its own takes only pipes, and lines of any length."""

    def __init__(self, incoming: anyio.AsyncFile[str], outgoing: anyio.AsyncFile[str]) -> None:
        self._incoming = incoming
        self._outgoing = outgoing
        self._sending, self._unsent = anyio.create_memory_object_stream[str](_BACKLOG)
        self._unanswered = 0
        self._answered = anyio.Event()

    async def receive(self) -> dict[str, Any] | None:
        async for line in self._incoming:
            if line.isspace():
                continue
            try:
                if isinstance(message := json.loads(line), dict):
                    self._unanswered += "id" in message and message.get("method") is not None
                    return message
                error = RequestError.invalid_request()
            except (ValueError, RecursionError):
                error = RequestError.parse_error()
            await self._queue({"jsonrpc": "2.0", "id": None, "error": error.to_error_obj()})
        return None

    async def send(self, message: dict[str, Any]) -> None:
        try:
            await self._queue(message)
        finally:
            if "method" not in message:
                self._unanswered -= 1
                self._answered.set()

    async def all_answered(self) -> None:
        """Closing the connection would drop the replies that are on their way."""
        while self._unanswered:
            self._answered = anyio.Event()
            await self._answered.wait()

    async def _queue(self, message: dict[str, Any]) -> None:
        # Either the editor has gone, and our input is about to end, or a signal is ending the command.
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            await self._sending.send(json.dumps(message, separators=(",", ":")) + "\n")

    async def write_out(self) -> None:
        """Whatever has piled up goes in one write."""
        with self._unsent, suppress(ConnectionError):
            async for line in self._unsent:
                more = [self._unsent.receive_nowait() for _ in range(self._unsent.statistics().current_buffer_used)]
                await self._outgoing.write("".join([line, *more]))

    async def close(self) -> None:
        self._sending.close()
