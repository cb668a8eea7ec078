"""A task's place on a worker: its attempts, and its slot."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import anyio

from retinue.bus.dispatcher import Dispatcher
from retinue.bus.needs import Needs
from retinue.bus.peer import Peer
from retinue.runs.attempt import Attempt, AttemptLostError
from retinue_protocol import messages as bus

_STOP_SECONDS = 3


class Placement:
    """The dispatcher's client for one task."""

    def __init__(
        self,
        key: str,
        dispatcher: Dispatcher,
        attempts: int,
        *,
        fail: Callable[[str], None],
        show: Callable[[str], None],
        stall: Callable[[Needs], None],
    ) -> None:
        self.attempt: Attempt | None = None
        self._key = key
        self._dispatcher = dispatcher
        self._attempts = attempts
        self._fail = fail
        self._show = show
        self._stall = stall
        self._waits = 0
        self._has_slot = False
        self._stalled = False
        self._changed: anyio.Event | None = None
        self._unclaimed: Attempt | None = None

    @contextmanager
    def scheduled(self, lane: str, limit: float, needs: Needs) -> Iterator[None]:
        self._dispatcher.submit(self._key, self, lane, limit, needs)
        try:
            yield
        finally:
            self._dispatcher.finish(self._key)

    async def stop(self) -> None:
        """Once this returns, none of the task's commands is running. A worker that does not stop them is given up."""
        if (attempt := self.attempt) is None or attempt.loss is not None:
            return
        attempt.tell(bus.Stop)
        if attempt.has_run_tools:
            with anyio.move_on_after(_STOP_SECONDS, shield=True) as waiting:
                await attempt.tools_stopped()
            if waiting.cancelled_caught:
                self._dispatcher.lose(attempt.peer.name, "did not stop a task's commands")
        attempt.lose("it was stopped")

    async def next_attempt(self) -> Attempt:
        while (attempt := self._unclaimed) is None:
            await self._next_change()
        self._unclaimed = None
        return attempt

    def started(self, attempt: Attempt) -> None:
        attempt.is_started = True
        self._announce()

    async def started_attempt(self) -> Attempt:
        while not (self.attempt and self.attempt.is_started and self.attempt.loss is None):
            await self._next_change()
        return self.attempt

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
        scheduler = self._dispatcher.scheduler
        if attempt.loss is None and attempt.peer.is_draining:
            self._dispatcher.carry_out(scheduler.moves(self._key, f"{attempt.peer.name} is shutting down"))
        if attempt.loss is None and not self._has_slot:
            self._dispatcher.carry_out(scheduler.wakes(self._key))
        while attempt.loss is None and not self._has_slot:
            await self._next_change()
        if attempt.loss is not None:
            raise AttemptLostError(attempt.loss)

    def progressed(self) -> None:
        self._dispatcher.carry_out(self._dispatcher.scheduler.progressed(self._key))

    async def _next_change(self) -> None:
        self._changed = self._changed or anyio.Event()
        await self._changed.wait()

    def _announce(self) -> None:
        if changed := self._changed:
            self._changed = None
            changed.set()

    def _yield_slot(self) -> None:
        self._has_slot = False
        self._dispatcher.carry_out(self._dispatcher.scheduler.waits(self._key))

    def begin(self, peer: Peer) -> None:
        self._attempts += 1
        self._stalled = False
        self.attempt = self._unclaimed = Attempt(self._key, self._attempts, peer)
        self.wake()

    def wake(self) -> None:
        self._has_slot = True
        if self._waits:
            self._yield_slot()
        self._announce()

    def interrupt(self, reason: str) -> None:
        self._has_slot = False
        if self.attempt and self.attempt.loss is None:
            self.attempt.tell(bus.Stop)
            self.attempt.lose(reason)
        self._announce()

    def fail(self, reason: str) -> None:
        self._fail(reason)

    def unplaceable(self, needs: Needs) -> None:
        if not self._stalled:
            self._stalled = True
            self._stall(needs)

    def is_between_steps(self) -> bool:
        return self.attempt is None or not self.attempt.is_engaged

    def receive(self, peer: Peer, message: bus.AttemptMessage) -> None:
        attempt = self.attempt
        # Only the current attempt, on the worker that it was given to, has a say.
        if attempt is None or attempt.loss is not None or (peer, message.attempt) != (attempt.peer, attempt.number):
            return
        if isinstance(message, bus.Delta):
            attempt.heard_at = time.monotonic()
            if message.text:
                self._show(message.text)
        else:
            attempt.deliver(message)
