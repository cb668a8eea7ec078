"""Keeps one instance of a server connected. It alone opens and closes the connection; calls only borrow it."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import anyio
import anyio.to_thread

from retinue.config.loading import Setup
from retinue.config.server import ServerConfig
from retinue.errors import ConfigError
from retinue.processes.launcher import Launcher
from retinue.servers.address import Address, SignIn, address_of
from retinue.servers.listing import Listing, Memory, recall
from retinue.servers.session import Session
from retinue_protocol.arguments import ToolError

if TYPE_CHECKING:
    from retinue.servers.connection import Connection

State = Literal["idle", "connecting", "ready", "failed"]

_TRIES = 6
_STEADY_SECONDS = 10
_LONGEST_PAUSE_SECONDS = 30


class Keeper:
    def __init__(self, key: str, config: ServerConfig, setup: Setup, launcher: Launcher, workspace: Path) -> None:
        self.state: State = "idle"
        self.error: str | None = None
        self.listing: Listing | None = None
        self.has_served = False
        """This connection has answered a call, so its end is no sign of a crash loop."""
        self.on_change: Callable[[], None] = lambda: None
        self.scope = anyio.CancelScope()
        self._key = key
        self._config = config
        self._setup = setup
        self._launcher = launcher
        self._workspace = workspace
        self._connection: Connection | None = None
        self._changed = anyio.Event()
        self._wanted = anyio.Event()

    def want(self) -> None:
        """Start it. If it has failed, try again now."""
        if self.state in ("idle", "failed"):
            self._set("connecting", self.error)
            self._wanted.set()

    async def recall(self) -> None:
        """Learn what it offered last time, without starting it."""
        try:
            if not self.listing and (visit := (await anyio.to_thread.run_sync(self._locate))[1].visit):
                self.listing = self.listing or visit.listing
        except ConfigError:
            return  # starting it will say why
        self.on_change()

    async def settled(self) -> None:
        while self.state == "connecting":
            await self._changed.wait()

    async def connection(self) -> "Connection":
        self.want()
        while self._connection is None or self._connection.lost:
            if self.state == "failed":
                raise ToolError(f"the server '{self._key}' is down: {self.error}")
            await self._changed.wait()
        return self._connection

    async def sign_in(self, leave: SignIn) -> str | None:
        """Returns what went wrong. It has a session of its own, so that no run's connection may open a browser."""
        try:
            await (await self._session(leave)).live(once=True)
        except (ConfigError, OSError) as error:
            return self._setup.variables.hide_all(str(error))
        if self._connection and self.state == "ready":
            self._connection.end()
            self._lose()
        return None

    async def keep(self, *, once: bool = False) -> None:
        """With `once`, stop as soon as it has listed its tools."""
        with self.scope:
            while True:
                await self._wanted.wait()
                await self._keep_trying(once)
                self._wanted = anyio.Event()
                self._set("failed" if self.error else "idle", self.error)

    async def _keep_trying(self, once: bool) -> None:
        failures = short_lives = 0
        while failures < _TRIES:
            started, self.has_served = anyio.current_time(), False
            try:
                session = await self._session()
                session.on_listing, session.on_loss = self._adopt, self._lose
                await session.live(once=once)
            except ConfigError as error:  # trying again would change nothing
                self.error = self._setup.variables.hide_all(str(error))
                return
            except OSError as error:
                failures += 1
                self.error = self._setup.variables.hide_all(str(error))
                if failures < _TRIES:
                    await self._back_off(failures)
                continue
            if once:
                return
            is_steady = self.has_served or anyio.current_time() - started > _STEADY_SECONDS
            failures, short_lives = 0, 0 if is_steady else min(short_lives + 1, 10)
            await anyio.sleep(min(0.1 * (2**short_lives - 1), _LONGEST_PAUSE_SECONDS))

    async def _back_off(self, failures: int) -> None:
        """A server that has worked is waited for. One that never has is reported at once, and may join later."""
        has_worked = self._connection is not None or self.state == "ready"  # as after a head start
        self._set("connecting" if has_worked else "failed", self.error)
        await anyio.sleep(0.25 * 2 ** (failures - 1))
        if not has_worked:
            with anyio.move_on_after(0.75 * 2 ** (failures - 1)):
                while self.state == "failed":
                    await self._changed.wait()

    async def _session(self, sign_in: SignIn | None = None) -> Session:
        address, memory = await anyio.to_thread.run_sync(self._locate, sign_in)
        return Session(self._key, self._config, self._setup, self._launcher, address, memory)

    def _locate(self, sign_in: SignIn | None = None) -> tuple[Address, Memory]:
        address = address_of(self._key, self._config, self._setup, self._workspace, sign_in)
        return address, recall(self._setup.home, address)

    def _adopt(self, connection: "Connection | None", listing: Listing) -> None:
        """After a head start the tools are known before there is a connection, and calls wait for that."""
        connection = connection or self._connection
        if (self.state, self._connection, self.listing) != ("ready", connection, listing):
            self._connection, self.listing = connection, listing
            self._set("ready", None)

    def _lose(self) -> None:
        self._set("connecting", "the connection was lost")

    def _set(self, state: State, error: str | None) -> None:
        self.state, self.error = state, error
        self._changed.set()
        self._changed = anyio.Event()
        self.on_change()
