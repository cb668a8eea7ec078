"""The limiter against simulated providers, on a simulated clock."""

import random
from collections import deque
from itertools import pairwise

import anyio
import pytest

from retinue.models.limiter import Limiter
from support.clock import simulate


class Provider:
    def __init__(self, at_once=10**6, allowed=10**6, period=1, retry_after=None, latency=1):
        self.at_once, self.allowed, self.period = at_once, allowed, period
        self.retry_after, self.latency = retry_after, latency
        self.in_flight = self.peak = self.refusals = self.was_given_up = 0
        self.accepted = deque()
        self.limiter = Limiter()
        random.seed(1)

    async def turn(self):
        while True:
            permit, now = await self.limiter.acquire(), anyio.current_time()
            try:
                if self.in_flight < self.at_once and sum(at > now - self.period for at in self.accepted) < self.allowed:
                    self.accepted.append(now)
                    self.in_flight += 1
                    self.peak = max(self.peak, self.in_flight)
                    await anyio.sleep(self.latency * random.uniform(0.5, 1.5))
                    self.in_flight -= 1
                    return self.limiter.answered()
                await anyio.sleep(0.02)
                self.refusals += 1
                self.limiter.refused(permit, self.retry_after)
                self.was_given_up |= self.limiter.is_exhausted
            finally:
                self.limiter.release()

    async def fan_out(self, tasks, turns):
        async def task():
            for _ in range(turns):
                await self.turn()

        began = anyio.current_time()
        await anyio.gather(*(task() for _ in range(tasks)))
        return anyio.current_time() - began


@pytest.mark.parametrize("retry_after", [None, 0, 2])
@pytest.mark.parametrize(("tasks", "turns"), [(10, 2), (100, 3)])
@pytest.mark.parametrize(
    "limit",
    [
        {"at_once": 1},
        {"at_once": 2},
        {"at_once": 8, "latency": 10},
        {"allowed": 5, "latency": 0.05},
        {"allowed": 5},
        {"allowed": 20, "period": 60},
    ],
    ids=str,
)
def test_a_throttled_fan_out_has_fewer_refusals_than_turns_and_keeps_the_provider_busy(
    limit, tasks, turns, retry_after
):
    provider = Provider(retry_after=retry_after, **limit)
    seconds = simulate(provider.fan_out, tasks, turns)
    pace = max(provider.latency / provider.at_once, provider.period / provider.allowed)
    assert provider.refusals < tasks * turns
    assert not provider.was_given_up
    assert seconds < 2.5 * max(tasks * turns * pace, turns * provider.latency) + 5


def test_a_provider_that_never_refuses_is_not_held_back():
    provider = Provider(latency=5)
    simulate(provider.fan_out, 256, 1)
    assert provider.peak == 256


def test_a_fan_out_waits_for_its_first_answers_before_it_widens():
    async def scene():
        provider = Provider(latency=100)
        with anyio.move_on_after(0.9):
            await provider.fan_out(200, 1)
        return provider.peak

    assert simulate(scene) == 32


def test_retry_after_holds_for_everybody_and_a_cancelled_wait_holds_up_nobody():
    async def scene():
        limiter = Limiter()
        limiter.refused(await limiter.acquire(), 7)
        limiter.release()
        with anyio.move_on_after(1):
            await limiter.acquire()
        await limiter.acquire()
        return anyio.current_time()

    assert 7 <= simulate(scene) < 8


def test_the_strictest_fixed_limits_hold():
    provider = Provider(latency=10)
    for limits in [(3, None), (9, 60), (None, 600)]:
        provider.limiter.restrict(*limits)
    simulate(provider.fan_out, 20, 1)
    assert provider.peak == 3
    assert min(later - earlier for earlier, later in pairwise(provider.accepted)) >= 1


@pytest.mark.parametrize("retry_after", [None, 0])
def test_a_provider_that_only_refuses_is_given_up_after_minutes_and_later_forgiven(retry_after):
    async def scene():
        limiter = Limiter()
        while not limiter.is_exhausted:
            limiter.refused(await limiter.acquire(), retry_after)
            limiter.release()
        given_up_at = anyio.current_time()
        await anyio.sleep(120)
        limiter.refused(await limiter.acquire(), retry_after)
        return given_up_at, limiter.is_exhausted

    given_up_at, is_still_exhausted = simulate(scene)
    assert 65 < given_up_at < 300
    assert not is_still_exhausted


async def test_a_task_that_is_already_cancelled_gets_no_permit():
    permits = []
    with anyio.CancelScope() as scope:
        scope.cancel()
        permits.append(await Limiter().acquire())
    assert not permits
