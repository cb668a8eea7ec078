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
from retinue.servers.address import Address, digest
from retinue.servers.head_start import HeadStart
from retinue.servers.identity import CLIENT_INFO
from retinue.servers.listing import Listing, Memory, Visit, remember
from retinue.servers.transport import Opening, Step, Transport, WrongOpeningError

if TYPE_CHECKING:
    from retinue.servers.connection import Connection

# A start that has missed its connect_timeout is given this much longer, since the server can still join.
_LATE_SECONDS = 300


class Session:
    def __init__(
        self, key: str, config: ServerConfig, setup: Setup, launcher: Launcher, address: Address, memory: Memory
    ) -> None:
        self.on_listing: Callable[[Connection | None, Listing], None] = lambda *_: None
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
        async def publish(listing: Listing, steps: tuple[Step, ...] | None = None) -> None:
            self.on_listing(connection, listing)
            await self._remember(listing, steps, opening)

        address, process, connected = self._address, None, False
        try:
            async with AsyncExitStack() as stack:
                if address.command:
                    popen = self._launcher.start(address.command, address.environment, address.cwd)
                    process = await stack.enter_async_context(adopt(popen, self._launcher))
                transport = await (self._local(process, opening) if process else self._remote(opening))
                from retinue.servers.connection import Connection

                connection = Connection(self._key, self._config, address.roots, transport, opening)
                with anyio.fail_after(self._config.connect_timeout + _LATE_SECONDS) as clock:
                    async with connection.open() as listing:
                        clock.deadline, connected = math.inf, True
                        await publish(listing, transport.opened())
                        if not once:
                            await connection.serve(publish, legacy=listing.legacy)
                            self.on_loss()
        except Exception as error:
            if not connected:
                raise _failure(innermost(error), process) from None
            if not once:
                self.on_loss()

    async def _local(self, process: Process, opening: Opening) -> Transport:
        """The server boots while the SDK loads."""
        head_start, visit = HeadStart(process), self._memory.visit

        async def look_ahead() -> None:
            is_usable = visit and visit.steps and visit.seal == self._seal(visit.listing, visit.steps, opening)
            if visit and is_usable and await head_start.finds_the_same(visit.steps):
                self.on_listing(None, visit.listing)

        async with anyio.create_task_group() as group:
            group.start_soon(look_ahead)
            await _load("stdio")
            group.cancel()
        if process.exited.is_set() and not head_start.sent:
            raise ConnectionError("it ended before it answered")
        from retinue.servers.stdio import Stdio

        return Stdio(process, opening, head_start)

    async def _remote(self, opening: Opening) -> Transport:
        """Only a server with a URL pays for HTTP and OAuth."""
        await _load("remote")
        from retinue.servers.remote import Remote

        return Remote(self._key, self._address, opening)

    async def _remember(self, listing: Listing, steps: tuple[Step, ...] | None, opening: Opening) -> None:
        """`steps` is None for a listing that was refreshed."""
        if steps is None and self._memory.visit and self._memory.visit.listing == listing:
            return
        opening = "sse" if opening == "sse" else "handshake" if listing.legacy else "probe"
        visit = Visit(listing=listing, steps=steps or (), seal=self._seal(listing, steps or (), opening))
        if self._memory != (visit, opening):
            self._memory = Memory(visit, opening)
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(remember, self._home, self._address, visit, opening)

    def _seal(self, listing: Listing, steps: tuple[Step, ...], opening: Opening) -> str:
        settings = (CLIENT_INFO, opening, self._config.tools, self._config.elicitation, self._address.roots)
        return digest(listing, steps, settings)


async def _load(transport: str) -> None:
    """Import the SDK and a transport. A run that ends without a call does not wait for it."""
    names = [f"retinue.servers.{name}" for name in ("connection", transport)]
    await anyio.to_thread.run_sync(lambda: [import_module(name) for name in names], abandon_on_cancel=True)


def _failure(cause: BaseException, process: Process | None) -> Exception:
    if isinstance(cause, ConfigError):
        return cause
    text = str(cause) or "it never answered"
    if process:
        text = f"{text}; it {process.ending()}{process.last_words()}"
    return WrongOpeningError(text, cause.better) if isinstance(cause, WrongOpeningError) else ConnectionError(text)
