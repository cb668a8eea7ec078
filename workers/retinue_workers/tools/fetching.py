"""HTTP for the web tools: bounded in size, and for a model's addresses checked at every hop."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import aiohttp
import anyio.to_thread
from aiohttp.abc import AbstractResolver
from yarl import URL

from retinue_protocol.arguments import ToolError
from retinue_protocol.workspace import Web
from retinue_workers.providers import network
from retinue_workers.providers.failures import ModelError
from retinue_workers.tools.addresses import Pinned, checked_addresses, is_named

LARGEST_BODY = 5 * 2**20
_MOST_REDIRECTS = 10
_HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; Retinue)", "Accept": "text/markdown, text/html, */*;q=0.5"}


@dataclass(frozen=True)
class Page:
    url: URL
    is_html: bool
    charset: str | None
    body: bytes
    """One byte more than LARGEST_BODY if the page is longer."""


async def fetch(address: str, web: Web) -> Page:
    """Raises ValueError for an address that can't be parsed."""
    url = URL(address if "://" in address else f"https://{address}")
    for _ in range(_MOST_REDIRECTS + 1):
        async with _get(url, web) as response:
            if response.status in (301, 302, 303, 307, 308) and "Location" in response.headers:
                url = url.join(URL(response.headers["Location"]))
                continue
            if response.status >= 300:
                raise ToolError(f"the server answered with HTTP {response.status}")
            kind = response.content_type if "Content-Type" in response.headers else "text/html"
            if not kind.startswith("text/") and not kind.endswith(("json", "xml", "yaml", "toml", "javascript")):
                raise ToolError(f"it is {kind[:100]}, and only HTML and text can be read")
            return Page(url, "html" in kind, response.charset, await body_of(response))
    raise ToolError(f"it redirects more than {_MOST_REDIRECTS} times")


async def body_of(response: aiohttp.ClientResponse) -> bytes:
    """The bound is on what has been decompressed."""
    body = bytearray()
    while len(body) <= LARGEST_BODY and (chunk := await response.content.read(LARGEST_BODY + 1 - len(body))):
        body += chunk
    return bytes(body)


async def route_to(url: URL, web: Web) -> network.Route:
    try:
        return await anyio.to_thread.run_sync(network.route, url, True, web.environment.items())
    except ModelError as error:
        raise ToolError(str(error)) from None


@asynccontextmanager
async def request(
    method: str, url: URL, route: network.Route, resolver: AbstractResolver | None = None, **options: Any
) -> AsyncIterator[aiohttp.ClientResponse]:
    connector = aiohttp.TCPConnector(resolver=resolver, ssl=route.tls)
    try:
        async with (
            aiohttp.ClientSession(connector=connector, headers=_HEADERS) as session,
            session.request(method, url, proxy=route.proxy, allow_redirects=False, **options) as response,
        ):
            yield response
    # aiohttp's own messages may quote a URL with its password, or a header with a key.
    except aiohttp.ClientSSLError:
        raise ToolError("the TLS handshake failed, or the server's certificate is not trusted") from None
    except aiohttp.ClientConnectorError as error:
        raise ToolError(f"can't connect to {error.host}:{error.port}: {error.strerror}") from None
    except aiohttp.ClientHttpProxyError as error:
        raise ToolError(f"the proxy answered with HTTP {error.status}") from None
    except (aiohttp.ClientError, OSError) as error:
        raise ToolError(f"the request failed ({type(error).__name__})") from None


@asynccontextmanager
async def _get(url: URL, web: Web) -> AsyncIterator[aiohttp.ClientResponse]:
    if url.scheme not in ("http", "https") or not (host := url.raw_host):
        raise ToolError("only http and https addresses can be fetched")
    route, allowed = await route_to(url, web), web.allow_hosts
    if not route.proxy:
        sending = request("GET", url, route, Pinned(await checked_addresses(host, allowed)))
    elif is_named(host, allowed):
        sending = request("GET", url, route)
    else:
        # Given the name, the proxy would do a look-up of its own, which nothing checks.
        first = min(await checked_addresses(host, allowed), key=lambda address: address.version)
        headers, name = {"Host": url.host_port_subcomponent}, host if url.scheme == "https" else None
        sending = request("GET", url.with_host(str(first)), route, headers=headers, server_hostname=name)
    async with sending as response:
        yield response
