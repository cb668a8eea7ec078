"""A configured server as a source of tools: what it offers, and how tasks share it."""

import re
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskGroup

from retinue.config.loading import Setup
from retinue.config.server import ServerConfig
from retinue.errors import UsageError
from retinue.processes.launcher import Launcher
from retinue.servers.address import SignIn
from retinue.servers.keeper import Keeper
from retinue.servers.listing import ListedTool
from retinue.servers.transport import CutOffError
from retinue.tools.source import UNKNOWN_OUTCOME, Caller, Output
from retinue.toolsets.catalogue import ServerStatus, Tool
from retinue.toolsets.names import name_tools, toolset_of
from retinue_protocol.arguments import ToolError
from retinue_protocol.record import Record

_POLLS = re.compile(r"poll|wait|sleep|watch|progress|(job|task|run|build|operation).*status", re.IGNORECASE)


class Probe(Record):
    error: str | None
    protocol: str | None
    seconds: float
    tools: dict[str, str]
    dropped: dict[str, str]


class Server:
    def __init__(
        self,
        key: str,
        config: ServerConfig,
        prefix: str,
        *,
        setup: Setup,
        launcher: Launcher,
        group: TaskGroup,
        on_change: Callable[[], None],
        workspace: Path,
    ) -> None:
        self.key = key
        self.config = config
        self._prefix = prefix
        self._group = group
        self._new_keeper = partial(Keeper, key, config, setup, launcher)
        self._keeper = self._new_keeper(workspace)
        self._keeper.on_change = on_change
        self._own_instances: dict[tuple[str, str], Keeper] = {}
        self._turns = anyio.Lock() if config.mode == "serial" else nullcontext()
        self._names: dict[str, str] = {}
        self._listed: dict[str, ListedTool] = {}
        self._first_wait_ends: float | None = None
        if config.enabled:
            # Where each task has its own instance, the shared one only lists the tools.
            group.start_soon(partial(self._keeper.keep, once=config.mode == "per_task"))

    def status(self) -> ServerStatus:
        keeper, listing = self._keeper, self._keeper.listing
        if not self.config.enabled or listing is None:
            return ServerStatus(keeper.state if self.config.enabled else "disabled", error=keeper.error)
        dropped = tuple(pair for pair in listing.dropped if self._passes(pair[0]))
        return ServerStatus(keeper.state, True, keeper.error, listing.instructions, listing.protocol, dropped)

    async def probe(self, sign_in: SignIn | None) -> Probe:
        if not self.config.enabled:
            raise UsageError(f"the server '{self.key}' is disabled; set `enabled: true` in its entry")
        if sign_in and not self.config.url:
            raise UsageError(f"the server '{self.key}' is a local command, which takes its keys from `env`")
        if sign_in and (error := await self._keeper.sign_in(sign_in)):
            return Probe(error=error, protocol=None, seconds=0, tools={}, dropped={})
        started = anyio.current_time()
        self._keeper.want()
        with anyio.move_on_after(self.config.connect_timeout):
            await self._keeper.settled()
        status = self.status()
        silence = f"no answer within {self.config.connect_timeout:g} s" if status.state == "connecting" else None
        return Probe(
            error=status.error or silence,
            protocol=status.protocol,
            seconds=anyio.current_time() - started,
            tools={tool.name: tool.description for tool in self.tools()},
            dropped=dict(status.dropped),
        )

    async def prepare(self) -> None:
        """Return once its tools are known, it has failed, or its connect_timeout has passed."""
        if self.config.lazy:
            await self._keeper.recall()
        if self._keeper.listing and self._keeper.state == "idle":
            return
        if self._keeper.state != "connecting" or self._first_wait_ends is None:
            self._first_wait_ends = anyio.current_time() + self.config.connect_timeout
        self._keeper.want()
        # A later run does not wait all over again for a server that has already had its time.
        with anyio.move_on_at(self._first_wait_ends):
            await self._keeper.settled()

    def stop(self) -> None:
        for keeper in (self._keeper, *self._own_instances.values()):
            keeper.scope.cancel()

    def tools(self) -> Iterable[Tool]:
        listing = self._keeper.listing
        self._listed = {tool.name: tool for tool in listing.tools} if listing else {}
        self._names = name_tools(self._prefix, self._listed, self._names)
        return [self._tool(tool) for tool in self._listed.values() if self._passes(tool.name, tool.utility)]

    def _passes(self, name: str, utility: str | None = None) -> bool:
        filters, given = self.config.tools, self._names.get(name, name)
        own = (name, given.removeprefix(self._prefix))

        def matches(globs: tuple[str, ...]) -> bool:
            # The prefix counts only where it is written out, or `m*` would match every tool.
            return any(fnmatchcase(n, glob) for glob in globs for n in ((given, *own) if "__" in glob else own))

        if utility and (switch := "resources" if "resource" in utility else "prompts") in filters.model_fields_set:
            # A listing from the cache may be older than the switch.
            return getattr(filters, switch) and not matches(filters.exclude)
        if not set(filters.include or ()).isdisjoint((given, *own)):
            return True  # only a name without wildcards beats `exclude`
        return (filters.include is None or matches(filters.include)) and not matches(filters.exclude)

    def _tool(self, listed: ListedTool) -> Tool:
        writes = listed.read_only is False or (listed.destructive is True and not listed.read_only)
        return Tool(
            self._names[listed.name],
            toolset_of(self.key),
            listed.description,
            listed.parameters,
            server=self.key,
            original=listed.name,
            read_only=listed.read_only is True,
            repeatable=bool(listed.read_only or listed.idempotent),
            destructive=listed.destructive is True and not listed.read_only,
            ordered=writes or self.config.mode != "shared",
            polls=bool(_POLLS.search(listed.name)),
        )

    async def call(self, tool: Tool, arguments: dict[str, Any], caller: Caller) -> Output:
        listed = self._listed.get(tool.original or "")
        if listed is None:
            raise ToolError(f"the server '{self.key}' no longer has this tool")
        keeper = self._instance_for(caller) if self.config.mode == "per_task" else self._keeper
        connection, repeats = None, 0
        async with self._turns:
            with anyio.move_on_after(self.config.timeout) as clock:
                while True:
                    connection = await keeper.connection()
                    try:
                        output = await connection.call(listed, arguments, caller, clock)
                    except CutOffError as cut:
                        connection, repeats = None, repeats + 1
                        self._check_repeat(tool, cut, repeats)
                    else:
                        keeper.has_served = True
                        return output
        if connection is None:
            raise ToolError(f"the server '{self.key}' did not connect within {self.config.timeout:g} s: {keeper.error}")
        connection.doubt()
        outcome = "" if tool.read_only else f" {UNKNOWN_OUTCOME}"
        raise ToolError(f"the server '{self.key}' did not answer within {self.config.timeout:g} s.{outcome}")

    def _check_repeat(self, tool: Tool, cut: CutOffError, repeats: int) -> None:
        cause = f"the server '{self.key}' did not answer: {cut}."
        if cut.sent and not tool.repeatable:
            raise ToolError(f"{cause} {UNKNOWN_OUTCOME}")
        # The call may be what crashes the server, and everybody shares that server.
        if repeats > (2 if cut.sent else 5):
            raise ToolError(f"{cause} It was tried {repeats} times.")

    def _instance_for(self, caller: Caller) -> Keeper:
        owner = (caller.run_id, caller.task_id)
        if owner not in self._own_instances:
            keeper = self._own_instances[owner] = self._new_keeper(caller.workspace)
            self._group.start_soon(keeper.keep)
            caller.at_end(lambda: self._own_instances.pop(owner).scope.cancel())
        return self._own_instances[owner]
