"""One live session with a server, on the SDK's client. Every connection that Retinue opens is made here."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
import mcp_types as types
from mcp import Client, MCPError
from pydantic import ValidationError

from retinue.config.server import ServerConfig
from retinue.errors import ConfigError, innermost
from retinue.servers.discovery import Discovery
from retinue.servers.elicitation import Elicitations
from retinue.servers.identity import CLIENT_INFO
from retinue.servers.listing import ListedTool, Listing
from retinue.servers.results import repair_content, to_output
from retinue.servers.screening import screened
from retinue.servers.transport import MAX_MESSAGE_BYTES, TOO_LARGE, CutOffError, Opening, Transport, WrongOpeningError
from retinue.servers.utilities import call_utility
from retinue.tools.source import Caller, Output
from retinue_protocol.arguments import ToolError, faults_of

_CHANGES = tuple(f"notifications/{kind}/list_changed" for kind in ("tools", "resources", "prompts"))
_REFRESH_SECONDS = 2
_CHECK_SECONDS = 10
_DRAIN_SECONDS = 2
_RELISTEN_SECONDS = 5
# A server does not say when it has applied its roots, and a call that overtakes them is judged by other folders.
_ROOTS_SECONDS = 0.25

# With no handler at all, Python prints the SDK's records to stderr, and they quote URLs that may hold secrets.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


class Connection:
    def __init__(
        self, key: str, config: ServerConfig, roots: tuple[Path, ...], transport: Transport, opening: Opening
    ) -> None:
        self.lost = False
        self._config = config
        self._roots = roots
        self._transport = transport
        self._opening = opening
        self._discovery = Discovery(config.tools)
        self._elicitations = Elicitations(key, config.elicitation.timeout)
        self._open_calls = self._elicitations.open_calls
        self._serving = anyio.CancelScope()
        self._attention = anyio.Event()
        self._wanted_refresh: anyio.Event | None = None
        self._running_refresh: anyio.Event | None = None
        self._doubted = False
        self._calls_from = 0.0
        self._client = Client(
            screened(transport.streams(self.end), self._screen, self.end),
            client_info=types.Implementation.model_validate(CLIENT_INFO),
            mode="auto" if opening == "probe" else "legacy",
            cache=None,
            # The SDK would list again after each call, and raise after a tool has already done its work.
            validate_tool_results=False,
            elicitation_callback=self._elicitations if config.elicitation.enabled else None,
            list_roots_callback=self._list_roots if roots else None,
        )

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Listing]:
        try:
            async with self._client:
                yield await self._discovery.listing(self._client)
        except Exception as error:
            cause = innermost(error)
            raise self._transport.start_failure(cause) or self._start_failure(cause) from None
        finally:
            self.end()

    def _start_failure(self, cause: BaseException) -> Exception:
        if isinstance(cause, ConfigError):
            return cause
        # A server that was remembered as needing the handshake may have been upgraded since.
        if self._opening == "handshake" and isinstance(cause, MCPError):
            return WrongOpeningError(_explain(cause), "probe")
        return ConnectionError(_explain(cause))

    async def serve(self, publish: Callable[[Listing], Awaitable[None]], *, legacy: bool) -> None:
        """Keep the listing fresh until the connection is lost. However many changes arrive, it lists once."""
        with self._serving:
            async with anyio.create_task_group() as group:
                tools = self._client.server_capabilities.tools
                if not legacy and tools and tools.list_changed:
                    group.start_soon(self._listen)
                while True:
                    await self._attention.wait()
                    self._attention = anyio.Event()
                    await self._refresh(publish)
        # Calls that an expired session is about to refuse can be sent again safely, but only if we hear it do so.
        with anyio.move_on_after(_DRAIN_SECONDS):
            while self._open_calls:  # noqa: ASYNC110
                await anyio.sleep(0.01)

    async def _refresh(self, publish: Callable[[Listing], Awaitable[None]]) -> None:
        # A server that is busy with a call may answer nothing else, and is not judged for that.
        checking = self._doubted and not self._open_calls
        if not (checking or self._wanted_refresh):
            return
        self._running_refresh, self._wanted_refresh = self._wanted_refresh, None
        self._doubted &= not checking
        try:
            with anyio.fail_after(min(self._config.timeout, _CHECK_SECONDS) if checking else self._config.timeout):
                listing = await self._discovery.listing(self._client)
        except Exception:  # whatever it was, the old listing stands
            if checking and not self._open_calls:
                self.end()
        else:
            await publish(listing)
        finally:
            if self._running_refresh:
                self._running_refresh.set()

    async def call(
        self, tool: ListedTool, arguments: dict[str, Any], caller: Caller, clock: anyio.CancelScope
    ) -> Output:
        if self._calls_from and anyio.current_time() < self._calls_from:
            await anyio.sleep_until(self._calls_from)
        try:
            with self._elicitations.during(caller, clock):
                output = await self._request(tool, arguments, caller)
        except ToolError:
            raise
        except Exception as error:
            failure = await self._transport.call_failure(error) or ToolError(_explain(error))
            if isinstance(failure, CutOffError):
                (self.end if failure.ended else self.doubt)()
            raise failure from None
        finally:
            if self._doubted:
                self._attention.set()
        if len(output.text) > MAX_MESSAGE_BYTES:
            raise ToolError(TOO_LARGE)
        # If the call changed the server's tools, the caller's next turn should see them.
        if (pending := self._wanted_refresh or self._running_refresh) and not pending.is_set() and not self.lost:
            clock.deadline += _REFRESH_SECONDS
            with anyio.move_on_after(_REFRESH_SECONDS):
                await pending.wait()
        return output

    def doubt(self) -> None:
        """Something went wrong that may be the server's health. It is checked once no call is open."""
        self._doubted = True
        self._attention.set()

    def end(self) -> None:
        self.lost = True
        self._serving.cancel()

    async def _request(self, tool: ListedTool, arguments: dict[str, Any], caller: Caller) -> Output:
        if tool.utility:
            return await call_utility(self._client, tool.utility, arguments)

        async def progressed(progress: float, total: float | None, message: str | None) -> None:
            caller.progress(progress, total, message)

        if tool.renamed:
            arguments = {tool.renamed.get(name, name): value for name, value in arguments.items()}
        result = await self._client.call_tool(tool.name, arguments, progress_callback=progressed)
        return to_output(result.content, result.structured_content, is_error=result.is_error)

    def _screen(self, message: object) -> bool:
        match message:
            case types.JSONRPCResponse(result=result):
                self._discovery.repair(result)
                repair_content(result)
            case types.JSONRPCNotification(method=method) if method in _CHANGES:
                self._mark_stale()
                return False
        return True

    def _mark_stale(self) -> None:
        self._wanted_refresh = self._wanted_refresh or anyio.Event()
        self._attention.set()

    async def _listen(self) -> None:
        """A stateless server announces changes only while this is held open. `_screen` is what hears them."""
        while True:
            with suppress(Exception):  # calls will find out if the connection is at fault
                async with self._client.listen(tools_list_changed=True) as changes:
                    self._mark_stale()  # for whatever changed while nobody was listening
                    async for _ in changes:
                        pass
            await anyio.sleep(_RELISTEN_SECONDS)

    async def _list_roots(self, context: object) -> types.ListRootsResult:
        if not self._open_calls:
            self._calls_from = anyio.current_time() + _ROOTS_SECONDS
        roots = [{"uri": root.as_uri(), "name": root.name} for root in self._roots]
        return types.ListRootsResult.model_validate({"roots": roots})


def _explain(error: BaseException) -> str:
    if isinstance(error, ValidationError):
        return f"the server's answer is not valid MCP: {faults_of(error)}"
    detail = f" {error.data}" if isinstance(error, MCPError) and error.data else ""
    return f"{str(error) or type(error).__name__}{detail}"
