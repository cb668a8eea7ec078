"""Every source of tools that an orchestrator has, and the live catalogue that they add up to."""

from collections.abc import Iterable
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from retinue.config.loading import Setup
from retinue.config.server import ServerConfig
from retinue.processes.launcher import Launcher
from retinue.servers.server import Server
from retinue.tools.functions import Functions
from retinue.tools.source import Source
from retinue.toolsets.catalogue import Catalogue, Tool
from retinue.toolsets.names import tool_prefixes


class Toolbox:
    def __init__(
        self, setup: Setup, launcher: Launcher, group: TaskGroup, built_in: Source, functions: Functions
    ) -> None:
        self.servers: dict[str, Server] = {}
        self._setup = setup
        self._launcher = launcher
        self._group = group
        self._built_in = built_in
        self._functions = functions
        self._catalogue: Catalogue | None = None
        functions.on_change = self._changed
        prefixes = tool_prefixes(setup.config.mcp_servers)
        for key, config in setup.config.mcp_servers.items():
            self._add(key, config, prefixes[key], setup.workspace)

    @property
    def catalogue(self) -> Catalogue:
        """A snapshot. It is a new object whenever anything has changed."""
        if self._catalogue is None:
            sources: list[Source] = [*self.servers.values(), self._functions, self._built_in]
            self._catalogue = Catalogue(
                {tool.name: tool for source in sources for tool in source.tools()},
                {key: server.status() for key, server in self.servers.items()},
                frozenset(tool.toolset for tool in self._functions.tools()),
            )
        return self._catalogue

    def source_of(self, tool: Tool) -> Source:
        if tool.server:
            return self.servers[tool.server]
        return self._functions if tool.name in self._functions else self._built_in

    async def prepare(self, servers: Iterable[str]) -> None:
        await anyio.gather(*(self.servers[key].prepare() for key in servers))

    def _add(self, key: str, config: ServerConfig, prefix: str, workspace: Path) -> None:
        self.servers[key] = Server(
            key,
            config,
            prefix,
            setup=self._setup,
            launcher=self._launcher,
            group=self._group,
            on_change=self._changed,
            workspace=workspace,
        )
        self._changed()

    def _changed(self) -> None:
        self._catalogue = None
