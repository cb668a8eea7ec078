"""One life of a server: start it or dial it, in whichever way it understands, and serve until it is lost."""

import math
from collections.abc import Callable
from contextlib import AsyncExitStack
from importlib import import_module
from typing import TYPE_CHECKING

import anyio
import anyio.to_thread

from retinue.config.loading import Setup
from retinue.config.server import ServerConfig
from retinue.errors import ConfigError, innermost
from retinue.processes.launcher import Launcher
from retinue.processes.process import Process, adopt
from retinue.servers.address import Address
from retinue.servers.listing import Listing, Memory, remember
from retinue.servers.transport import Opening, WrongOpeningError

if TYPE_CHECKING:
    from retinue.servers.connection import Connection

# A start that has missed its connect_timeout is given this much longer, since the server can still join.
_LATE_SECONDS = 300


class Session:
    def __init__(
        self, key: str, config: ServerConfig, setup: Setup, launcher: Launcher, address: Address, memory: Memory
    ) -> None:
        self.on_listing: Callable[[Connection, Listing], None] = lambda *_: None
        self.on_loss: Callable[[], None] = lambda: None
        self._key = key
        self._config = config
        self._home = setup.home
        self._launcher = launcher
        self._address = address
        self._memory = memory

    async def live(self, *, once: bool) -> None:
        """Return when the connection is lost, or with `once` when it has listed. Raises if there never was one."""
        untried, errors = self._openings(), []
        opening = self._memory.opening if self._memory.opening in untried else untried[0]
        while opening in untried:
            untried.remove(opening)
            try:
                return await self._connect(opening, once)
            except WrongOpeningError as error:
                errors.append(error)
                opening = error.better
        raise errors[0]

    def _openings(self) -> list[Opening]:
        if self._address.url and self._config.transport == "sse":
            return ["sse"]
        by_protocol: dict[str, list[Opening]] = {"stateless": ["probe"], "legacy": ["handshake"]}
        may_be_sse = self._address.url and self._config.transport is None
        by_protocol["auto"] = ["probe", "handshake", "sse"] if may_be_sse else ["probe", "handshake"]
        return by_protocol[self._config.protocol]

    async def _connect(self, opening: Opening, once: bool) -> None:
        async def publish(listing: Listing) -> None:
            self.on_listing(connection, listing)
            next_opening: Opening = "sse" if opening == "sse" else "handshake" if listing.legacy else "probe"
            if self._memory != (listing, next_opening):
                self._memory = Memory(listing, next_opening)
                with anyio.CancelScope(shield=True):
                    await anyio.to_thread.run_sync(remember, self._home, address, listing, next_opening)

        address, process, connected = self._address, None, False
        try:
            async with AsyncExitStack() as stack:
                if address.command:
                    popen = self._launcher.start(address.command, address.environment, address.cwd)
                    process = await stack.enter_async_context(adopt(popen, self._launcher))
                connection = await self._new_connection(process, opening)
                with anyio.fail_after(self._config.connect_timeout + _LATE_SECONDS) as clock:
                    async with connection.open() as listing:
                        clock.deadline, connected = math.inf, True
                        await publish(listing)
                        if not once:
                            await connection.serve(publish, legacy=listing.legacy)
                            self.on_loss()
        except Exception as error:
            if not connected:
                raise _failure(innermost(error), process) from None
            if not once:
                self.on_loss()

    async def _new_connection(self, process: Process | None, opening: Opening) -> "Connection":
        # The server boots while the SDK loads. Only a server with a URL pays for HTTP and OAuth.
        names = ("connection", "stdio" if process else "remote")
        sdk, way = await anyio.to_thread.run_sync(lambda: [import_module(f"retinue.servers.{name}") for name in names])
        if process and process.exited.is_set():
            raise ConnectionError("it ended before it answered")
        transport = way.Stdio(process, opening) if process else way.Remote(self._key, self._address, opening)
        connection: Connection = sdk.Connection(self._key, self._config, self._address.roots, transport, opening)
        return connection


def _failure(cause: BaseException, process: Process | None) -> Exception:
    if isinstance(cause, ConfigError):
        return cause
    text = str(cause) or "it never answered"
    if process:
        text = f"{text}; it {process.ending()}{process.last_words()}"
    return WrongOpeningError(text, cause.better) if isinstance(cause, WrongOpeningError) else ConnectionError(text)
