"""A running child process: its pipes, its exit and its end."""

import os
import signal
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
import anyio.to_thread

from retinue.processes.launcher import Launcher

_TAIL_BYTES = 4000
_CHUNK_BYTES = 2**16
_GRACE_SECONDS = 1.0


class Process:
    def __init__(self, popen: subprocess.Popen[bytes]) -> None:
        assert popen.stdin and popen.stdout and popen.stderr
        self.exited = anyio.Event()
        self._popen = popen
        self._stdin, self._stdout, self._stderr = popen.stdin, popen.stdout, popen.stderr
        self._tail = b""
        for pipe in (self._stdin, self._stdout, self._stderr):
            os.set_blocking(pipe.fileno(), False)

    @property
    def pid(self) -> int:
        return self._popen.pid

    async def read(self) -> bytes:
        """The next bytes of its standard output, or none at its end."""
        return await _read(self._stdout.fileno())

    async def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[os.write(self._stdin.fileno(), rest) :]
            except BlockingIOError:
                await anyio.wait_writable(self._stdin)

    def ending(self) -> str:
        """How it exited, if it has."""
        code = self._popen.returncode
        return "" if code is None else f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"

    def last_words(self) -> str:
        """The end of its standard error, as the tail of a message."""
        lines = self._tail.decode(errors="replace").strip().splitlines()
        # Once the buffer is full its first line is only the end of one, and may be part of a secret.
        lines = lines[len(self._tail) == _TAIL_BYTES :][-12:]
        return "".join(f"\n  | {line}" for line in lines)

    def note(self, output: bytes) -> None:
        self._tail = (self._tail + output[-_TAIL_BYTES:])[-_TAIL_BYTES:]

    def signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, number)

    async def _watch(self) -> None:
        # A thread is the one way to wait that is the same on Linux and macOS and needs no signal handler.
        await anyio.to_thread.run_sync(self._popen.wait, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))
        with suppress(BlockingIOError):
            self.note(os.read(self._stderr.fileno(), _CHUNK_BYTES))
        self.exited.set()
        # Whatever it left behind would hold its pipes open.
        self.signal(signal.SIGKILL)

    async def _drain(self) -> None:
        while chunk := await _read(self._stderr.fileno()):
            self.note(chunk)

    async def _stop(self) -> None:
        anyio.notify_closing(self._stdin)
        self._stdin.close()
        for next_step in (signal.SIGTERM, signal.SIGKILL, signal.SIGKILL):
            with anyio.move_on_after(_GRACE_SECONDS):
                await self.exited.wait()
                return
            self.signal(next_step)


@asynccontextmanager
async def adopt(popen: subprocess.Popen[bytes], launcher: Launcher) -> AsyncIterator[Process]:
    """On the way out: close its input, then TERM, then KILL, for the whole group."""
    process = Process(popen)
    watching = anyio.CancelScope(shield=True)

    async def watch() -> None:
        with watching:
            async with anyio.create_task_group() as group:
                group.start_soon(process._watch)
                group.start_soon(process._drain)

    try:
        async with anyio.create_task_group() as group:
            group.start_soon(watch)
            try:
                yield process
            finally:
                with anyio.CancelScope(shield=True):
                    await process._stop()
                watching.cancel()
    finally:
        for pipe in (process._stdout, process._stderr):
            anyio.notify_closing(pipe)
            pipe.close()
        launcher.release(process.pid)


async def _read(descriptor: int) -> bytes:
    while True:
        await anyio.wait_readable(descriptor)
        with suppress(BlockingIOError):
            return os.read(descriptor, _CHUNK_BYTES)
