"""Sends a request to a model and reads its stream. It never retries: the orchestrator decides that."""

from collections.abc import Callable
from typing import Self

import aiohttp
import anyio
from pydantic_core import from_json

from retinue_protocol.conversation import Reply, Usage
from retinue_protocol.messages import FailureKind
from retinue_workers.providers import failures, scripted
from retinue_workers.providers.anthropic_messages import AnthropicMessages
from retinue_workers.providers.chat_completions import ChatCompletions
from retinue_workers.providers.failures import ModelError
from retinue_workers.providers.network import Routes
from retinue_workers.providers.responses import Responses
from retinue_workers.providers.sse import EventReader
from retinue_workers.providers.wire import Exchange, Request

MAX_STREAM_BYTES = 128 * 2**20
_MAX_ERROR_BYTES = 64 * 2**10
# After a reply's last event: just long enough for a reusable connection, or for token counts that are yet to come.
_LINGER_SECONDS = 1
_USAGE_SECONDS = 10
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError)

_EXCHANGES: dict[str, type[Exchange]] = {
    "chat_completions": ChatCompletions,
    "responses": Responses,
    "anthropic_messages": AnthropicMessages,
}


class Providers:
    """One pool of connections for all the tasks of a worker."""

    async def __aenter__(self) -> Self:
        self._routes = Routes()
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=30),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"content-type": "application/json", "user-agent": "retinue"},
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.close()

    async def complete(self, request: Request, show: Callable[[str], None]) -> tuple[Reply, Usage]:
        if request.endpoint.api == "scripted":
            return await scripted.play(request, show)
        exchange = _EXCHANGES[request.endpoint.api](request)
        try:
            with anyio.move_on_after(request.endpoint.stall_seconds) as stall:
                await self._exchange(exchange, show, stall)
        except aiohttp.ClientSSLError as error:
            advice = "if its certificate is from a private CA, set SSL_CERT_FILE or model.ssl_ca_cert"
            raise ModelError("rejected", f"{error}; {advice}") from error
        except aiohttp.ClientError as error:
            if not exchange.complete:
                raise _unreachable(error) from error
        if exchange.complete:
            return _result(exchange)
        if stall.cancelled_caught:
            raise ModelError("transient", f"the model sent nothing for {request.endpoint.stall_seconds:g} s")
        raise ModelError("transient", "the stream ended before the reply did")

    async def _exchange(self, exchange: Exchange, show: Callable[[str], None], stall: anyio.CancelScope) -> None:
        route = await self._routes.to(exchange.endpoint, exchange.path)
        async with self._http.post(
            route.url,
            data=exchange.body(),
            headers=exchange.headers() | exchange.endpoint.headers,
            proxy=route.proxy,
            ssl=route.tls,
            allow_redirects=False,
        ) as response:
            if response.status != 200:
                raise failures.from_response(response.status, response.headers, await _start_of(response))
            if response.content_type in ("application/json", "text/html"):
                raise _not_a_stream(await _start_of(response))
            reader = EventReader()
            async for chunk in response.content.iter_any():
                if response.content.total_bytes > MAX_STREAM_BYTES:
                    raise ModelError("rejected", f"the reply ran past {MAX_STREAM_BYTES >> 20} MiB; set max_tokens")
                if (text := _feed(exchange, reader.feed(chunk))) is not None:
                    if not response.content.at_eof():
                        stall.deadline = anyio.current_time() + _patience(exchange)
                    show(text)


def _patience(exchange: Exchange) -> float:
    if not exchange.complete:
        return exchange.endpoint.stall_seconds
    return _USAGE_SECONDS if exchange.awaits_usage else _LINGER_SECONDS


def _feed(exchange: Exchange, events: list[bytes]) -> str | None:
    """The text that these events add, or None if they only keep the connection alive."""
    text = None
    for data in events:
        try:
            if data != b"[DONE]" and (piece := exchange.feed(from_json(data))) is not None:
                text = (text or "") + piece
        except _MALFORMED as error:
            shown = failures.excerpt(data.decode(errors="replace"), 200)
            raise ModelError("transient", f"the stream held an event that its API does not define: {shown}") from error
    return text


def _result(exchange: Exchange) -> tuple[Reply, Usage]:
    try:
        return exchange.result()
    except _MALFORMED as error:
        raise ModelError("transient", f"the stream's events do not add up to a reply: {error!r:.200}") from error


def _unreachable(error: aiohttp.ClientError) -> ModelError:
    if isinstance(error, aiohttp.ClientHttpProxyError):
        kind: FailureKind = "transient" if error.status >= 500 else "rejected"
        return ModelError(kind, f"the proxy answered HTTP {error.status}; check HTTPS_PROXY and NO_PROXY")
    advice = "; check that the server is up at base_url" if isinstance(error, aiohttp.ClientConnectorError) else ""
    return ModelError("transient", f"the connection failed: {str(error) or type(error).__name__}{advice}")


async def _start_of(response: aiohttp.ClientResponse) -> str:
    body = b""
    while chunk := await response.content.read(_MAX_ERROR_BYTES - len(body)):
        body += chunk
    return body.decode(errors="replace")


def _not_a_stream(body: str) -> ModelError:
    try:
        return failures.from_event(from_json(body)["error"])
    except (ValueError, LookupError, TypeError):
        start = failures.excerpt(body, 200)
        return ModelError("rejected", f"the answer is not an event stream; check base_url. It began: {start}")
