"""The socket that both ends of the bus use."""

import asyncio
import hmac
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

import anyio.lowlevel
import zmq

from retinue_protocol.codec import MAX_FRAME_BYTES, encode
from retinue_protocol.messages import Message

_BURST = 64
# As plain numbers, since arithmetic on flag enums is slow.
_READABLE = int(zmq.POLLIN)
_MORE = int(zmq.SNDMORE | zmq.NOBLOCK)


def proof_of(secret: str, identity: bytes) -> str:
    """Shows that the holder of this routing id knows the secret, without sending the secret."""
    return hmac.new(secret.encode(), identity, "sha256").hexdigest()


class Link:
    """What is sent to one peer in one turn of the event loop travels as one ZeroMQ message, a frame for each."""

    def __init__(self, socket: "zmq.Socket[bytes]") -> None:
        self._socket = socket
        self._outbox: dict[bytes, list[bytes]] = {}
        self._work = asyncio.Event()

    def send(self, message: Message, to: bytes = b"") -> None:
        """Never waits and never drops: the message goes out, or `serve` reports that its peer is gone."""
        self._outbox.setdefault(to, []).append(encode(message))
        self._work.set()

    async def serve(self, receive: Callable[[list[bytes]], None], gone: Callable[[bytes], None]) -> NoReturn:
        """Move frames both ways. It costs far less than `zmq.asyncio`, and cancelling it loses nothing."""
        loop = asyncio.get_running_loop()
        loop.add_reader(self._socket.fileno(), self._work.set)
        try:
            while True:
                self._work.clear()
                self._flush(gone)
                # The descriptor signals only a change, and sending may have used that up. So always look.
                for _ in range(_BURST):
                    if not self._socket.getsockopt(zmq.EVENTS) & _READABLE:  # type: ignore[operator]
                        break
                    receive(self._socket.recv_multipart(zmq.NOBLOCK))
                else:
                    self._work.set()
                await (anyio.lowlevel.checkpoint() if self._work.is_set() else self._work.wait())
        finally:
            loop.remove_reader(self._socket.fileno())

    def _flush(self, gone: Callable[[bytes], None]) -> None:
        outbox, self._outbox = self._outbox, {}
        for peer, frames in outbox.items():
            *first, last = [peer, *frames] if peer else frames
            try:
                for frame in first:
                    self._socket.send(frame, _MORE)
                self._socket.send(last, zmq.NOBLOCK)
            except zmq.ZMQError:
                gone(peer)


@contextmanager
def _open(kind: int) -> "Iterator[zmq.Socket[bytes]]":
    with zmq.Context() as context, context.socket(kind) as socket:
        socket.linger = 0
        socket.maxmsgsize = MAX_FRAME_BYTES
        # At its high-water mark a ROUTER drops messages. The protocol bounds the queues instead:
        # an attempt waits for an answer before it asks again.
        socket.hwm = 0
        yield socket


@contextmanager
def listen(address: str) -> Iterator[Link]:
    with _open(zmq.ROUTER) as socket:
        socket.router_mandatory = True
        socket.bind(address)
        yield Link(socket)


@contextmanager
def dial(address: str, identity: bytes) -> Iterator[Link]:
    with _open(zmq.DEALER) as socket:
        socket.routing_id = identity
        # The first worker is started before the orchestrator listens.
        socket.reconnect_ivl = 2
        socket.reconnect_ivl_max = 50
        socket.connect(address)
        yield Link(socket)
