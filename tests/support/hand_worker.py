"""A worker that a test plays by hand, written from docs/protocol.md with none of Retinue's own code."""

import hmac
import os
from collections import deque

import anyio
import msgpack
import zmq
from zmq.utils import z85


class HandWorker:
    def __init__(self, address, secret):
        self._secret = secret
        self._identity = os.urandom(16).hex().encode()
        self._inbox = deque()
        self.socket = zmq.Context.instance().socket(zmq.DEALER)
        self.socket.linger, self.socket.routing_id = 0, self._identity
        if address.startswith("tcp://"):
            server = z85.encode(hmac.digest(secret.encode(), b"retinue curve server", "sha256"))
            self.socket.curve_publickey, self.socket.curve_secretkey = zmq.curve_keypair()
            self.socket.curve_serverkey = zmq.curve_public(server)
        self.socket.connect(address)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, kind, **fields):
        self.socket.send(msgpack.packb({"type": kind, **fields}))

    def greet(self, **fields):
        proof = hmac.new(self._secret.encode(), self._identity, "sha256").hexdigest()
        self.send(
            "hello", **{"version": 1, "proof": proof, "name": self._identity[:8].decode(), "capacity": 8} | fields
        )

    async def hear(self, *kinds):
        """The next message of one of these kinds."""
        with anyio.fail_after(30):
            while True:
                while self.socket.poll(0):
                    self._inbox += map(msgpack.unpackb, self.socket.recv_multipart())
                while self._inbox:
                    if (message := self._inbox.popleft())["type"] in kinds:
                        return message
                await anyio.sleep(0.01)

    async def take_turn(self, start, **reply):
        attempt = {"task": start["task"], "attempt": start["attempt"]}
        self.send("turn_wanted", **attempt)
        await self.hear("turn_granted")
        self.send("turn_taken", reply=reply, usage={"requests": 1}, **attempt)
        return attempt
