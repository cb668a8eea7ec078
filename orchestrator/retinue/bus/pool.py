"""The worker processes on this machine: one at first, more while they stay busy, and new ones for those that die."""

import os
import signal

import anyio
from anyio.abc import TaskGroup

from retinue.bus.dispatcher import Dispatcher
from retinue.processes.launcher import Launcher
from retinue.processes.process import Process, adopt
from retinue_protocol.messages import HEARTBEAT_SECONDS

_BUSY_LOAD = 0.85
_BUSY_TICKS = 4
_JOIN_SECONDS = 60
_MAX_FAILED_STARTS = 4
_FREE_RESTARTS = 5
_STEADY_SECONDS = 5


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Pool:
    def __init__(self, launcher: Launcher, dispatcher: Dispatcher, fixed: int | None, group: TaskGroup) -> None:
        self._launcher = launcher
        self._dispatcher = dispatcher
        self._fixed = fixed
        self._group = group
        self._size = 0
        self._processes: dict[str, Process] = {}
        dispatcher.on_lost = self._kill

    @property
    def is_off(self) -> bool:
        return self._fixed == 0

    def start(self) -> None:
        """Called when a run needs workers, so that a command which runs no task starts none."""
        if not self._size and not self.is_off:
            self._group.start_soon(self._grow_while_busy)
            for _ in range(self._fixed or 1):
                self._add()

    def _add(self) -> None:
        self._size += 1
        self._group.start_soon(self._keep_one)

    def _kill(self, name: str) -> None:
        """Before its tasks move: a frozen worker that thawed would carry on with them."""
        if process := self._processes.pop(name, None):
            process.signal(signal.SIGKILL)

    async def _keep_one(self) -> None:
        short_lives = failed_starts = 0
        while True:
            born = anyio.current_time()
            fault = await self._run_one()
            short_lives = short_lives + 1 if anyio.current_time() - born < _STEADY_SECONDS else 0
            failed_starts = failed_starts + 1 if fault else 0
            if failed_starts >= _MAX_FAILED_STARTS:
                if not self._dispatcher.peers and not self._dispatcher.admits_remote:
                    self._dispatcher.fail_all(f"no worker could be started: {fault}")
                # Restarts are bounded: try again only when there is new work.
                await anyio.sleep(HEARTBEAT_SECONDS)
                while not self._dispatcher.scheduler.unplaced:  # noqa: ASYNC110
                    await anyio.sleep(HEARTBEAT_SECONDS)
                failed_starts = short_lives = 0
            elif short_lives > _FREE_RESTARTS:
                await anyio.sleep(min(0.05 * 2 ** min(short_lives - _FREE_RESTARTS, 8), 2))

    async def _run_one(self) -> str | None:
        """Run a worker until it exits. Returns what went wrong if it could not start."""
        try:
            name, popen = self._launcher.start_worker()
        except OSError as error:
            return str(error)
        async with adopt(popen, self._launcher) as process:
            self._processes[name] = process
            with anyio.move_on_after(_JOIN_SECONDS):
                await process.exited.wait()
            if name not in self._dispatcher.peers:
                process.signal(signal.SIGKILL)
            await process.exited.wait()
        self._dispatcher.lose(name, process.ending() + process.last_words())
        # Only a worker that had joined can have been lost.
        joined = self._processes.pop(name, None) is None
        return None if joined else f"{name} {process.ending()}{process.last_words()}"

    async def _grow_while_busy(self) -> None:
        busy_ticks, scheduler = 0, self._dispatcher.scheduler
        while not self._fixed and self._size < core_count():
            await anyio.sleep(HEARTBEAT_SECONDS)
            peers = [peer for name, peer in self._dispatcher.peers.items() if name in self._processes]
            all_joined = len(peers) == self._size
            # One task can't be spread over two workers, however hard it works.
            busy = all(peer.load > _BUSY_LOAD and scheduler.seats[peer.name].running > 1 for peer in peers)
            busy_ticks = busy_ticks + 1 if all_joined and busy else 0
            if busy_ticks >= _BUSY_TICKS or (
                all_joined and any(not entry.needs.labels for entry in scheduler.unplaced)
            ):
                busy_ticks = 0
                self._add()
