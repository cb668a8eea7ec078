"""Calls an embedder's code, plain or async, so that nothing it raises takes the orchestrator with it."""

import asyncio
import inspect
from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

import anyio
import anyio.lowlevel
import anyio.to_thread

from retinue_protocol.arguments import ToolError

_THREADS_PER_RUN = 64


class Callbacks:
    def __init__(self) -> None:
        # With the process's own limiter, one run's blocked functions would hold up every other run, and the host.
        self._threads = WeakValueDictionary[str, anyio.CapacityLimiter]()

    async def call(self, callback: Callable[[], Any], run_id: str) -> Any:
        try:
            if inspect.iscoroutinefunction(callback):
                return await callback()
            threads = self._threads.setdefault(run_id, anyio.CapacityLimiter(_THREADS_PER_RUN))
            # A thread can't be stopped, so a cancelled task leaves it behind.
            value = await anyio.to_thread.run_sync(callback, abandon_on_cancel=True, limiter=threads)
            return await value if inspect.isawaitable(value) else value
        except (SystemExit, asyncio.CancelledError) as error:
            # Unless its task was cancelled, it has only awaited something that was.
            await anyio.lowlevel.checkpoint_if_cancelled()
            raise ToolError(f"the function ended with {error!r}") from None
