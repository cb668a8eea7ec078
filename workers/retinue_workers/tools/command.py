"""One running command: its output, its input and its end."""

import os
import signal
import socket
from contextlib import suppress

import anyio

from retinue_protocol.arguments import ToolError
from retinue_workers.sandbox.launch import Enclosure, Started
from retinue_workers.tools.output import Output

_CHUNK = 1 << 16
_LARGEST_PIPE = 1 << 20
_KEEPER_SECONDS, _STUCK_SECONDS = 0.3, 5
_INPUT_SECONDS = 10


class Command:
    """Whoever makes one has to await `watch`, which is what cleans up."""

    def __init__(self, started: Started, enclosure: Enclosure, output_chars: int) -> None:
        assert started.process.stdout
        self._process, self._lifeline, self._pipe = started.process, started.lifeline, started.process.stdout
        for pipe in filter(None, (self._pipe, self._process.stdin)):
            os.set_blocking(pipe.fileno(), False)
        self._scope = anyio.CancelScope()
        self._writing = anyio.Lock()
        self._cut_short = ""
        self.enclosure = enclosure
        self.output = Output(output_chars)
        self.ended = anyio.Event()

    @property
    def failed(self) -> bool:
        return bool(self._cut_short or self._process.returncode)

    @property
    def state(self) -> str:
        return (self._cut_short or f"exit code {self._process.returncode}") if self.ended.is_set() else "running"

    async def watch(self, seconds: float | None) -> None:
        """Returns when the command and all that it started have ended. Cancelling it ends them."""
        try:
            with self._scope, anyio.move_on_after(seconds) as limit:
                async with anyio.create_task_group() as group:
                    group.start_soon(self._collect)
                    await anyio.wait_readable(self._lifeline)
                    group.cancel_scope.cancel()
            if limit.cancelled_caught:
                self._cut_short = f"timed out after {seconds:g} s, and was killed"
        finally:
            with anyio.CancelScope(shield=True):
                await self._finish()

    async def kill(self, state: str = "killed") -> None:
        if self._process.poll() is None:
            self._cut_short = state
        self._scope.cancel()
        await self.ended.wait()

    async def write(self, text: str) -> None:
        pipe, data = self._process.stdin, memoryview(text.encode(errors="replace"))
        try:
            with anyio.fail_after(_INPUT_SECONDS):
                async with self._writing:
                    if not pipe or pipe.closed:
                        raise BrokenPipeError
                    while data := data[pipe.write(data) or 0 :]:
                        await anyio.wait_writable(pipe)
        except TimeoutError:
            raise ToolError(f"The command is not reading its input: {len(data)} bytes were not sent.") from None
        except (BrokenPipeError, anyio.ClosedResourceError):
            raise ToolError("The command's input is closed.") from None

    def close_input(self) -> None:
        if (pipe := self._process.stdin) and not pipe.closed:
            anyio.notify_closing(pipe)
            pipe.close()

    async def _collect(self) -> None:
        while True:
            await anyio.wait_readable(self._pipe)
            if (data := self._pipe.read(_CHUNK)) == b"":
                return
            if data:
                self.output.add(data)

    async def _finish(self) -> None:
        with suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)
        overdue = anyio.current_time() + _KEEPER_SECONDS
        while self._process.poll() is None:
            if anyio.current_time() > overdue:
                # A keeper that was stopped still has its work to do. One that is stuck is killed.
                stuck = anyio.current_time() > overdue + _STUCK_SECONDS
                with suppress(OSError):
                    os.killpg(self._process.pid, signal.SIGKILL if stuck else signal.SIGCONT)
            await anyio.sleep(0.002)
        if rest := self._pipe.read(_LARGEST_PIPE):
            self.output.add(rest)
        self.output.add(b"")
        self.close_input()
        self._pipe.close()
        self._lifeline.close()
        self.ended.set()
