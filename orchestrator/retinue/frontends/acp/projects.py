"""An orchestrator for each folder that has a session, so that a configured server works on the session's project."""

from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import anyio.to_thread
from anyio.abc import TaskGroup, TaskStatus

from retinue import Orchestrator


class Projects:
    def __init__(self, first: Orchestrator, make: Callable[[Path], Orchestrator], group: TaskGroup) -> None:
        """`first` is open, and its workspace is the command's folder."""
        self.first = first
        self._make = make
        self._group = group
        self._folder = Path.cwd()
        self._open: dict[Path, tuple[Orchestrator, anyio.Event]] = {}
        self._sessions = Counter[Path]()

    @asynccontextmanager
    async def at(self, cwd: str) -> AsyncIterator[Orchestrator]:
        """One caller enters at a time. The last to leave a folder ends its servers and workers."""
        folder = Path(await anyio.Path(cwd).resolve())
        if folder == self._folder or not any(server.enabled for server in self.first.config.mcp_servers.values()):
            yield self.first
            return
        if folder not in self._open:
            orchestrator, left = await anyio.to_thread.run_sync(self._make, folder), anyio.Event()
            await self._group.start(_keep, orchestrator, left)
            self._open[folder] = orchestrator, left
        self._sessions[folder] += 1
        try:
            yield self._open[folder][0]
        finally:
            self._sessions -= Counter([folder])
            if folder not in self._sessions:
                self._open.pop(folder)[1].set()


async def _keep(orchestrator: Orchestrator, left: anyio.Event, *, task_status: TaskStatus[None]) -> None:
    async with orchestrator:
        task_status.started()
        await left.wait()
