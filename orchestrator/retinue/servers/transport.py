"""What a way of reaching a server tells its connection and its keeper. The keeper names these without the SDK."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal, Protocol

from retinue_protocol.record import Record

MAX_MESSAGE_BYTES = 32 * 2**20
TOO_LARGE = f"the server's answer is over the limit of {MAX_MESSAGE_BYTES >> 20} MiB; ask for less at a time"

Opening = Literal["probe", "handshake", "sse"]
"""How a session starts: by asking which era the server speaks, with the handshake, or with it over old SSE."""


class Step(Record):
    """One message of a session's opening."""

    method: str
    params: dict[str, Any] | None
    answer: str | None
    """Its digest, or None for a notification."""


class CutOffError(Exception):
    """A call got no answer because the connection failed."""

    def __init__(self, reason: str, *, sent: bool, ended: bool) -> None:
        super().__init__(reason)
        self.sent = sent
        """False if the server is known not to have acted on it."""
        self.ended = ended
        """False if the connection may still serve other calls."""


class WrongOpeningError(ConnectionError):
    """The server may do better with another opening."""

    def __init__(self, reason: str, better: Opening) -> None:
        super().__init__(reason)
        self.better = better


class Transport(Protocol):
    def streams(self, on_end: Callable[[], None]) -> AbstractAsyncContextManager[Any]:
        """The SDK's pair of message streams. `on_end` is for an end that the incoming one does not show."""

    def opened(self) -> tuple[Step, ...]:
        """The session is open, and has its first listing. Returns the steps to it, if a head start can repeat them."""

    def start_failure(self, error: BaseException) -> Exception | None:
        """What an error in opening the session means on this transport, if it means anything particular."""

    async def call_failure(self, error: Exception) -> Exception | None:
        """The same for an error in a call."""
