"""One live session with a server, on the SDK's client. Every connection that Retinue opens is made here."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
import mcp_types as types
from anyio.abc import ObjectReceiveStream
from mcp import Client, MCPError
from mcp.client.oauth import AuthorizationRequiredError, OAuthError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from retinue.config.server import ServerConfig
from retinue.errors import ConfigError, innermost
from retinue.processes.process import Process
from retinue.servers.address import Address
from retinue.servers.discovery import Discovery
from retinue.servers.elicitation import Elicitations
from retinue.servers.faults import CutOffError, WrongEraError
from retinue.servers.listing import ListedTool, Listing
from retinue.servers.oauth import sign_in_needed
from retinue.servers.remote import Remote
from retinue.servers.results import to_output
from retinue.servers.stdio import MAX_MESSAGE_BYTES, TOO_LARGE, stdio_transport
from retinue.servers.utilities import call_utility
from retinue.tools.source import Caller, Output
from retinue.version import __version__
from retinue_protocol.arguments import ToolError

CLIENT_INFO = types.Implementation(name="retinue", version=__version__)
_CHANGES = tuple(f"notifications/{kind}/list_changed" for kind in ("tools", "resources", "prompts"))
_REFRESH_SECONDS = 2
_CHECK_SECONDS = 10
_DRAIN_SECONDS = 2

# With no handler at all, Python prints the SDK's records to stderr, and they quote URLs that may hold secrets.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


class Connection:
    _client: Client

    def __init__(self, key: str, config: ServerConfig, address: Address) -> None:
        self.lost = False
        self._key = key
        self._config = config
        self._address = address
        self._discovery = Discovery(config.tools)
        self._elicitations = Elicitations(key, config.elicitation.timeout)
        self._attention = anyio.Event()
        self._refreshed: anyio.Event | None = None
        self._refreshing: anyio.Event | None = None
        self._doubted = False

    @asynccontextmanager
    async def open(self, process: Process | None, *, legacy: bool) -> AsyncIterator[Listing]:
        sse = self._config.transport == "sse"
        remote = Remote(self._key, self._address, sse=sse)
        self._client = Client(
            self._watched(stdio_transport(process) if process else remote.transport()),
            client_info=CLIENT_INFO,
            mode="legacy" if legacy or sse else "auto",
            cache=None,
            # The SDK would list again after each call, and raise after a tool has already done its work.
            validate_tool_results=False,
            elicitation_callback=self._elicitations if self._config.elicitation.enabled else None,
            list_roots_callback=self._roots if self._address.roots else None,
        )
        listing = None
        try:
            async with self._client:
                listing = await self._discovery.listing(self._client)
                yield listing
        except Exception as error:
            cause = innermost(error)
            if isinstance(cause, OAuthError) and self._address.sign_in:
                raise ConfigError(f"the sign-in failed: {cause}") from None
            if isinstance(cause, AuthorizationRequiredError) or remote.last_status == 401:
                raise sign_in_needed(self._key) from None
            if listing is None and not sse and _may_be_the_era(cause, legacy=legacy, is_local=process is not None):
                raise WrongEraError(_explain(cause, remote.last_status)) from None
            raise (
                cause if isinstance(cause, ConfigError) else ConnectionError(_explain(cause, remote.last_status))
            ) from None
        finally:
            self._lose()

    async def serve(self, publish: Callable[[Listing], Awaitable[None]], *, legacy: bool) -> None:
        """Keep the listing fresh until the connection is lost. However many changes arrive, it lists once."""
        async with anyio.create_task_group() as group:
            tools = self._client.server_capabilities.tools
            if not legacy and tools and tools.list_changed:
                group.start_soon(self._listen)
            while not self.lost:
                await self._attention.wait()
                self._attention = anyio.Event()
                await self._refresh(publish)
            group.cancel()
        # Calls that an expired session is about to refuse can be sent again safely, but only if we hear it do so.
        with anyio.move_on_after(_DRAIN_SECONDS):
            while self._elicitations.open_calls:  # noqa: ASYNC110
                await anyio.sleep(0.01)

    async def _refresh(self, publish: Callable[[Listing], Awaitable[None]]) -> None:
        refreshed, self._refreshed = self._refreshed, None
        # A server that is busy with a call may answer nothing else, and is not judged for that.
        checking = self._doubted and not self._elicitations.open_calls
        self._doubted &= not checking
        if (refreshed or checking) and not self.lost:
            self._refreshing = refreshed
            try:
                with anyio.fail_after(_CHECK_SECONDS if checking else self._config.timeout):
                    await publish(await self._discovery.listing(self._client))
            except (MCPError, OAuthError, TimeoutError, ValueError):
                self.lost |= checking and not self._elicitations.open_calls
        if refreshed:
            refreshed.set()

    async def call(
        self, tool: ListedTool, arguments: dict[str, Any], caller: Caller, clock: anyio.CancelScope
    ) -> Output:
        try:
            with self._elicitations.during(caller, clock):
                output = await self._request(tool, arguments, caller)
        except SessionNotFoundError:
            self._lose()
            raise CutOffError("its session had expired", sent=False) from None
        except ConnectionClosedError as error:
            sent = not isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
            if sent and self._address.url:
                self.doubt()
            else:
                self._lose()
            raise CutOffError("the connection to it was lost", sent=sent) from None
        except AuthorizationRequiredError:
            raise ToolError(str(sign_in_needed(self._key))) from None
        except (MCPError, OAuthError, RuntimeError, ValueError) as error:
            raise ToolError(_explain(error, 0)) from None
        finally:
            if self._doubted:
                self._attention.set()
        if len(output.text) > MAX_MESSAGE_BYTES:
            raise ToolError(TOO_LARGE)
        # If the call changed the server's tools, the caller's next turn should see them.
        if (pending := self._refreshed or self._refreshing) and not pending.is_set():
            clock.deadline += _REFRESH_SECONDS
            with anyio.move_on_after(_REFRESH_SECONDS):
                await pending.wait()
        return output

    def doubt(self) -> None:
        """Something went wrong that may be the server's health. It is checked once no call is open."""
        self._doubted = True
        self._attention.set()

    async def _request(self, tool: ListedTool, arguments: dict[str, Any], caller: Caller) -> Output:
        if tool.utility:
            return await call_utility(self._client, tool.utility, arguments)

        async def progressed(progress: float, total: float | None, message: str | None) -> None:
            caller.progress(progress, total, message)

        result = await self._client.call_tool(tool.name, arguments, progress_callback=progressed)
        return to_output(result.content, result.structured_content, is_error=result.is_error)

    def _screen(self, item: Any) -> bool:
        """Sees each message in order of arrival, before the SDK does. Returns whether to pass it on."""
        match getattr(item, "message", None):
            case types.JSONRPCResponse(result=result):
                self._discovery.repair(result)
            case types.JSONRPCNotification(method=method) if method in _CHANGES:
                self._mark_stale()
                return False
        return True

    def _mark_stale(self) -> None:
        self._refreshed = self._refreshed or anyio.Event()
        self._attention.set()

    async def _listen(self) -> None:
        """A stateless server announces changes only while this is held open. `_screen` is what hears them."""
        while True:
            with suppress(MCPError, OAuthError, RuntimeError):
                async with self._client.listen(tools_list_changed=True) as changes:
                    self._mark_stale()  # for whatever changed while nobody was listening
                    async for _ in changes:
                        pass
            await anyio.sleep(5)

    async def _roots(self, context: object) -> types.ListRootsResult:
        return types.ListRootsResult.model_validate(
            {"roots": [{"uri": root.as_uri(), "name": root.name} for root in self._address.roots]}
        )

    def _lose(self) -> None:
        self.lost = True
        self._attention.set()

    @asynccontextmanager
    async def _watched(self, transport: Any) -> AsyncIterator[Any]:
        async with transport as (incoming, outgoing):
            yield _Screened(incoming, self._screen, self._lose), outgoing


class _Screened(ObjectReceiveStream[Any]):
    """It also reports the transport's end, which the SDK tells only to the calls that are open."""

    def __init__(self, stream: Any, screen: Callable[[Any], bool], on_end: Callable[[], None]) -> None:
        self._stream = stream
        self._screen = screen
        self._on_end = on_end

    @property
    def last_context(self) -> Any:
        return getattr(self._stream, "last_context", None)

    async def receive(self) -> Any:
        while not self._screen(item := await self._stream.receive()):
            pass
        return item

    async def aclose(self) -> None:
        self._on_end()
        await self._stream.aclose()


def _may_be_the_era(error: BaseException, *, legacy: bool, is_local: bool) -> bool:
    """Some old servers exit at the probe, and a server that was remembered as old may have been upgraded."""
    if isinstance(error, ConnectionClosedError):
        return is_local and not legacy
    return (
        legacy
        and isinstance(error, MCPError)
        and error.code in (types.METHOD_NOT_FOUND, types.UNSUPPORTED_PROTOCOL_VERSION)
    )


def _explain(error: BaseException, status: int) -> str:
    if status >= 400:
        return f"HTTP {status}; check its `url`, and set `transport: sse` if it uses the old transport"
    if isinstance(error, ConnectionClosedError) and error.__cause__:
        error = innermost(error.__cause__)
    detail = f" {error.data}" if isinstance(error, MCPError) and error.data else ""
    return f"{error or type(error).__name__}{detail}"
