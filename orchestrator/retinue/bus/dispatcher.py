"""Admits workers, carries out the scheduler's instructions, and hands each message to its task."""

import hmac
from collections import deque
from collections.abc import Callable
from typing import Protocol

import anyio
from anyio.abc import TaskGroup

from retinue.bus.peer import Peer
from retinue.bus.scheduler import Begin, Blame, Instruction, Interrupt, Scheduler, Wake
from retinue_protocol import messages as bus
from retinue_protocol.codec import FrameError, decode
from retinue_protocol.link import Link, proof_of


class Client(Protocol):
    """A task, as far as the bus is concerned."""

    def begin(self, peer: Peer) -> None: ...
    def wake(self) -> None: ...
    def interrupt(self, reason: str) -> None: ...
    def fail(self, reason: str) -> None: ...
    def receive(self, peer: Peer, message: bus.AttemptMessage) -> None: ...


class Dispatcher:
    def __init__(self, link: Link, secret: str, timeout: float, group: TaskGroup) -> None:
        self.scheduler = Scheduler()
        self.peers: dict[str, Peer] = {}
        self.on_lost: Callable[[str], None] = lambda name: None
        self.first_joined = anyio.Event()
        self._link = link
        self._secret = secret
        self._timeout = timeout
        self._by_identity: dict[bytes, Peer] = {}
        self._clients: dict[str, Client] = {}
        self._instructions: deque[Instruction] = deque()
        self._loss = ""
        group.start_soon(link.serve, self._receive_all, self._gone)
        group.start_soon(self._miss_heartbeats)

    def submit(self, task: str, client: Client, lane: str, limit: float) -> None:
        self._clients[task] = client
        self.carry_out(self.scheduler.submitted(task, lane, limit))

    def finish(self, task: str) -> None:
        self._clients.pop(task, None)
        self.carry_out(self.scheduler.finished(task))

    def fail_all(self, reason: str) -> None:
        for client in list(self._clients.values()):
            client.fail(reason)

    def lose(self, name: str, reason: str) -> None:
        if peer := self.peers.pop(name, None):
            del self._by_identity[peer.identity]
            self._refuse(peer.identity, reason)
            self._loss = f"{name} {reason}"
            self.on_lost(name)
            self.carry_out(self.scheduler.worker_lost(name))

    def carry_out(self, instructions: list[Instruction]) -> None:
        # An instruction may lead to more. They wait their turn, so that tasks hear them in the scheduler's order.
        already_at_it = bool(self._instructions)
        self._instructions += instructions
        while self._instructions and not already_at_it:
            self._follow(self._instructions[0])
            self._instructions.popleft()

    def _follow(self, instruction: Instruction) -> None:
        if (client := self._clients.get(instruction.task)) is None:
            return
        match instruction:
            case Begin(worker=worker):
                client.begin(self.peers[worker])
            case Wake():
                client.wake()
            case Interrupt():
                client.interrupt(self._loss)
            case Blame():
                client.fail(f"this task keeps killing its worker, also when it runs alone. Last time, {self._loss}")

    def _receive_all(self, parts: list[bytes]) -> None:
        identity, *frames = parts
        try:
            for frame in frames:
                self._receive(identity, decode(frame))
        except FrameError as error:
            if peer := self._by_identity.get(identity):
                self.lose(peer.name, f"broke the protocol: {error}")
            else:
                self._refuse(identity, str(error))

    def _receive(self, identity: bytes, message: bus.Message) -> None:
        peer = self._by_identity.get(identity)
        if peer is None:
            self._greet(identity, message)
        elif isinstance(message, bus.Heartbeat):
            peer.silent_ticks, peer.load = 0, message.load
        elif isinstance(message, bus.AttemptMessage) and isinstance(message, bus.FromWorker):
            peer.silent_ticks = 0
            if client := self._clients.get(message.task):
                client.receive(peer, message)
        else:
            raise FrameError(f"a worker that has joined may not send '{message.type}'")

    def _greet(self, identity: bytes, hello: bus.Message) -> None:
        if not isinstance(hello, bus.Hello):
            raise FrameError("it has not joined, or was given up for lost; it has to greet anew")
        if not hmac.compare_digest(hello.proof.encode(), proof_of(self._secret, identity).encode()):
            self._refuse(identity, "its join secret is wrong")
        elif hello.version != bus.VERSION:
            versions = f"it speaks protocol {hello.version} and the orchestrator speaks {bus.VERSION}"
            self._refuse(identity, f"{versions}; run the same release of Retinue on both")
        elif not hello.name or hello.name in self.peers or hello.capacity < 1:
            self._refuse(identity, "it needs a name that no other worker has, and a capacity of at least 1")
        else:
            peer = self.peers[hello.name] = self._by_identity[identity] = Peer(hello.name, identity, self._link)
            peer.send(bus.Welcome())
            self.first_joined.set()
            self.carry_out(self.scheduler.worker_joined(peer.name, hello.capacity))

    def _gone(self, identity: bytes) -> None:
        """It has missed a message, so its tasks have to start again from the journal."""
        if peer := self._by_identity.get(identity):
            self.lose(peer.name, "disconnected")

    def _refuse(self, identity: bytes, reason: str) -> None:
        self._link.send(bus.Refusal(reason=reason), identity)

    async def _miss_heartbeats(self) -> None:
        """Counts ticks, not seconds, so that a pause of this process is not blamed on the workers."""
        while True:
            await anyio.sleep(bus.HEARTBEAT_SECONDS)
            for peer in list(self.peers.values()):
                peer.silent_ticks += 1
                if peer.silent_ticks * bus.HEARTBEAT_SECONDS > self._timeout:
                    self.lose(peer.name, f"sent no heartbeat for {self._timeout:g} s")
