"""A run's one stream of events: into the journal, and out to whoever follows it."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass, field

from retinue.events import LIVE_ONLY, Event
from retinue.journal.store import Journal

_BACKLOG = 2000


@dataclass(eq=False)
class _Follower:
    text: bool
    backlog: deque[Event] = field(default_factory=deque)
    behind: bool = False
    arrival: asyncio.Event = field(default_factory=asyncio.Event)


class Feed:
    def __init__(self, run_id: str, journal: Journal, listeners: Sequence[Callable[[Event], None]], seq: int) -> None:
        self._run_id = run_id
        self._journal = journal
        self._listeners = listeners
        self._seq = seq
        self._followers: set[_Follower] = set()
        self._closed = False

    @property
    def wants_text(self) -> bool:
        return any(follower.text for follower in self._followers)

    def emit(self, event: Event) -> None:
        is_kept = event.type not in LIVE_ONLY
        vars(event).update(run_id=self._run_id, at=time.time(), seq=self._seq + 1 if is_kept else 0)
        if is_kept:
            self._journal.append(event)
            self._seq += 1
        for follower in self._followers:
            if len(follower.backlog) >= _BACKLOG:
                follower.behind = True
                follower.backlog.clear()
            if not follower.behind and (follower.text or event.type != "text_streamed"):
                follower.backlog.append(event)
            follower.arrival.set()
        # Last, and from a copy: a listener may cause the next event, or stop listening.
        for listener in (*self._listeners,):
            try:
                listener(event)
            except Exception:
                logging.getLogger("retinue").exception("an event listener failed")

    def close(self) -> None:
        self._closed = True
        for follower in self._followers:
            follower.arrival.set()

    async def follow(self, after: int, *, text: bool) -> AsyncGenerator[Event]:
        """A follower that falls behind stalls nobody: it catches up from the journal, and misses only live events."""
        follower = _Follower(text, behind=after < self._seq)
        self._followers.add(follower)
        try:
            while follower.behind or follower.backlog or not self._closed:
                if follower.behind:
                    follower.behind = False
                    async for event in self._journal.events(self._run_id, after=after):
                        after = event.seq
                        yield event
                elif not follower.backlog:
                    follower.arrival.clear()
                    await follower.arrival.wait()
                elif not (event := follower.backlog.popleft()).seq or event.seq > after:
                    after = event.seq or after
                    yield event
        finally:
            self._followers.discard(follower)
