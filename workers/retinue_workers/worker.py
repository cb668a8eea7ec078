"""Joins the bus, and runs an agent loop for each attempt that the orchestrator starts."""

import os
import sys
import time

import anyio
from anyio.abc import TaskGroup

from retinue_protocol import messages as bus
from retinue_protocol.codec import decode
from retinue_protocol.link import Link, dial, proof_of
from retinue_workers.agent import Agent
from retinue_workers.line import Line
from retinue_workers.providers import Providers, Tools

CAPACITY = 1024


class RefusedError(Exception):
    """The orchestrator will not have this worker."""


async def work(address: str, name: str, secret: str) -> None:
    """Serve until standard input closes, which it also does when the orchestrator dies."""
    identity = os.urandom(16).hex().encode()
    with dial(address, identity) as link:
        link.send(bus.Hello(version=bus.VERSION, proof=proof_of(secret, identity), name=name, capacity=CAPACITY))
        async with Providers() as providers, anyio.create_task_group() as group:
            group.start_soon(Worker(link, providers, group).listen)
            await anyio.wait_readable(sys.stdin.fileno())
            group.cancel()


class Worker:
    def __init__(self, link: Link, providers: Providers, group: TaskGroup) -> None:
        self._link = link
        self._providers = providers
        self._group = group
        self._lines: dict[tuple[str, int], Line] = {}
        self._tools: dict[str, Tools] = {}

    async def listen(self) -> None:
        # A DEALER queues for a peer that is away, so nothing is ever reported gone.
        await self._link.serve(self._receive_all, gone=lambda _: None)

    def _receive_all(self, frames: list[bytes]) -> None:
        for frame in frames:
            self._receive(decode(frame))

    def _receive(self, message: bus.Message) -> None:
        match message:
            case bus.Start():
                started = self._lines[message.task, message.attempt] = Line(self._link, message.task, message.attempt)
                self._group.start_soon(self._attempt, started, message)
            case bus.AttemptMessage():
                if line := self._lines.get((message.task, message.attempt)):
                    line.receive(message, self._tools)
            case bus.ToolList():
                self._tools[message.digest] = Tools(message)
            case bus.ForgetTools():
                del self._tools[message.digest]
            case bus.Welcome():
                self._group.start_soon(self._beat)
            case bus.Refusal():
                raise RefusedError(message.reason)

    async def _attempt(self, line: Line, start: bus.Start) -> None:
        try:
            with line.scope:
                await Agent(line, self._providers, start).run()
        except Exception as error:
            # One task's fault must not take the other tasks of this process with it.
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            line.tell(bus.Crashed, message=f"{type(error).__name__}: {error}")
        finally:
            del self._lines[start.task, start.attempt]

    async def _beat(self) -> None:
        """Sent from the event loop, so that a blocked loop misses its beats as a dead process does."""
        while True:
            clock, used = time.monotonic(), time.process_time()
            await anyio.sleep(bus.HEARTBEAT_SECONDS)
            self._link.send(bus.Heartbeat(load=(time.process_time() - used) / (time.monotonic() - clock)))
