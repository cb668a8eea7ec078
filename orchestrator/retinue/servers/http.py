"""The HTTP client under a remote server's transport. It bounds answers, and keeps statuses that the SDK would lose."""

import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any

import httpx2
import mcp_types as types
from mcp import MCPError

from retinue.servers.transport import MAX_MESSAGE_BYTES, TOO_LARGE

_STATUS = "retinue_http_status"
# What these mean does not depend on the body, which servers often word as a JSON-RPC error of no particular code.
_PLAIN_STATUSES = (401, 405)


def status_of(error: BaseException) -> int:
    """The HTTP status that an error stands for, or 0."""
    if isinstance(error, httpx2.HTTPStatusError):
        return error.response.status_code
    return int(error.data.get(_STATUS, 0)) if isinstance(error, MCPError) and isinstance(error.data, dict) else 0


class HttpClient(httpx2.AsyncClient):
    def __init__(self, headers: dict[str, str], auth: httpx2.Auth | None, tls: ssl.SSLContext | bool) -> None:
        super().__init__(
            headers=headers,
            auth=auth,
            verify=tls,
            # Each call has its own time-out, and holds a connection while it runs.
            timeout=httpx2.Timeout(30, read=None, pool=None),
            # Node and uvicorn drop an idle connection after 5 s. A call sent just then would have an unknown outcome.
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=16, keepalive_expiry=4),
            event_hooks={"response": [_bound]},
        )
        self.on_failure: Callable[[], None] = lambda: None

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        try:
            response = await super().send(request, **options)
        except httpx2.RequestError:
            self.on_failure()
            raise
        if request.method != "POST" or not response.is_error:
            return response
        self.on_failure()
        return await _as_rpc_error(response)


async def _as_rpc_error(response: httpx2.Response) -> httpx2.Response:
    status, body = response.status_code, b""
    with suppress(httpx2.StreamError):
        body = await response.aread()
    await response.aclose()
    # The specification says 404 for a session that has expired, but many servers say 400.
    if status == 400 and "mcp-session-id" in response.request.headers and b"session" in body.lower():
        status = 404
    elif status not in _PLAIN_STATUSES and b'"jsonrpc"' in body:
        return response
    code = types.METHOD_NOT_FOUND if status == 404 else types.INTERNAL_ERROR
    error = {"code": code, "message": f"HTTP {status}", "data": {_STATUS: status}}
    return httpx2.Response(status, json={"jsonrpc": "2.0", "id": None, "error": error}, request=response.request)


async def _bound(response: httpx2.Response) -> None:
    """The SDK reads an answer whole, however long it is, unless it is a stream of events."""
    if response.is_error or not response.headers.get("content-type", "").lower().startswith("text/event-stream"):
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Bounded(response.stream)


class _Bounded(httpx2.AsyncByteStream):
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
