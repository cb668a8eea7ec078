"""The `execute_code` tool: a Python script in the sandbox, whose calls to tools go the way of any other call."""

import json
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import ByteStream, UNIXSocketStream
from anyio.streams.buffered import BufferedByteReceiveStream
from pydantic import ValidationError

from retinue_protocol.arguments import faults_of
from retinue_protocol.record import Record
from retinue_protocol.workspace import Outcome
from retinue_protocol.workspace_tools import ExecuteCode
from retinue_workers.tools.bench import Bench
from retinue_workers.tools.command import Command
from retinue_workers.tools.shell import Shell
from retinue_workers.tools.terminal import report

_SCRIPT_SIDE = Path(__file__).resolve().parents[1] / "sandbox" / "script_side.py"
_SECONDS = 300
_MOST_CALLS = 1000
_LARGEST_CALL = 8 << 20


class _Call(Record):
    name: str
    arguments: dict[str, Any]


async def execute_code(arguments: ExecuteCode, bench: Bench, approved: bool) -> Outcome:
    shell = bench.own(Shell)
    enclosure = await shell.enclosure(outside=False, approved=approved)
    ours, theirs = socket.socketpair()
    with ours, theirs:
        async with await UNIXSocketStream.from_socket(ours) as stream:
            argv = [sys.executable, "-P", "-X", "utf8", str(_SCRIPT_SIDE), str(theirs.fileno())]
            command = await shell.start(enclosure, argv, bench.workspace.root, descriptors=(theirs.fileno(),))
            async with anyio.create_task_group() as group:
                group.start_soon(_serve, arguments.code, stream, command, bench)
                await command.watch(max(_SECONDS, bench.workspace.command_seconds))
                group.cancel_scope.cancel()
    return Outcome(text=report(command), is_error=command.failed)


async def _serve(code: str, stream: ByteStream, command: Command, bench: Bench) -> None:
    lines = BufferedByteReceiveStream(stream)
    with suppress(anyio.IncompleteRead, anyio.BrokenResourceError):
        await _send(stream, {"text": code})
        try:
            for _ in range(_MOST_CALLS):
                await _send(stream, await _answer(await lines.receive_until(b"\n", _LARGEST_CALL), bench))
            await lines.receive_until(b"\n", _LARGEST_CALL)
            excess = f"a script may make {_MOST_CALLS} calls"
        except anyio.DelimiterNotFound:
            excess = f"a call's arguments may take {_LARGEST_CALL >> 20} MiB"
        await command.kill(f"killed: {excess}")


async def _answer(line: bytes, bench: Bench) -> dict[str, str]:
    try:
        call = _Call.model_validate_json(line)
    except ValidationError as error:
        return {"error": faults_of(error)}
    result = await bench.call(call.name, call.arguments)
    return {"error" if result.is_error else "text": result.text}


async def _send(stream: ByteStream, message: dict[str, str]) -> None:
    await stream.send(f"{json.dumps(message)}\n".encode())
