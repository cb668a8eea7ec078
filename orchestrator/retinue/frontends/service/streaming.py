"""Server-sent events. FastAPI's own response makes a write for each, which a wide run outpaces."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from retinue import Event

_BUFFERED = 500
_QUIET_SECONDS = 15


class EventStream(StreamingResponse):
    media_type = "text/event-stream"

    def __init__(self, events: AsyncGenerator[Event], status_code: int = 200) -> None:
        super().__init__((), status_code, {"x-accel-buffering": "no"})
        self._events = events

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def end_with_the_client() -> None:
            await self.listen_for_disconnect(receive)
            group.cancel()

        frames_in, frames_out = anyio.create_memory_object_stream[str](_BUFFERED)
        self.body_iterator = _chunks(frames_out)
        with frames_in, frames_out:
            async with anyio.create_task_group() as group:
                group.start_soon(end_with_the_client)
                group.start_soon(self._frame, frames_in)
                await self.stream_response(send)
                group.cancel()

    async def _frame(self, frames: MemoryObjectSendStream[str]) -> None:
        async with aclosing(self._events) as events:
            async for event in events:
                frame = f"data: {event.model_dump_json()}\n" + (f"id: {event.seq}\n\n" if event.seq else "\n")
                try:
                    frames.send_nowait(frame)
                except anyio.WouldBlock:
                    await frames.send(frame)
        # Not after a failure: the client would take that for the run's end.
        frames.close()


async def _chunks(frames: MemoryObjectReceiveStream[str]) -> AsyncGenerator[str]:
    """All that is at hand, or else a comment that keeps proxies from closing the connection."""
    while True:
        first = ": quiet\n\n"
        with anyio.move_on_after(_QUIET_SECONDS):
            first = await anext(frames, "")
        if not first:
            return
        yield "".join([first, *(frames.receive_nowait() for _ in range(frames.statistics().current_buffer_used))])
