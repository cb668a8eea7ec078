"""MCP over HTTP: the SDK's two transports, with this server's headers, certificates and sign-in."""

import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import anyio.to_thread
import httpx2
from mcp import MCPError
from mcp.client.oauth import AuthorizationRequiredError, OAuthError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from retinue.errors import ConfigError, innermost
from retinue.servers.address import Address
from retinue.servers.http import HttpClient, status_of
from retinue.servers.oauth import Authorization, sign_in_needed
from retinue.servers.transport import MAX_MESSAGE_BYTES, TOO_LARGE, CutOffError, Opening, WrongOpeningError
from retinue_protocol.arguments import ToolError

# The old transport has one stream for all answers, and an event over its limit ends that stream.
# So it reads well past our limit, and the result is refused afterwards.
_MAX_SSE_EVENT_BYTES = 4 * MAX_MESSAGE_BYTES
_GATEWAY_FAILURES = (502, 504)
_MAYBE_THE_TRANSPORT = (400, 404, 405)


class Remote:
    def __init__(self, key: str, address: Address, opening: Opening) -> None:
        self._key = key
        self._address = address
        self._opening = opening
        self._authorization = Authorization(key, address)

    @asynccontextmanager
    async def streams(self, on_end: Callable[[], None]) -> AsyncIterator[Any]:
        tls, url = await anyio.to_thread.run_sync(self._tls), self._address.url
        http = HttpClient(self._address.headers, await self._authorization.open(tls), tls)
        if self._opening == "sse":
            # After one failed POST this transport sends nothing more, and says nothing.
            http.on_failure = on_end
            async with sse_client(
                url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=_MAX_SSE_EVENT_BYTES
            ) as streams:
                yield streams
        else:
            async with (
                http,
                streamable_http_client(
                    url, http_client=http, max_sse_event_size=MAX_MESSAGE_BYTES, keep_open_on_network_error=True
                ) as streams,
            ):
                yield streams

    def opened(self) -> tuple[()]:
        return ()

    def start_failure(self, error: BaseException) -> Exception | None:
        status = status_of(error)
        if isinstance(error, OAuthError) and self._address.sign_in:
            return ConfigError(f"the sign-in failed: {error}")
        if isinstance(error, AuthorizationRequiredError) or status == 401:
            return ConfigError(sign_in_needed(self._key))
        # The SDK's own words would quote the URL, which may hold a key.
        if status in _MAYBE_THE_TRANSPORT or isinstance(error, httpx2.SSEError):
            text = f"HTTP {status}; check its `url`" if status else "it sends no events; check its `transport`"
            return WrongOpeningError(text, "sse" if self._opening == "probe" else "probe")
        if status:
            advice = "it has moved; correct its `url`" if status < 400 else httpx2.codes.get_reason_phrase(status)
            return ConnectionError(f"HTTP {status}: {advice}")
        if isinstance(error, ConnectionClosedError) and error.__cause__:
            error = innermost(error.__cause__)
        if isinstance(error, httpx2.RequestError):
            advice = "; name its authority's file as `ssl_verify`" if "CERTIFICATE_VERIFY" in str(error) else ""
            return ConnectionError(f"can't reach it: {str(error) or type(error).__name__}{advice}")
        return None

    async def call_failure(self, error: Exception) -> Exception | None:
        status = status_of(error)
        if isinstance(error, SessionNotFoundError):
            return CutOffError("its session had expired", sent=False, ended=True)
        if isinstance(error, ConnectionClosedError):
            sent = not isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
            return CutOffError("the connection to it was lost", sent=sent, ended=not sent or self._opening == "sse")
        if status in _GATEWAY_FAILURES:
            return CutOffError(f"its gateway said HTTP {status}", sent=True, ended=False)
        if isinstance(error, AuthorizationRequiredError) or status == 401:
            await self._authorization.note_refusal(error)
            return ToolError(f"the server '{self._key}' refused: {sign_in_needed(self._key)}")
        if status:
            return ToolError(f"the server '{self._key}' said HTTP {status}: {httpx2.codes.get_reason_phrase(status)}")
        if isinstance(error, MCPError) and (TOO_LARGE in str(error) or str(error).startswith("SSE stream failed")):
            return ToolError(TOO_LARGE)
        return None

    def _tls(self) -> ssl.SSLContext | bool:
        verify, certificate = self._address.verify, self._address.certificate
        if not self._address.url.startswith("https:") and not self._address.oauth:
            # Loading the authorities takes longer than a call on loopback. This context trusts nobody.
            return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            is_own = isinstance(verify, str)
            context = ssl.create_default_context(cafile=str(verify)) if is_own else httpx2.create_ssl_context(verify)
            if certificate:
                context.load_cert_chain(*certificate)
        except OSError as error:
            raise ConfigError(f"can't load `ssl_verify`, `client_cert` or `client_key`: {error}") from None
        return context
