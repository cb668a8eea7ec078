"""A task's place on a worker: its attempts, and its slot."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import anyio

from retinue.bus.dispatcher import Dispatcher
from retinue.bus.peer import Peer
from retinue_protocol import messages as bus
from retinue_protocol.endpoint import Endpoint


class AttemptLostError(Exception):
    """The attempt's worker is gone."""


class Attempt:
    def __init__(self, key: str, number: int, peer: Peer) -> None:
        self.key = key
        self.number = number
        self.peer = peer
        self.loss: str | None = None
        self.endpoint: Endpoint | None = None
        """The one that the worker was last given."""
        self.heard_at = 0.0
        # Every message of every task passes through here, and this is much cheaper than a memory stream.
        self._inbox: deque[bus.AttemptMessage] = deque()
        self._arrival = asyncio.Event()

    def tell(self, kind: Callable[..., bus.FromOrchestrator], /, **fields: Any) -> None:
        if self.loss is None:
            self.peer.send(kind(task=self.key, attempt=self.number, **fields))

    async def hear(self) -> bus.AttemptMessage:
        """What the worker sent before it was lost still counts, so that a turn that was paid for is kept."""
        while not self._inbox:
            if self.loss is not None:
                raise AttemptLostError(self.loss)
            self._arrival.clear()
            await self._arrival.wait()
        return self._inbox.popleft()

    def deliver(self, message: bus.AttemptMessage) -> None:
        self._inbox.append(message)
        self._arrival.set()

    def lose(self, reason: str) -> None:
        self.loss = reason
        self._arrival.set()

    def close(self) -> None:
        self.tell(bus.Stop)
        self.lose(self.loss or "it was stopped")


class Placement:
    """The dispatcher's client for one task."""

    def __init__(
        self, key: str, dispatcher: Dispatcher, attempts: int, fail: Callable[[str], None], show: Callable[[str], None]
    ) -> None:
        self.attempt: Attempt | None = None
        self._key = key
        self._dispatcher = dispatcher
        self._attempts = attempts
        self._fail = fail
        self._show = show
        self._waits = 0
        self._has_slot = False
        self._placed = anyio.Event()
        self._unclaimed: Attempt | None = None

    @contextmanager
    def scheduled(self, lane: str, limit: float) -> Iterator[None]:
        self._dispatcher.submit(self._key, self, lane, limit)
        try:
            yield
        finally:
            if self.attempt:
                self.attempt.close()
            self._dispatcher.finish(self._key)

    async def next_attempt(self) -> Attempt:
        while (attempt := self._unclaimed) is None:
            await self._next_placing()
        self._unclaimed = None
        return attempt

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """For children or a person. The slot is given up, and taken again before the next turn."""
        self._waits += 1
        self._yield_slot()
        try:
            yield
        finally:
            self._waits -= 1

    async def regain_slot(self, attempt: Attempt) -> None:
        if not self._has_slot and attempt.loss is None:
            self._dispatcher.carry_out(self._dispatcher.scheduler.wakes(self._key))
        while not self._has_slot and attempt.loss is None:
            await self._next_placing()
        if attempt.loss is not None:
            raise AttemptLostError(attempt.loss)

    def progressed(self) -> None:
        self._dispatcher.carry_out(self._dispatcher.scheduler.progressed(self._key))

    async def _next_placing(self) -> None:
        self._placed = anyio.Event()
        await self._placed.wait()

    def _yield_slot(self) -> None:
        self._has_slot = False
        self._dispatcher.carry_out(self._dispatcher.scheduler.waits(self._key))

    def begin(self, peer: Peer) -> None:
        if self._unclaimed:
            self._unclaimed.close()
        self._attempts += 1
        self.attempt = self._unclaimed = Attempt(self._key, self._attempts, peer)
        self.wake()

    def wake(self) -> None:
        self._has_slot = True
        if self._waits:
            self._yield_slot()
        self._placed.set()

    def interrupt(self, reason: str) -> None:
        self._has_slot = False
        if self.attempt and self.attempt.loss is None:
            self.attempt.lose(reason)
        self._placed.set()

    def fail(self, reason: str) -> None:
        self._fail(reason)

    def receive(self, peer: Peer, message: bus.AttemptMessage) -> None:
        attempt = self.attempt
        # Only the current attempt, on the worker that it was given to, has a say.
        if attempt is None or attempt.loss is not None or (peer, message.attempt) != (attempt.peer, attempt.number):
            return
        if isinstance(message, bus.Delta):
            attempt.heard_at = anyio.current_time()
            if message.text:
                self._show(message.text)
        else:
            attempt.deliver(message)
