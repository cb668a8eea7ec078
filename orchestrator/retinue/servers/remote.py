"""MCP over HTTP: the SDK's two transports, on a client with this server's headers, certificates and sign-in."""

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import anyio.to_thread
import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from retinue.errors import ConfigError
from retinue.servers.address import Address
from retinue.servers.oauth import authorization
from retinue.servers.stdio import MAX_MESSAGE_BYTES, TOO_LARGE

# The old transport has one stream for all answers, and an event over its limit ends that stream.
# So it reads well past our limit, and the result is refused afterwards.
_MAX_SSE_EVENT_BYTES = 8 * MAX_MESSAGE_BYTES


class Remote:
    def __init__(self, key: str, address: Address, *, sse: bool) -> None:
        self.last_status = 0
        """The SDK's errors do not say which HTTP status they stand for."""
        self._key = key
        self._address = address
        self._sse = sse

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        tls = await anyio.to_thread.run_sync(self._tls)
        url = self._address.url
        http = httpx2.AsyncClient(
            headers=self._address.headers,
            auth=await authorization(self._key, self._address, tls),
            verify=tls,
            # Each call has its own time-out, and holds a connection while it runs.
            timeout=httpx2.Timeout(30, read=None, pool=None),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=16),
            event_hooks={"response": [self._inspect]},
        )
        if self._sse:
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

    def _tls(self) -> ssl.SSLContext | bool:
        verify, certificate = self._address.verify, self._address.certificate
        if not self._address.url.startswith("https:") and not self._address.oauth:
            return False  # loading the certificates takes longer than a call on loopback
        try:
            context = (
                ssl.create_default_context(cafile=verify)
                if isinstance(verify, str)
                else httpx2.create_ssl_context(verify)
            )
            if certificate:
                context.load_cert_chain(*certificate)
        except OSError as error:
            raise ConfigError(f"can't load `ssl_verify`, `client_cert` or `client_key`: {error}") from None
        return context

    async def _inspect(self, response: httpx2.Response) -> None:
        if response.request.method == "POST" or self._sse:
            self.last_status = response.status_code
        if response.headers.get("content-type", "").startswith("application/json"):
            assert isinstance(response.stream, httpx2.AsyncByteStream)
            response.stream = _Bounded(response.stream)
        # The specification says 404 for a session that has expired, but many servers say 400.
        in_session = "mcp-session-id" in response.request.headers
        if response.status_code == 400 and in_session and b"session" in (await response.aread()).lower():
            response.status_code = 404


class _Bounded(httpx2.AsyncByteStream):
    """The SDK reads a JSON answer whole, however long it is."""

    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > MAX_MESSAGE_BYTES:
                raise httpx2.StreamError(TOO_LARGE)
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
