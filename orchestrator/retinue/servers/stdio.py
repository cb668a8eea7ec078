"""MCP over the pipes of a process that we started ourselves, before the SDK had loaded."""

import json
import re
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import anyio
import mcp_types as types
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp.shared.exceptions import ConnectionClosedError
from mcp.shared.message import SessionMessage

from retinue.processes.process import Process
from retinue.servers.handover import Handover
from retinue.servers.head_start import HeadStart
from retinue.servers.transport import MAX_MESSAGE_BYTES, TOO_LARGE, CutOffError, Opening, Step, WrongOpeningError

_EDGE_BYTES = 200
_ID = rb'"id"\s*:\s*(\d+)'
# An answer's id comes before its result or after it, by the habit of the server's SDK.
_ID_AT_START = re.compile(rb'\s*\{\s*(?:"jsonrpc"\s*:\s*"2.0"\s*,\s*)?' + _ID + rb'(?!.*"method"\s*:)')
_ID_AT_END = re.compile(_ID + rb'\s*(?:,\s*"jsonrpc"\s*:\s*"2.0"\s*)?\}\s*$')


class _Reader(ObjectReceiveStream[SessionMessage]):
    def __init__(self, process: Process, read_early: bytes, handover: Handover) -> None:
        self._process = process
        self._read_early = read_early
        self._handover = handover
        self._messages: deque[types.JSONRPCMessage] = deque()
        self._line = bytearray()
        self._oversized = False

    async def receive(self) -> SessionMessage:
        while True:
            message = await self._next()
            if self._handover.is_over or await self._handover.lets_in(message):
                return SessionMessage(message)

    async def _next(self) -> types.JSONRPCMessage:
        while not self._messages:
            chunk, self._read_early = self._read_early or await self._process.read(), b""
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
        line, oversized = self._line, self._oversized or len(self._line) > MAX_MESSAGE_BYTES
        self._line, self._oversized = bytearray(), False
        message = _failure(line, TOO_LARGE) if oversized else _parse(line)
        if message is not None:
            self._messages.append(message)
        elif line.strip():
            self._process.note(bytes(line[:_EDGE_BYTES]) + b"\n")

    async def aclose(self) -> None:
        """The process's owner closes its pipes."""


def _parse(line: bytearray) -> types.JSONRPCMessage | None:
    with suppress(ValueError):
        return types.jsonrpc_message_adapter.validate_json(line, by_name=False)
    # A banner without a line break runs into the first answer, and a server that cuts text may cut an emoji in two.
    with suppress(ValueError, RecursionError):
        message = json.loads(line[max(line.find(b'{"'), 0) :].decode(errors="replace"))
        mended = json.dumps(message, ensure_ascii=False).encode(errors="replace")
        return types.jsonrpc_message_adapter.validate_json(mended, by_name=False)
    return _failure(line, "the server's answer is not valid JSON-RPC") if b'"jsonrpc"' in line else None


def _failure(line: bytearray, message: str) -> types.JSONRPCError | None:
    """Fail the one request that this line was meant to answer, so that its caller does not wait in vain."""
    found = _ID_AT_START.match(line[:_EDGE_BYTES]) or _ID_AT_END.search(line[-_EDGE_BYTES:])
    error = types.ErrorData(code=types.PARSE_ERROR, message=message)
    return types.JSONRPCError(jsonrpc="2.0", id=int(found[1]), error=error) if found else None


class _Writer(ObjectSendStream[SessionMessage]):
    """Lines are written by a task of their own. A caller that was cancelled in mid-line would garble the next."""

    def __init__(self, handover: Handover) -> None:
        self._handover = handover
        self._lines, self._queue = anyio.create_memory_object_stream[bytes](1024)

    async def send(self, item: SessionMessage) -> None:
        if not (self._handover.is_over or self._handover.lets_out(item.message)):
            return
        line = item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n"
        try:
            self._lines.send_nowait(line)
        except anyio.WouldBlock:
            await self._lines.send(line)

    async def pump(self, process: Process) -> None:
        with self._queue, suppress(OSError, anyio.ClosedResourceError):
            async for line in self._queue:
                # Each write wakes the server, so all that is waiting goes in one.
                more = [self._queue.receive_nowait() for _ in range(self._queue.statistics().current_buffer_used)]
                await process.write(b"".join([line, *more]))

    async def aclose(self) -> None:
        self._lines.close()


class Stdio:
    def __init__(self, process: Process, opening: Opening, head_start: HeadStart) -> None:
        self._process = process
        self._opening = opening
        self._handover = Handover(head_start.sent)
        self._reader = _Reader(process, bytes(head_start.output), self._handover)

    @asynccontextmanager
    async def streams(self, on_end: Callable[[], None]) -> AsyncIterator[tuple[_Reader, _Writer]]:
        async with _Writer(self._handover) as writer, anyio.create_task_group() as group:
            group.start_soon(writer.pump, self._process)
            yield self._reader, writer
            group.cancel()

    def opened(self) -> tuple[Step, ...]:
        return self._handover.finish()

    def start_failure(self, error: BaseException) -> Exception | None:
        if not isinstance(error, ConnectionClosedError):
            return None
        # Some old servers exit at any method that they do not know.
        text = "it ended before it answered"
        return WrongOpeningError(text, "handshake") if self._opening == "probe" else ConnectionError(text)

    async def call_failure(self, error: Exception) -> Exception | None:
        is_lost = isinstance(error, ConnectionClosedError)
        return CutOffError("the connection to it was lost", sent=True, ended=True) if is_lost else None
