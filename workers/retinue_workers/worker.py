"""One stay on the bus: an agent loop for each attempt that the orchestrator starts."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import anyio

from retinue_protocol import messages as bus
from retinue_protocol.codec import FrameError, decode
from retinue_protocol.link import Link
from retinue_workers.agent import Agent
from retinue_workers.line import Line
from retinue_workers.providers import Providers, Tools
from retinue_workers.tools.runner import Runner

_WELCOME_SECONDS = 10


@dataclass(frozen=True)
class Parting:
    reason: str
    is_final: bool = False
    """Joining again would end the same way."""


class Worker:
    def __init__(
        self, link: Link, providers: Providers, hidden: tuple[str, ...], on_welcome: Callable[[], object] = lambda: None
    ) -> None:
        self._link = link
        self._providers = providers
        self._hidden = hidden
        self._on_welcome = on_welcome
        self._group = anyio.create_task_group()
        self._attempts: dict[tuple[str, int], tuple[Line, Runner]] = {}
        self._tools: dict[str, Tools] = {}
        self._parting: Parting | None = None
        self._patience: float | None = None
        self._give_up = False

    async def serve(self, hello: bus.Hello, *, give_up: bool = False) -> Parting:
        """When this returns, every attempt and every command has stopped. With `give_up`, silence ends it too."""
        self._give_up = give_up
        self._link.send(hello)
        async with self._group:
            self._expect_within(_WELCOME_SECONDS)
            self._group.start_soon(self._beat)
            await self._link.serve(self._receive_all, lambda _: self.part(Parting("the orchestrator can't be reached")))
        return self._parting or Parting("the orchestrator does not answer")

    def part(self, parting: Parting) -> None:
        self._parting = self._parting or parting
        self._group.cancel()

    def drain(self, *, at_once: bool) -> None:
        """The orchestrator moves each task away between two steps, and then lets us go."""
        if at_once or self._patience is None:
            self.part(Parting("it was told to stop"))
        else:
            self._link.send(bus.Draining())

    def _expect_within(self, seconds: float) -> None:
        if self._give_up:
            self._group.cancel_scope.deadline = anyio.current_time() + seconds

    def _receive_all(self, frames: list[bytes]) -> None:
        try:
            for frame in frames:
                self._receive(decode(frame))
        except FrameError as error:
            self.part(Parting(str(error)))

    def _receive(self, message: bus.Message) -> None:
        match message:
            case bus.Start():
                line = Line(self._link, message.task, message.attempt)
                self._attempts[message.task, message.attempt] = line, Runner(line, self._hidden)
                self._group.start_soon(self._attempt, message)
            case bus.AttemptMessage() if attempt := self._attempts.get((message.task, message.attempt)):
                if isinstance(message, bus.RunTool):
                    attempt[1].start(message, self._group)
                else:
                    attempt[0].receive(message, self._tools)
            case bus.ToolList():
                self._tools[message.digest] = Tools(message)
            case bus.ForgetTools():
                del self._tools[message.digest]
            case bus.Pulse() if self._patience:
                self._expect_within(self._patience)
            case bus.Welcome():
                # Half the orchestrator's own patience, so that our commands stop before it moves our tasks.
                self._patience = message.timeout / 2
                self._expect_within(self._patience)
                self._on_welcome()
            case bus.Refusal():
                self.part(Parting(f"the orchestrator refused this worker: {message.reason}", message.is_final))

    async def _attempt(self, start: bus.Start) -> None:
        line, runner = self._attempts[start.task, start.attempt]
        try:
            with line.scope:
                await Agent(line, self._providers, start).run()
        except Exception as error:
            # One task's fault must not take the other tasks of this process with it.
            line.crashed(error)
        finally:
            del self._attempts[start.task, start.attempt]
            runner.stop()

    async def _beat(self) -> None:
        """Sent from the event loop, so that a blocked loop misses its beats as a dead process does."""
        while True:
            clock, used = time.monotonic(), time.process_time()
            await anyio.sleep(bus.HEARTBEAT_SECONDS)
            self._link.send(bus.Heartbeat(load=(time.process_time() - used) / (time.monotonic() - clock)))
