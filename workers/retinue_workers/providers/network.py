"""The way to a model or a web page: its URL, its proxy and the certificates to trust."""

import os
import ssl
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import anyio.to_thread
from yarl import URL

from retinue_protocol.endpoint import Endpoint
from retinue_workers.providers.failures import ModelError

_CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_DIR")


@dataclass(frozen=True, slots=True)
class Route:
    url: URL
    proxy: str | None
    tls: ssl.SSLContext | bool


class Routes:
    """Worked out once for each endpoint. aiohttp's own `trust_env` takes two trips to a thread for each request."""

    def __init__(self) -> None:
        self._known: dict[object, Route] = {}
        self._lock = anyio.Lock()

    async def to(self, endpoint: Endpoint, path: str) -> Route:
        key = (endpoint.base_url, path, endpoint.verify, *endpoint.environment.items())
        if key not in self._known:
            async with self._lock:
                if key not in self._known:
                    self._known[key] = await anyio.to_thread.run_sync(_route, endpoint, path)
        return self._known[key]


def route(url: URL, verify: bool | str = True, variables: Iterable[tuple[str, str]] = ()) -> Route:
    """Blocks. `variables` take the place of the worker's own."""
    environment = {name.upper(): value for name, value in [*os.environ.items(), *variables]}
    return Route(url, _proxy(url, environment), _tls(verify, environment) if url.scheme == "https" else True)


def _route(endpoint: Endpoint, path: str) -> Route:
    base = URL(endpoint.base_url)
    # Azure keeps its api-version in the query.
    url = base.with_path(base.path.rstrip("/") + path, keep_query=True)
    return route(url, endpoint.verify, endpoint.environment.items())


def _proxy(url: URL, environment: dict[str, str]) -> str | None:
    direct = f"localhost,127.0.0.1,::1,{environment.get('NO_PROXY', '')}".replace(" ", "")
    proxy = environment.get(f"{url.scheme.upper()}_PROXY") or environment.get("ALL_PROXY")
    if not proxy or "*" in direct.split(",") or proxy_bypass_environment(f"{url.host}:{url.port}", {"no": direct}):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if not proxy.lower().startswith(("http://", "https://")):
        raise ModelError("rejected", "only http:// and https:// proxies work; set HTTPS_PROXY to one, or use NO_PROXY")
    return proxy


def _tls(verify: bool | str, environment: dict[str, str]) -> ssl.SSLContext | bool:
    if verify is False:
        return False
    named = (environment.get(name) for name in _CA_VARIABLES)
    bundle = verify if isinstance(verify, str) else next(filter(None, named), None)
    try:
        if bundle and Path(bundle).is_dir():
            return ssl.create_default_context(capath=bundle)
        return ssl.create_default_context(cafile=bundle, capath=environment.get("SSL_CERT_DIR") or None)
    except OSError as error:
        raise ModelError("rejected", f"can't read the CA bundle {bundle}: {error}") from error
