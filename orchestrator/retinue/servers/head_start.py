"""Learns that a local server's tools are unchanged while the MCP SDK is still loading, so a run need not wait for it.

It sends what the SDK sent last time. If every answer is the same too, so is the listing that was made of them.
"""

import hashlib
from contextlib import suppress
from typing import Any

from pydantic_core import from_json, to_json

from retinue.processes.process import Process
from retinue.servers.transport import MAX_MESSAGE_BYTES, Step

FIRST_ID = 2**30
"""Far from the SDK's ids, which count from the start."""


def digest_of(answer: dict[str, Any]) -> str:
    """Of an error, the code alone decides what is made of it."""
    code = error.get("code") if isinstance(error := answer.get("error"), dict) else None
    return hashlib.sha256(to_json([answer.get("result"), code])).hexdigest()


class HeadStart:
    """It may be cancelled at any point. The SDK then takes the session over from there."""

    def __init__(self, process: Process) -> None:
        self.sent: set[str] = set()
        self.output = bytearray()
        """All that it has read, which the SDK has yet to see."""
        self._process = process
        self._line_start = 0

    async def finds_the_same(self, steps: tuple[Step, ...]) -> bool:
        # Whatever is wrong with the server, the SDK's session will meet it too, and report it.
        with suppress(OSError, EOFError):
            for number, step in enumerate(steps, FIRST_ID):
                fields = {"jsonrpc": "2.0", "id": step.answer and number, "method": step.method, "params": step.params}
                await self._process.write(to_json({k: v for k, v in fields.items() if v is not None}) + b"\n")
                self.sent.add(step.method)
                if step.answer and not await self._is_answered(number, step.answer):
                    return False
            return True
        return False

    async def _is_answered(self, number: int, expected: str) -> bool:
        while True:
            line = await self._next_line()
            with suppress(ValueError):
                match from_json(line):
                    case {"id": _, "method": _}:
                        return False  # it asks something, such as its roots, and is not ready until the SDK answers
                    case {"id": answered} as answer if str(answered) == str(number):
                        return digest_of(answer) == expected

    async def _next_line(self) -> bytearray:
        start = searched = self._line_start
        while (end := self.output.find(b"\n", searched)) < 0:
            searched = len(self.output)
            if searched > MAX_MESSAGE_BYTES or not (chunk := await self._process.read()):
                raise EOFError
            self.output += chunk
        self._line_start = end + 1
        return self.output[start:end]
