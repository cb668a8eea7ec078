"""A look at each incoming message, in order of arrival and before the SDK validates it."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from anyio.abc import ObjectReceiveStream

Screen = Callable[[object], bool]
"""Returns whether to pass the message on."""


@asynccontextmanager
async def screened(
    streams: AbstractAsyncContextManager[Any], screen: Screen, on_end: Callable[[], None]
) -> AsyncIterator[Any]:
    """It also reports the streams' end, which the SDK tells only to the calls that are open."""
    async with streams as (incoming, outgoing):
        yield _Screened(incoming, screen, on_end), outgoing


class _Screened(ObjectReceiveStream[Any]):
    def __init__(self, stream: Any, screen: Screen, on_end: Callable[[], None]) -> None:
        self._stream = stream
        self._screen = screen
        self._on_end = on_end

    @property
    def last_context(self) -> Any:
        """The SDK handles a message in this context, which is how a question finds the call that it is about."""
        return getattr(self._stream, "last_context", None)

    async def receive(self) -> Any:
        while True:
            item = await self._stream.receive()
            if self._screen(getattr(item, "message", None)):
                return item

    async def aclose(self) -> None:
        self._on_end()
        await self._stream.aclose()
