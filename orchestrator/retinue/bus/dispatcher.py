"""Admits workers, carries out the scheduler's instructions, and hands each message to its task."""

import hmac
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Protocol

import anyio
from anyio.abc import TaskGroup

from retinue.bus.needs import Needs, Offer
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
    def unplaceable(self, needs: Needs) -> None: ...
    def is_between_steps(self) -> bool: ...


class Dispatcher:
    def __init__(self, timeout: float, group: TaskGroup) -> None:
        self.scheduler = Scheduler()
        self.peers: dict[str, Peer] = {}
        self.on_lost: Callable[[str], None] = lambda name: None
        self.first_joined = anyio.Event()
        self.admits_remote = False
        self._timeout = timeout
        self._group = group
        self._by_identity: dict[tuple[Link, bytes], Peer] = {}
        self._clients: dict[str, Client] = {}
        self._instructions: deque[Instruction] = deque()
        group.start_soon(self._tick)

    def attach(self, link: Link, secret: str, *, remote: bool) -> None:
        self.admits_remote |= remote
        self._group.start_soon(link.serve, partial(self._receive_all, link, secret, remote), partial(self._gone, link))

    def submit(self, task: str, client: Client, lane: str, limit: float, needs: Needs) -> None:
        self._clients[task] = client
        self.carry_out(self.scheduler.submitted(task, lane, limit, needs))

    def finish(self, task: str) -> None:
        self._clients.pop(task, None)
        self.carry_out(self.scheduler.finished(task))

    def fail_all(self, reason: str) -> None:
        for client in list(self._clients.values()):
            client.fail(reason)

    def lose(self, name: str, reason: str) -> None:
        if peer := self.peers.pop(name, None):
            del self._by_identity[peer.link, peer.identity]
            peer.send(bus.Refusal(reason=f"it {reason}"))
            self.on_lost(name)
            self.carry_out(self.scheduler.worker_lost(name, f"{name} {reason}"))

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
            case Interrupt(reason=reason):
                client.interrupt(reason)
            case Blame(reason=reason):
                client.fail(f"this task keeps killing its worker, also when it runs alone. Last time, {reason}")

    def _receive_all(self, link: Link, secret: str, remote: bool, parts: list[bytes]) -> None:
        identity, *frames = parts
        try:
            for frame in frames:
                if peer := self._by_identity.get((link, identity)):
                    self._receive(peer, decode(frame))
                else:
                    self._greet(Peer("", identity, link, remote), decode(frame), secret)
        except FrameError as error:
            if peer := self._by_identity.get((link, identity)):
                self.lose(peer.name, f"broke the protocol: {error}")
            else:
                link.send(bus.Refusal(reason=str(error)), identity)

    def _receive(self, peer: Peer, message: bus.Message) -> None:
        peer.silent_ticks = 0
        if isinstance(message, bus.AttemptMessage) and isinstance(message, bus.FromWorker):
            if client := self._clients.get(message.task):
                client.receive(peer, message)
        elif isinstance(message, bus.Heartbeat):
            peer.load = message.load
            if peer.is_remote:
                peer.send(bus.Pulse())
        elif isinstance(message, bus.Draining):
            peer.is_draining = True
            self.carry_out(self.scheduler.worker_drains(peer.name))
        else:
            raise FrameError(f"a worker that has joined may not send '{message.type}'")

    def _greet(self, peer: Peer, hello: bus.Message, secret: str) -> None:
        if not isinstance(hello, bus.Hello):
            raise FrameError("it has not joined, or was given up for lost; it has to greet anew")
        if not hmac.compare_digest(hello.proof.encode(), proof_of(secret, peer.identity).encode()):
            fault = "its join secret is wrong"
        elif hello.version != bus.VERSION:
            fault = f"it speaks protocol {hello.version}, not {bus.VERSION}; run the same release of Retinue on both"
        elif not hello.name or not hello.name.isprintable() or hello.name in self.peers or hello.capacity < 1:
            fault = "it needs a name that no other worker has, and a capacity of at least 1"
        else:
            peer.name = hello.name
            self.peers[peer.name] = self._by_identity[peer.link, peer.identity] = peer
            peer.send(bus.Welcome(timeout=self._timeout))
            self.first_joined.set()
            workspaces = (hello.workspaces or ()) if peer.is_remote else hello.workspaces
            offer = Offer(hello.capacity, frozenset(hello.labels), workspaces)
            self.carry_out(self.scheduler.worker_joined(peer.name, offer))
            return
        peer.send(bus.Refusal(reason=fault, is_final=True))

    def _gone(self, link: Link, identity: bytes) -> None:
        """It has missed a message, so its tasks have to start again from the journal."""
        peer = self._by_identity.get((link, identity))
        if peer and not peer.is_remote:
            self.lose(peer.name, "disconnected")
        elif peer:
            # It may still be running commands. It notices the break within a heartbeat or two, and stops them.
            peer.silent_ticks = max(peer.silent_ticks, int((self._timeout - 1) / bus.HEARTBEAT_SECONDS))

    async def _tick(self) -> None:
        """Silence is counted in ticks, not seconds, so that a pause of this process is not blamed on the workers."""
        while True:
            await anyio.sleep(bus.HEARTBEAT_SECONDS)
            for peer in list(self.peers.values()):
                peer.silent_ticks += 1
                if peer.silent_ticks * bus.HEARTBEAT_SECONDS > self._timeout:
                    self.lose(peer.name, "went silent")
                elif peer.is_draining:
                    self._drain(peer)
                elif peer.is_remote and peer.silent_ticks > 2:
                    peer.send(bus.Probe())  # only a send shows that a connection has closed
            for entry in self.scheduler.unplaced:
                if not any(seat.suits(entry) for seat in self.scheduler.seats.values()):
                    self._clients[entry.task].unplaceable(entry.needs)

    def _drain(self, peer: Peer) -> None:
        tasks = self.scheduler.seats[peer.name].tasks
        for task in [task for task in tasks if self._clients[task].is_between_steps()]:
            self.carry_out(self.scheduler.moves(task, f"{peer.name} is shutting down"))
        if not tasks:
            self.lose(peer.name, "has drained")
