"""MCP over the pipes of a process that we started ourselves, before the SDK had loaded."""

import re
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
import mcp_types as types
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp.shared.message import SessionMessage

from retinue.processes.process import Process

MAX_MESSAGE_BYTES = 32 * 2**20
TOO_LARGE = f"the server's answer is over the limit of {MAX_MESSAGE_BYTES >> 20} MiB; ask for less at a time"
_EDGE_BYTES = 200
_ID = rb'"id"\s*:\s*(\d+)'
# An answer's id comes before its result or after it, by the habit of the server's SDK.
_ID_AT_START = re.compile(rb'\s*\{\s*(?:"jsonrpc"\s*:\s*"2.0"\s*,\s*)?' + _ID + rb'(?!.*"method"\s*:)')
_ID_AT_END = re.compile(_ID + rb'\s*(?:,\s*"jsonrpc"\s*:\s*"2.0"\s*)?\}\s*$')


class _Reader(ObjectReceiveStream[SessionMessage]):
    def __init__(self, process: Process) -> None:
        self._process = process
        self._messages: deque[SessionMessage] = deque()
        self._line = bytearray()
        self._oversized = False

    async def receive(self) -> SessionMessage:
        while not self._messages:
            chunk = await self._process.read()
            if not chunk:
                raise anyio.EndOfStream
            *ends, rest = chunk.split(b"\n")
            for end in ends:
                self._line += end
                self._finish_line()
            self._line += rest
            if len(self._line) > MAX_MESSAGE_BYTES:
                self._oversized = True
                del self._line[_EDGE_BYTES:-_EDGE_BYTES]
        return self._messages.popleft()

    def _finish_line(self) -> None:
        line, oversized = self._line, self._oversized
        self._line, self._oversized = bytearray(), False
        message = _failure(line, TOO_LARGE) if oversized else _parse(line)
        if message is not None:
            self._messages.append(SessionMessage(message))
        elif line.strip():
            self._process.note(bytes(line[:_EDGE_BYTES]) + b"\n")

    async def aclose(self) -> None:
        """The process's owner closes its pipes."""


def _parse(line: bytearray) -> types.JSONRPCMessage | None:
    # A banner without a line break runs into the first answer.
    for start in dict.fromkeys((0, max(line.find(b'{"'), 0))):
        with suppress(ValueError):
            return types.jsonrpc_message_adapter.validate_json(line[start:].decode(errors="replace"), by_name=False)
    return _failure(line, "the server's answer is not valid JSON-RPC") if b'"jsonrpc"' in line else None


def _failure(line: bytearray, message: str) -> types.JSONRPCError | None:
    """Fail the one request that this line was meant to answer, so that its caller does not wait in vain."""
    found = _ID_AT_START.match(line[:_EDGE_BYTES]) or _ID_AT_END.search(line[-_EDGE_BYTES:])
    error = types.ErrorData(code=types.PARSE_ERROR, message=message)
    return types.JSONRPCError(jsonrpc="2.0", id=int(found[1]), error=error) if found else None


class _Writer(ObjectSendStream[SessionMessage]):
    """Lines are written by a task of their own. A caller that was cancelled in mid-line would garble the next."""

    def __init__(self) -> None:
        self._lines, self._queue = anyio.create_memory_object_stream[bytes](1024)

    async def send(self, item: SessionMessage) -> None:
        line = item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n"
        try:
            self._lines.send_nowait(line)
        except anyio.WouldBlock:
            await self._lines.send(line)

    async def pump(self, process: Process) -> None:
        with self._queue, suppress(OSError, anyio.ClosedResourceError):
            async for line in self._queue:
                await process.write(line)

    async def aclose(self) -> None:
        self._lines.close()


@asynccontextmanager
async def stdio_transport(
    process: Process,
) -> AsyncIterator[tuple[ObjectReceiveStream[SessionMessage], ObjectSendStream[SessionMessage]]]:
    async with _Writer() as writer, anyio.create_task_group() as group:
        group.start_soon(writer.pump, process)
        yield _Reader(process), writer
        group.cancel()
