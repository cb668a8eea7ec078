"""Every source of tools that an orchestrator has, and the live catalogue that they add up to."""

from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from retinue.config.loading import Setup
from retinue.config.server import ServerConfig
from retinue.errors import UsageError, suggestion
from retinue.processes.launcher import Launcher
from retinue.servers.server import Server
from retinue.tools.functions import Functions
from retinue.tools.source import Source
from retinue.toolsets.catalogue import Catalogue, Tool
from retinue.toolsets.names import tool_prefixes

_HOOKED = "Retinue can't run the hook that guards it; move that hook's rules from hooks.pre_tool_call to approvals.deny"


class Toolbox:
    def __init__(
        self, setup: Setup, launcher: Launcher, group: TaskGroup, built_in: Source, functions: Functions
    ) -> None:
        self._setup = setup
        self._launcher = launcher
        self._group = group
        self._built_in = built_in
        self._functions = functions
        self._under: Toolbox | None = None
        self._own: dict[str, Server] = {}
        self._prefixes = tool_prefixes(setup.config.mcp_servers)
        self._catalogue: Catalogue | None = None
        self._built_on: Catalogue | None = None
        functions.on_change = self._changed
        for key, config in setup.config.mcp_servers.items():
            self._create(key, config, setup.workspace)

    def overlay(self) -> "Toolbox":
        """A toolbox that has all of this one, and whose added servers nobody else sees."""
        over = copy(self)
        over._under, over._own, over._prefixes, over._catalogue = self, {}, {}, None
        return over

    @property
    def servers(self) -> dict[str, Server]:
        return self._under.servers | self._own if self._under else self._own

    @property
    def private_servers(self) -> list[str]:
        return list(self._own) if self._under else []

    @property
    def catalogue(self) -> Catalogue:
        """A snapshot. It is a new object whenever anything has changed."""
        under = self._under.catalogue if self._under else None
        if self._catalogue is None or under is not self._built_on:
            servers = self.servers
            sources: list[Source] = [*servers.values(), self._functions, self._built_in]
            self._built_on = under
            self._catalogue = Catalogue(
                {tool.name: self._gated(tool) for source in sources for tool in source.tools()},
                {key: server.status() for key, server in servers.items()},
                frozenset(tool.toolset for tool in self._functions.tools()),
                {**(under.prefixes if under else {}), **self._prefixes},
            )
        return self._catalogue

    def _gated(self, tool: Tool) -> Tool:
        return replace(tool, unavailable=_HOOKED) if self._setup.config.hooks.guard(tool.name) else tool

    def source_of(self, tool: Tool) -> Source:
        if tool.server:
            return self.server(tool.server)
        return self._functions if tool.name in self._functions else self._built_in

    def server(self, name: str) -> Server:
        servers = self.servers
        if server := servers.get(name) or servers.get(name.removeprefix("mcp-")):
            return server
        raise UsageError(f"there is no server '{name}'{suggestion(name, list(servers)) or '; see `retinue mcp list`'}")

    async def prepare(self, keys: Iterable[str]) -> None:
        await anyio.gather(*(self.server(key).prepare() for key in keys))

    def add(self, key: str, config: ServerConfig, workspace: Path) -> None:
        others = {name: prefix for name, prefix in self.catalogue.prefixes.items() if name != key}
        prefix = tool_prefixes([*others, key])[key]
        if key in self._own or prefix in others.values():
            raise UsageError(f"there is already a server that is named '{key}', or just like it; choose another name")
        self._prefixes[key] = prefix
        self._create(key, config, workspace)

    def remove(self, name: str) -> None:
        key = self.server(name).key
        self._own.pop(key).stop()
        del self._prefixes[key]
        self._changed()

    def _create(self, key: str, config: ServerConfig, workspace: Path) -> None:
        self._own[key] = Server(
            key,
            config,
            self._prefixes[key],
            setup=self._setup,
            launcher=self._launcher,
            group=self._group,
            on_change=self._changed,
            workspace=workspace,
        )
        self._changed()

    def _changed(self) -> None:
        self._catalogue = None
