"""The socket that both ends of the bus use."""

import asyncio
import hmac
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NoReturn

import anyio.lowlevel
import zmq
from zmq.utils import z85

from retinue_protocol.codec import MAX_FRAME_BYTES, encode
from retinue_protocol.messages import Message

SHORTEST_SECRET = 20
_BURST = 64
# As plain numbers, since arithmetic on flag enums is slow.
_READABLE = int(zmq.POLLIN)
_MORE = int(zmq.SNDMORE | zmq.NOBLOCK)


def proof_of(secret: str, identity: bytes) -> str:
    """Shows that the holder of this routing id knows the secret, without sending the secret."""
    return hmac.new(secret.encode(), identity, "sha256").hexdigest()


class AddressError(Exception):
    """The address can't be used."""


class Link:
    """What is sent to one peer in one turn of the event loop travels as one ZeroMQ message, a frame for each."""

    def __init__(self, socket: "zmq.Socket[bytes]", monitor: "zmq.Socket[bytes] | None" = None) -> None:
        self._monitor = monitor
        self._socket = socket
        self._outbox: dict[bytes, list[bytes]] = {}
        self._work = asyncio.Event()

    @property
    def address(self) -> str:
        return self._socket.getsockopt_string(zmq.LAST_ENDPOINT)

    def handshake_failed(self) -> bool:
        """Whether something answered at the address, and no encrypted connection came of it."""
        seen = set()
        while self._monitor and self._monitor.poll(0):
            seen.add(int.from_bytes(self._monitor.recv_multipart()[0][:2], sys.byteorder))
        return zmq.EVENT_CONNECTED in seen and zmq.EVENT_HANDSHAKE_SUCCEEDED not in seen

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


def _server_keys(secret: str) -> tuple[bytes, bytes]:
    """Only a holder of the join secret can be the server, or even name its key to open a connection."""
    private = z85.encode(hmac.digest(secret.encode(), b"retinue curve server", "sha256"))
    return zmq.curve_public(private), private


@contextmanager
def listen(address: str, secret: str | None = None) -> Iterator[Link]:
    """With a secret, everything is encrypted."""
    with _open(zmq.ROUTER) as socket:
        socket.router_mandatory = True
        if secret:
            socket.curve_server, socket.curve_secretkey = True, _server_keys(secret)[1]
        try:
            socket.bind(address)
        except zmq.ZMQError as error:
            raise AddressError(f"can't listen on {address}: {zmq.strerror(error.errno or 0)}") from None
        yield Link(socket)


@contextmanager
def dial(address: str, identity: bytes, secret: str | None = None) -> Iterator[Link]:
    with _open(zmq.DEALER) as socket, ExitStack() as stack:
        socket.routing_id = identity
        monitor = None
        if secret:
            socket.curve_publickey, socket.curve_secretkey = zmq.curve_keypair()
            socket.curve_serverkey = _server_keys(secret)[0]
            # A connection that healed by itself would have lost messages unnoticed. The worker joins anew instead.
            socket.reconnect_ivl = -1
            monitor = stack.enter_context(socket.get_monitor_socket())
            stack.callback(socket.disable_monitor)
        else:
            # The first worker is started before the orchestrator listens.
            socket.reconnect_ivl, socket.reconnect_ivl_max = 2, 50
        try:
            socket.connect(address)
        except zmq.ZMQError:
            raise AddressError(f"{address} is not an address such as tcp://orchestrator:7411") from None
        yield Link(socket, monitor)
