"""One provider's pace, shared by every task on every worker."""

import asyncio
import math
import random
from collections import deque
from typing import NamedTuple

import anyio
import anyio.lowlevel

# A wide fan-out opens up over a fraction of a second, so that a provider's first refusals arrive before all is sent.
_FIRST_WINDOW = 32
_WIDENING_SECONDS = 0.008
_WIDENING_PER_SECOND = 1000
# Until a first answer shows that the key is good, the window stays as it is for this long.
_TRIAL_SECONDS = 1
_LONGEST_GUESS = 30
_MOST_FRUITLESS_ROUNDS = 13
_FORGIVEN_AFTER = 60
_LONGEST_CAUTION = 20


class Permit(NamedTuple):
    round: int


class Limiter:
    """A round is the time between two waves of refusals. Requests from an earlier round are old news."""

    def __init__(self) -> None:
        self._fruitless_rounds = 0
        """Waves of refusals since anybody was last answered."""
        self._most = math.inf
        self._least_gap = 0.0
        self._trial_ends = math.inf
        self._window: float = _FIRST_WINDOW
        self._gap = 0.0
        self._in_flight = 0
        self._round = 0
        self._width_at_refusal = 0
        self._open_at = self._next_at = self._cautious_until = self._widened_at = 0.0
        self._answered_at: deque[float] = deque(maxlen=1000)
        # Every turn passes through here, and this takes a fraction of the time of anyio's.
        self._turnstile = asyncio.Lock()
        self._released = anyio.Event()

    @property
    def is_exhausted(self) -> bool:
        """It has been refused for longer than a limit for one minute explains."""
        return self._fruitless_rounds >= _MOST_FRUITLESS_ROUNDS

    def restrict(self, max_concurrent: int | None, per_minute: float | None) -> None:
        """Several parts of a config may name one account. The strictest of their limits holds for all."""
        self._most = min(self._most, max_concurrent or math.inf)
        self._least_gap = max(self._least_gap, 60 / per_minute if per_minute else 0)

    async def acquire(self) -> Permit:
        await anyio.lowlevel.checkpoint_if_cancelled()  # a free lock would let a cancelled task pay for a request
        clock = asyncio.get_running_loop().time
        came = clock()
        async with self._turnstile:
            while True:
                now = clock()
                if (opens := max(self._open_at, self._next_at)) > now:
                    await anyio.sleep_until(opens)
                elif self._in_flight < min(self._window, self._most):
                    break
                else:
                    await self._room(came)
            if not self._in_flight and now > self._open_at + _FORGIVEN_AFTER:
                self._fruitless_rounds = 0
            self._trial_ends = min(self._trial_ends, now + _TRIAL_SECONDS)
            self._in_flight += 1
            self._next_at = now + max(self._gap, self._least_gap)
            return Permit(self._round)

    async def _room(self, came: float) -> None:
        """The window widens for as long as anybody has been waiting, however busy the event loop was."""
        self._released = anyio.Event()
        unrefused = self._round == 0 and self._window < self._most
        with anyio.move_on_after(_WIDENING_SECONDS if unrefused else None):
            await self._released.wait()
        if unrefused and self._round == 0 and (now := anyio.current_time()) >= self._trial_ends:
            self._window += (now - max(came, self._trial_ends, self._widened_at)) * _WIDENING_PER_SECOND
            self._widened_at = now

    def release(self) -> None:
        self._in_flight -= 1
        self._released.set()

    def answered(self) -> None:
        now = anyio.current_time()
        self._fruitless_rounds = 0
        self._trial_ends = min(self._trial_ends, now)
        self._answered_at.append(now)
        if now >= self._cautious_until:
            # Widen only a window that is in use, or it would be wide open by the time it matters.
            self._window = max(self._window, min(self._window + 1, 2 * self._in_flight))
            self._gap = self._gap * 0.8 if self._gap > 0.001 else 0

    def refused(self, permit: Permit, retry_after: float | None) -> None:
        now = anyio.current_time()
        is_news = permit.round == self._round
        # A stated wait is believed at first. One that keeps proving too short is backed off from as well.
        guess = (0.5 if retry_after is None else 0.05) * 2 ** min(self._fruitless_rounds, 10)
        pause = max(retry_after or 0, min(guess, _LONGEST_GUESS))
        others = self._in_flight - 1
        if is_news:
            again = now < self._cautious_until + pause
            self._round += 1
            self._fruitless_rounds += 1
            self._width_at_refusal = self._in_flight
            span = max(pause, 1)
            # Refused again with nothing else in flight: the limit is on the rate, and this is the rate that it allows.
            if again and not others and (answered := sum(at > now - span for at in self._answered_at)):
                self._gap = max(self._gap * 1.2, 1.1 * span / answered)
        if is_news or retry_after:
            # The jitter keeps separate processes that share a key from coming back together.
            self._open_at = max(self._open_at, now + pause * random.uniform(1, 1.1))
            self._cautious_until = self._open_at + min(5 * max(pause, 0.2), _LONGEST_CAUTION)
        # Those still in flight were accepted, which shows how many the provider takes at once.
        self._window = others or max(self._width_at_refusal // 2, 1)
