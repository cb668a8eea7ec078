"""Keeps one instance of a server connected. It alone opens and closes the connection; calls only borrow it."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import anyio
import anyio.to_thread

from retinue.config.loading import Setup
from retinue.config.server import ServerConfig
from retinue.errors import ConfigError, innermost
from retinue.processes.launcher import Launcher
from retinue.processes.process import Process, adopt
from retinue.servers.address import Address, SignIn, address_of
from retinue.servers.faults import WrongEraError
from retinue.servers.listing import Listing, recall, remember
from retinue_protocol.arguments import ToolError

if TYPE_CHECKING:
    from retinue.servers.connection import Connection

_TRIES = 6
_STEADY_SECONDS = 10
# A start that has missed its connect_timeout is given this much longer, since the server can still join.
_LATE_SECONDS = 300


class Keeper:
    def __init__(self, key: str, config: ServerConfig, setup: Setup, launcher: Launcher, workspace: Path) -> None:
        self.state: Literal["idle", "connecting", "ready", "failed"] = "idle"
        self.error: str | None = None
        self.listing: Listing | None = None
        self.on_change: Callable[[], None] = lambda: None
        self.sign_in: SignIn | None = None
        self.scope = anyio.CancelScope()
        self._key = key
        self._config = config
        self._setup = setup
        self._launcher = launcher
        self._workspace = workspace
        self._connection: Connection | None = None
        self._remembered: Listing | None = None
        self._changed = anyio.Event()
        self._wanted = anyio.Event()
        self._resting = True
        self._served = False

    def want(self) -> None:
        """Start it, or start it again if it was given up on."""
        if self._resting:
            self._resting = False
            self._set("connecting", self.error)
            self._wanted.set()

    async def recall(self) -> None:
        """Learn what it offered last time, without starting it."""
        try:
            self.listing = self.listing or (await anyio.to_thread.run_sync(self._locate))[1]
        except ConfigError:
            return  # starting it will say why
        self.on_change()

    async def settled(self) -> None:
        while self.state == "connecting":
            await self._changed.wait()

    async def connection(self) -> "Connection":
        self.want()
        while self._connection is None or self._connection.lost:
            if self._resting:
                raise ToolError(f"the server '{self._key}' is down: {self.error}")
            await self._changed.wait()
        return self._connection

    def served(self) -> None:
        self._served = True

    async def keep(self, *, once: bool = False) -> None:
        """With `once`, stop as soon as it has listed its tools."""
        with self.scope:
            while True:
                await self._wanted.wait()
                await self._keep_trying(once)
                self._wanted, self._resting = anyio.Event(), True
                self._set("failed" if self.error else "idle", self.error)

    async def _keep_trying(self, once: bool) -> None:
        failures = short_lives = 0
        while failures < _TRIES:
            started, self._served = anyio.current_time(), False
            try:
                await self._live(once)
            except ConfigError as error:  # trying again would change nothing
                self.error = self._setup.variables.hide_all(str(error))
                return
            except OSError as error:
                failures += 1
                # A first start that fails is reported at once. A server that has worked is waited for.
                has_worked = self._connection is not None
                self._set("connecting" if has_worked else "failed", self._setup.variables.hide_all(str(error)))
                if failures < _TRIES:
                    await anyio.sleep((0.25 if has_worked else 1) * 2 ** (failures - 1))
                continue
            if once:
                return
            is_steady = self._served or anyio.current_time() - started > _STEADY_SECONDS
            failures, short_lives = 0, 0 if is_steady else short_lives + 1
            await anyio.sleep(min(0.1 * (2 ** min(short_lives, 9) - 1), 30))

    async def _live(self, once: bool) -> None:
        """Connect, and return when the connection is lost. Raises if there never was one."""
        address, remembered = await anyio.to_thread.run_sync(self._locate)
        self._remembered, forced = remembered, self._config.protocol
        legacy = forced == "legacy" or (forced == "auto" and remembered is not None and remembered.legacy)
        try:
            await self._session(address, legacy, once)
        except WrongEraError:
            if forced != "auto":
                raise
            await self._session(address, not legacy, once)

    def _locate(self) -> tuple[Address, Listing | None]:
        address = address_of(self._key, self._config, self._setup, self._workspace, self.sign_in)
        return address, recall(self._setup.home, address.fingerprint)

    async def _session(self, address: Address, legacy: bool, once: bool) -> None:
        async def publish(listing: Listing) -> None:
            self.listing = listing
            self._set("ready", None)
            if listing != self._remembered:
                self._remembered = listing
                with anyio.CancelScope(shield=True):
                    await anyio.to_thread.run_sync(remember, self._setup.home, address.fingerprint, listing)

        process, connected = None, False
        try:
            async with AsyncExitStack() as stack:
                if address.command:
                    popen = self._launcher.start(address.command, address.environment, address.cwd)
                    process = await stack.enter_async_context(adopt(popen, self._launcher))
                # The server boots while the SDK loads.
                sdk = await anyio.to_thread.run_sync(import_module, "retinue.servers.connection")
                if process and process.exited.is_set():
                    raise ConnectionError("it ended at once")
                connection: Connection = sdk.Connection(self._key, self._config, address)
                with anyio.fail_after(self._config.connect_timeout + _LATE_SECONDS) as clock:
                    async with connection.open(process, legacy=legacy) as listing:
                        clock.deadline, connected, self._connection = float("inf"), True, connection
                        await publish(listing)
                        if not once:
                            await connection.serve(publish, legacy=listing.legacy)
                            self._set("connecting", "the connection was lost")
        except Exception as error:
            if not connected:
                raise _failure(innermost(error), process) from None
            self._set("connecting", "the connection was lost")

    def _set(self, state: Literal["idle", "connecting", "ready", "failed"], error: str | None) -> None:
        self.state, self.error = state, error
        self._changed.set()
        self._changed = anyio.Event()
        self.on_change()


def _failure(cause: BaseException, process: Process | None) -> Exception:
    if isinstance(cause, ConfigError):
        return cause
    text = str(cause) or "it never answered"
    if process:
        text = f"{text}; it {process.ending()}{process.last_words()}"
    return WrongEraError(text) if isinstance(cause, WrongEraError) else ConnectionError(text)
